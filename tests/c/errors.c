#include "checks.h"

#include <stdio.h>
#include <unistd.h>

#define REFUSES_NULL(call) FAILS(call, AFFINITY_USAGE_ERROR, "is null")

/* With a null context and lane, or with valid ones and null outputs. */
static void queries_refuse_null(const affinity_context* gpu, const affinity_lane* lane, int* number, size_t* bytes,
                                void** pointer, affinity_lane** made) {
    REFUSES_NULL(affinity_local_rank(gpu, number, &why));
    REFUSES_NULL(affinity_local_size(gpu, number, &why));
    REFUSES_NULL(affinity_device_count(gpu, number, &why));
    REFUSES_NULL(affinity_ordinal(gpu, 0, number, &why));
    REFUSES_NULL(affinity_device_of_thread(gpu, 0, number, &why));
    REFUSES_NULL(affinity_sharing_count(gpu, 0, number, &why));
    REFUSES_NULL(affinity_report(gpu, NULL, 1, bytes, &why));
    REFUSES_NULL(affinity_uuid(gpu, 0, NULL, 1, bytes, &why));
    REFUSES_NULL(affinity_statistics(gpu, 0, NULL, &why));
    REFUSES_NULL(affinity_pinned_statistics(gpu, 0, NULL, &why));
    REFUSES_NULL(affinity_memory_report(gpu, 0, NULL, 1, bytes, &why));
    REFUSES_NULL(affinity_budget(gpu, 0, bytes, &why));
    REFUSES_NULL(affinity_available(gpu, 0, bytes, &why));
    REFUSES_NULL(affinity_largest_block(gpu, 0, bytes, &why));
    REFUSES_NULL(affinity_allocate(gpu, 0, 1, pointer, &why));
    REFUSES_NULL(affinity_allocate_labelled(gpu, 0, 1, "a", pointer, &why));
    REFUSES_NULL(affinity_acquire(gpu, 0, made, &why));
    REFUSES_NULL(affinity_make_lane(gpu, 0, made, &why));
    REFUSES_NULL(affinity_adopt_stream(gpu, 0, NULL, made, &why));
    REFUSES_NULL(affinity_lane_stream(lane, pointer, &why));
    REFUSES_NULL(affinity_lane_blas(lane, pointer, &why));
    REFUSES_NULL(affinity_lane_allocate(lane, 1, pointer, &why));
    REFUSES_NULL(affinity_lane_allocate_labelled(lane, 1, "a", pointer, &why));
    REFUSES_NULL(affinity_lane_allocate_pinned(lane, 1, "a", pointer, &why));
    REFUSES_NULL(affinity_lane_solver(lane, pointer, &why));
    REFUSES_NULL(affinity_lane_sparse(lane, pointer, &why));
    REFUSES_NULL(affinity_lane_copy(lane, NULL, &why, 1, &why));
    REFUSES_NULL(affinity_lane_copy(lane, &why, NULL, 1, &why));
    REFUSES_NULL(affinity_lane_wait(lane, NULL, &why));
}

static void a_null_object_is_refused_and_clears_the_outputs(void) {
    int number = 1;
    size_t bytes = 1;
    void* pointer = &number;
    affinity_lane* lane = pointer;
    queries_refuse_null(NULL, NULL, &number, &bytes, &pointer, &lane);
    CHECK(number == 0 && bytes == 0 && pointer == NULL && lane == NULL);
    REFUSES_NULL(affinity_exchange_budget(NULL, &why));
    REFUSES_NULL(affinity_exchange_to_verify(NULL, AFFINITY_SINGLE_PROCESS, 0, NULL, &why));
    REFUSES_NULL(affinity_close(NULL, &why));
    REFUSES_NULL(affinity_bind(NULL, 0, &why));
    REFUSES_NULL(affinity_synchronize(NULL, &why));
    REFUSES_NULL(affinity_deallocate(NULL, NULL, &why));
    REFUSES_NULL(affinity_charge(NULL, 0, 1, &why));
    REFUSES_NULL(affinity_refund(NULL, 0, 1, &why));
    REFUSES_NULL(affinity_trim(NULL, &why));
    REFUSES_NULL(affinity_lane_deallocate(NULL, NULL, 0, &why));
    REFUSES_NULL(affinity_lane_deallocate_pinned(NULL, NULL, 0, &why));
    REFUSES_NULL(affinity_lane_check(NULL, NULL, &why));
    REFUSES_NULL(affinity_lane_synchronize(NULL, &why));
    affinity_release(NULL);
    affinity_destroy(NULL);
}

