#include "checks.h"

#include <stdint.h>

static void the_largest_block_fits_and_no_more(affinity_context* gpu) {
    void* first = NULL;
    void* rest = NULL;
    WORKS(affinity_allocate(gpu, 0, 256 * MIB, &first, &why));
    CHECK(first != NULL && (uintptr_t)first % 256 == 0);
    CHECK(bytes_of(affinity_budget, gpu, 0) == GIB && bytes_of(affinity_available, gpu, 0) == 768 * MIB);
    const size_t largest = bytes_of(affinity_largest_block, gpu, 0);
    FAILS(affinity_allocate(gpu, 0, largest + 1, &rest, &why), AFFINITY_OUT_OF_MEMORY, "budget");
    FAILS(affinity_allocate(gpu, 0, SIZE_MAX, &rest, &why), AFFINITY_OUT_OF_MEMORY, "budget");
    WORKS(affinity_allocate(gpu, 0, largest, &rest, &why));
    WORKS(affinity_deallocate(gpu, first, &why));
    FAILS(affinity_deallocate(gpu, first, &why), AFFINITY_USAGE_ERROR, "");
    WORKS(affinity_deallocate(gpu, rest, &why));
    WORKS(affinity_deallocate(gpu, NULL, &why));
    CHECK(bytes_of(affinity_largest_block, gpu, 0) == GIB);
}

static void charges_count_against_the_budget(affinity_context* gpu) {
    WORKS(affinity_charge(gpu, 0, 600 * MIB, &why));
    CHECK(bytes_of(affinity_available, gpu, 0) == 424 * MIB);
    FAILS(affinity_charge(gpu, 0, 600 * MIB, &why), AFFINITY_OUT_OF_MEMORY, "");
    WORKS(affinity_refund(gpu, 0, 600 * MIB, &why));
    FAILS(affinity_refund(gpu, 0, 1, &why), AFFINITY_USAGE_ERROR, "refunded");
    CHECK(bytes_of(affinity_available, gpu, 0) == GIB);
}

static void a_lane_allocates_from_the_same_budget(affinity_context* gpu) {
    affinity_lane* lane = NULL;
    void* block = NULL;
    void* refused = NULL;
    WORKS(affinity_acquire(gpu, 0, &lane, &why));
    WORKS(affinity_lane_allocate(lane, 24 * MIB, &block, &why));
    CHECK(block != NULL && bytes_of(affinity_available, gpu, 0) == 1000 * MIB);
    FAILS(affinity_lane_allocate(lane, GIB, &refused, &why), AFFINITY_OUT_OF_MEMORY, "budget");
    WORKS(affinity_lane_deallocate(lane, block, 24 * MIB, &why));
    CHECK(bytes_of(affinity_available, gpu, 0) == GIB);
    affinity_release(lane);
}

static void a_blas_handle_is_made_and_charged_once(affinity_context* gpu, size_t most_bytes) {
    void* handles[2] = {NULL, NULL};
    size_t charged[2] = {0, 0};
    for (int use = 0; use < 2; ++use) {
        affinity_lane* lane = NULL;
        WORKS(affinity_make_lane(gpu, 0, &lane, &why));
        WORKS(affinity_lane_blas(lane, &handles[use], &why));
        charged[use] = GIB - bytes_of(affinity_available, gpu, 0);
        affinity_release(lane);
    }
    CHECK(handles[0] != NULL && handles[0] == handles[1]);
    CHECK(charged[0] >= 64 * MIB && charged[0] <= most_bytes && charged[1] == charged[0]);
}

void test_memory(const char* options, size_t most_handle_bytes) {
    affinity_context* gpu = alone(options);
    the_largest_block_fits_and_no_more(gpu);
    charges_count_against_the_budget(gpu);
    a_lane_allocates_from_the_same_budget(gpu);
    a_blas_handle_is_made_and_charged_once(gpu, most_handle_bytes);
    finish(gpu);
}
