/* Runs on 5 ranks of one node. */

#include "checks.h"

#include <mpi.h>
#include <stdio.h>

static int world_rank(void) {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

static int world(void) { return MPI_Comm_c2f(MPI_COMM_WORLD); }

/* The simulated GPUs are shared by the whole launch, so one test's must be gone before the next one's come. */
static void finish_together(affinity_context* gpu) {
    if (gpu != NULL) finish(gpu);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void groups_agree_on_the_placement(int group) {
    affinity_context* gpu = NULL;
    const int rank = world_rank();
    WORKS(affinity_create(group, world(), "simulated_gpus=2", &gpu, &why));
    CHECK(count_of(affinity_local_rank, gpu) == rank && count_of(affinity_local_size, gpu) == 5);
    CHECK(number_of(affinity_ordinal, gpu, 0) == (rank < 3 ? 0 : 1));
    CHECK(number_of(affinity_sharing_count, gpu, 0) == (rank < 3 ? 3 : 2));
    finish_together(gpu);
}

static void a_mistake_on_one_rank_is_the_same_error_on_all(int group) {
    affinity_context* gpu = NULL;
    const int errs = world_rank() == 3;
    FAILS(affinity_create(group, world(), errs ? "simulted_gpus=2" : "simulated_gpus=2", &gpu, &why),
          AFFINITY_BAD_OPTION, "Did you mean simulated_gpus?");
    CHECK(gpu == NULL && strstr(why.message, "rank 3 on") == why.message);
    FAILS(affinity_create(group, world(), "simulated_gpus=2", errs ? NULL : &gpu, &why), AFFINITY_USAGE_ERROR,
          "rank 3 on");
    finish_together(NULL);
}

static void a_null_communicator_is_refused(void) {
    affinity_context* gpu = NULL;
    FAILS(affinity_create(AFFINITY_MPI_GROUP, MPI_Comm_c2f(MPI_COMM_NULL), "simulated_gpus=2", &gpu, &why),
          AFFINITY_USAGE_ERROR, "MPI_COMM_NULL");
}

static void verifying_corrects_a_start_without_communication(void) {
    affinity_context* gpu = alone("simulated_gpus=1 claims=off");
    int was_right = 1;
    CHECK(number_of(affinity_sharing_count, gpu, 0) == 1);
    WORKS(affinity_exchange_to_verify(gpu, AFFINITY_MPI_GROUP, world(), &was_right, &why));
    CHECK(!was_right && number_of(affinity_sharing_count, gpu, 0) == 5);
    WORKS(affinity_exchange_to_verify(gpu, AFFINITY_LOCAL_GROUP, 0, &was_right, &why));
    CHECK(was_right);
    finish_together(gpu);
}

static void an_exchange_sees_memory_taken_since(void) {
    affinity_context* gpu = NULL;
    affinity_context* intruder = NULL;
    const int leads = world_rank() == 0;
    WORKS(affinity_create(AFFINITY_MPI_GROUP, world(),
                          leads ? "simulated_gpus=1 devices=0" : "simulated_gpus=1 headroom=0", &gpu, &why));
    CHECK(bytes_of(affinity_budget, gpu, 0) == (leads ? 0 : (16 * GIB - 4 * (512 * MIB)) / 4));
    if (leads) intruder = alone("simulated_gpus=1 cap=1536MiB reserve=1 claims=0"); /* 2 GiB with its context */
    WORKS(affinity_exchange_budget(gpu, &why));
    CHECK(bytes_of(affinity_budget, gpu, 0) == (leads ? 0 : 3 * GIB));
    finish_together(intruder);
    finish_together(gpu);
}

/* A leader with no GPU, as in RELION. `expected` has a digit for each thread of each follower in turn. */
static void followers_map_their_threads(int gpus, const char* choice, int followers, int threads,
                                        const char* expected) {
    const int rank = world_rank();
    affinity_context* gpu = NULL;
    MPI_Comm job = MPI_COMM_NULL;
    char options[200];
    MPI_Comm_split(MPI_COMM_WORLD, rank <= followers ? 0 : MPI_UNDEFINED, rank, &job);
    if (job != MPI_COMM_NULL) {
        snprintf(options, sizeof options, "simulated_gpus=%d devices=%d spread=1 threads=%d gpu='%s'", gpus, rank > 0,
                 threads, choice);
        WORKS(affinity_create(AFFINITY_MPI_GROUP, MPI_Comm_c2f(job), options, &gpu, &why));
        CHECK((count_of(affinity_device_count, gpu) > 0) == (rank > 0));
        for (int thread = 0; rank > 0 && thread < threads; ++thread) {
            const int index = number_of(affinity_device_of_thread, gpu, thread);
            CHECK(number_of(affinity_ordinal, gpu, index) == expected[(rank - 1) * threads + thread] - '0');
        }
        MPI_Comm_free(&job);
    }
    finish_together(gpu);
}

int test_ranks(void) {
    MPI_Init(NULL, NULL);
    groups_agree_on_the_placement(AFFINITY_MPI_GROUP);
    groups_agree_on_the_placement(AFFINITY_LOCAL_GROUP);
    groups_agree_on_the_placement(AFFINITY_FROM_LAUNCHER);
    a_mistake_on_one_rank_is_the_same_error_on_all(AFFINITY_MPI_GROUP);
    a_mistake_on_one_rank_is_the_same_error_on_all(AFFINITY_LOCAL_GROUP);
    a_null_communicator_is_refused();
    verifying_corrects_a_start_without_communication();
    an_exchange_sees_memory_taken_since();
    followers_map_their_threads(4, "", 2, 4, "01012323");
    followers_map_their_threads(4, "", 2, 1, "01");
    followers_map_their_threads(2, "", 3, 2, "000011");
    followers_map_their_threads(4, "0:1", 4, 2, "00110011");
    followers_map_their_threads(4, "0,1", 2, 4, "01010101");
    followers_map_their_threads(4, "0,1,2,3", 4, 1, "0000");
    followers_map_their_threads(4, "0,0,1:2", 2, 4, "00102222");
    followers_map_their_threads(4, "0:1:", 2, 2, "0123");
    MPI_Finalize();
    return 0;
}