static void a_null_output_is_refused_and_takes_nothing(void) {
    affinity_context* gpu = alone("simulated_gpus=1 cap=1GiB");
    affinity_lane* lane = NULL;
    WORKS(affinity_make_lane(gpu, 0, &lane, &why));
    queries_refuse_null(gpu, lane, NULL, NULL, NULL, NULL);
    REFUSES_NULL(affinity_create(AFFINITY_SINGLE_PROCESS, 0, "simulated_gpus=1", NULL, &why));
    CHECK(bytes_of(affinity_available, gpu, 0) == GIB);
    affinity_release(lane);
    finish(gpu);
}

static void the_error_is_optional_and_untouched_by_success(void) {
    affinity_context* gpu = alone("simulated_gpus=1");
    affinity_error kept = {"as it was"};
    CHECK(affinity_bind(gpu, 1, NULL) == AFFINITY_USAGE_ERROR);
    FAILS(affinity_bind(gpu, -1, &why), AFFINITY_USAGE_ERROR, "index -1");
    CHECK(affinity_bind(gpu, 0, &kept) == AFFINITY_SUCCESS && strcmp(kept.message, "as it was") == 0);
    finish(gpu);
}

static void a_failed_start_says_which_kind_of_failure(void) {
    char options[200];
    affinity_context* gpu = (void*)options;
    FAILS(affinity_create(9, 0, "simulated_gpus=1", &gpu, &why), AFFINITY_USAGE_ERROR, "9 is not a group");
    CHECK(gpu == NULL);
    FAILS(affinity_create(AFFINITY_MPI_GROUP, 0, "simulated_gpus=1", &gpu, &why), AFFINITY_USAGE_ERROR, "MPI");
    FAILS(affinity_create(AFFINITY_SINGLE_PROCESS, 0, "simulated_gpus=2 gpu=2", &gpu, &why), AFFINITY_NO_DEVICE,
          "GPU 2");
    snprintf(options, sizeof options,
             "simulated_gpus=1 local_rank=0 local_size=2 timeout=0.05 meeting_name=nobody-comes-%ld", (long)getpid());
    FAILS(affinity_create(AFFINITY_LOCAL_GROUP, 0, options, &gpu, &why), AFFINITY_GROUP_ERROR, "");
    CHECK(gpu == NULL);
}

static void a_call_that_the_backend_refuses_is_a_backend_error(void) {
    affinity_context* gpu = alone("simulated_gpus=1");
    affinity_context* other = alone("simulated_gpus=1");
    affinity_lane* foreign = NULL;
    affinity_lane* adopted = NULL;
    WORKS(affinity_make_lane(other, 0, &foreign, &why));
    FAILS(affinity_adopt_stream(gpu, 0, stream_of(foreign), &adopted, &why), AFFINITY_BACKEND_ERROR, "stream");
    affinity_release(foreign);
    finish(other);
    finish(gpu);
}

static void closing_waits_for_blocks_and_then_refuses_work(void) {
    affinity_context* gpu = alone("simulated_gpus=1");
    void* block = NULL;
    WORKS(affinity_allocate(gpu, 0, MIB, &block, &why));
    FAILS(affinity_close(gpu, &why), AFFINITY_USAGE_ERROR, "still out");
    WORKS(affinity_deallocate(gpu, block, &why));
    WORKS(affinity_close(gpu, &why));
    FAILS(affinity_allocate(gpu, 0, MIB, &block, &why), AFFINITY_USAGE_ERROR, "closed");
    finish(gpu);
}

void test_errors(void) {
    a_null_object_is_refused_and_clears_the_outputs();
    a_null_output_is_refused_and_takes_nothing();
    the_error_is_optional_and_untouched_by_success();
    a_failed_start_says_which_kind_of_failure();
    a_call_that_the_backend_refuses_is_a_backend_error();
    closing_waits_for_blocks_and_then_refuses_work();
}
