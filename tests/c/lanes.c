#include "checks.h"

#include <pthread.h>
#include <sys/mman.h>

static void nested_lanes_are_one_and_owned_lanes_are_apart(affinity_context* gpu) {
    affinity_lane* lanes[4] = {NULL};
    WORKS(affinity_acquire(gpu, 0, &lanes[0], &why));
    WORKS(affinity_acquire(gpu, 0, &lanes[1], &why));
    WORKS(affinity_make_lane(gpu, 0, &lanes[2], &why));
    WORKS(affinity_adopt_stream(gpu, 0, stream_of(lanes[2]), &lanes[3], &why));
    CHECK(stream_of(lanes[0]) == stream_of(lanes[1]));
    CHECK(stream_of(lanes[0]) != stream_of(lanes[2]));
    CHECK(stream_of(lanes[2]) == stream_of(lanes[3]));
    for (int next = 3; next >= 0; --next) affinity_release(lanes[next]);
}

static void the_wrong_device_is_reported(affinity_context* gpu) {
    affinity_lane* lane = NULL;
    affinity_lane* adopted = NULL;
    void* stream = NULL;
    WORKS(affinity_acquire(gpu, 1, &lane, &why));
    FAILS(affinity_adopt_stream(gpu, 0, stream_of(lane), &adopted, &why), AFFINITY_WRONG_DEVICE, "stream");
    WORKS(affinity_bind(gpu, 0, &why));
    FAILS(affinity_lane_stream(lane, &stream, &why), AFFINITY_WRONG_DEVICE, "thread");
    WORKS(affinity_bind(gpu, 1, &why));
    WORKS(affinity_lane_stream(lane, &stream, &why));
    affinity_release(lane);
}

static void* use_if_allowed(void* lane) {
    void* stream = NULL;
    affinity_lane_stream(lane, &stream, NULL);
    return stream;
}

static void* stream_on_another_thread(affinity_lane* lane) {
    pthread_t thread;
    void* stream = NULL;
    CHECK(pthread_create(&thread, NULL, use_if_allowed, lane) == 0 && pthread_join(thread, &stream) == 0);
    return stream;
}

static void only_an_owned_lane_moves_between_threads(affinity_context* gpu) {
    affinity_lane* scoped = NULL;
    affinity_lane* owned = NULL;
    WORKS(affinity_acquire(gpu, 0, &scoped, &why));
    WORKS(affinity_make_lane(gpu, 0, &owned, &why));
    CHECK(stream_on_another_thread(scoped) == NULL);
    CHECK(stream_on_another_thread(owned) == stream_of(owned));
    affinity_release(owned);
    affinity_release(scoped);
}

/* A simulated copy into pinned memory runs only when something waits for it. */
static void start_copy(const affinity_lane* lane, char* pinned) {
    *pinned = 0;
    WORKS(affinity_lane_copy(lane, pinned, "1", 1, &why));
    CHECK(*pinned == 0);
}

static void each_way_of_waiting_finishes_the_work(affinity_context* gpu) {
    affinity_lane* worker = NULL;
    affinity_lane* waiter = NULL;
    void* block = NULL;
    WORKS(affinity_make_lane(gpu, 0, &worker, &why));
    WORKS(affinity_make_lane(gpu, 0, &waiter, &why));
    WORKS(affinity_lane_allocate_pinned(worker, 1, NULL, &block, &why));
    char* const done = block;
    start_copy(worker, done);
    WORKS(affinity_synchronize(gpu, &why));
    CHECK(*done != 0);
    start_copy(worker, done);
    WORKS(affinity_lane_synchronize(waiter, &why));
    CHECK(*done == 0);
    WORKS(affinity_lane_wait(waiter, worker, &why));
    WORKS(affinity_lane_synchronize(waiter, &why));
    CHECK(*done != 0);
    WORKS(affinity_lane_deallocate_pinned(worker, block, 1, &why));
    affinity_release(waiter);
    affinity_release(worker);
}

/* The simulator's device memory is mapped host memory. */
static void trimming_gives_memory_back(affinity_context* gpu) {
    void* block = NULL;
    WORKS(affinity_allocate(gpu, 1, 256 * MIB, &block, &why));
    CHECK(bytes_of(affinity_available, gpu, 1) + 256 * MIB == bytes_of(affinity_available, gpu, 0));
    WORKS(affinity_deallocate(gpu, block, &why));
    CHECK(msync(block, 1, MS_ASYNC) == 0);
    WORKS(affinity_trim(gpu, &why));
    CHECK(msync(block, 1, MS_ASYNC) != 0);
}

static void each_library_has_its_own_handle_and_charge(void) {
    affinity_context* gpu = alone("simulated_gpus=1 cap=128MiB");
    affinity_memory_statistics pool;
    affinity_lane* lane = NULL;
    void* handles[3] = {NULL};
    WORKS(affinity_acquire(gpu, 0, &lane, &why));
    WORKS(affinity_lane_sparse(lane, &handles[0], &why));
    WORKS(affinity_statistics(gpu, 0, &pool, &why));
    CHECK(pool.handles == 2 * MIB);
    WORKS(affinity_lane_solver(lane, &handles[1], &why));
    FAILS(affinity_lane_blas(lane, &handles[2], &why), AFFINITY_OUT_OF_MEMORY, "simulated solver");
    WORKS(affinity_lane_solver(lane, &handles[2], &why));
    WORKS(affinity_statistics(gpu, 0, &pool, &why));
    CHECK(pool.handles == 98 * MIB && handles[0] != handles[1] && handles[1] == handles[2]);
    affinity_release(lane);
    finish(gpu);
}

static void a_lane_outlives_its_context(void) {
    affinity_context* gpu = alone("simulated_gpus=1");
    affinity_lane* lane = NULL;
    void* block = NULL;
    WORKS(affinity_make_lane(gpu, 0, &lane, &why));
    affinity_destroy(gpu);
    WORKS(affinity_lane_allocate(lane, MIB, &block, &why));
    WORKS(affinity_lane_copy(lane, block, "a", 1, &why));
    WORKS(affinity_lane_deallocate(lane, block, MIB, &why));
    affinity_release(lane);
}

void test_lanes(void) {
    affinity_context* gpu = alone("simulated_gpus=2 devices=2 check=1");
    trimming_gives_memory_back(gpu);
    nested_lanes_are_one_and_owned_lanes_are_apart(gpu);
    the_wrong_device_is_reported(gpu);
    only_an_owned_lane_moves_between_threads(gpu);
    each_way_of_waiting_finishes_the_work(gpu);
    finish(gpu);
    each_library_has_its_own_handle_and_charge();
    a_lane_outlives_its_context();
}
