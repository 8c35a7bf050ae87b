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

static void data_goes_to_the_device_and_back(affinity_context* gpu) {
    const double sent[2] = {3, 4};
    double received[2] = {0, 0};
    affinity_lane* lane = NULL;
    void* block = NULL;
    WORKS(affinity_acquire(gpu, 0, &lane, &why));
    WORKS(affinity_lane_allocate(lane, sizeof sent, &block, &why));
    WORKS(affinity_lane_check(lane, block, &why));
    FAILS(affinity_lane_check(lane, sent, &why), AFFINITY_WRONG_DEVICE, "");
    WORKS(affinity_lane_copy(lane, NULL, NULL, 0, &why));
    WORKS(affinity_lane_copy(lane, block, sent, sizeof sent, &why));
    WORKS(affinity_lane_copy(lane, received, block, sizeof sent, &why));
    WORKS(affinity_lane_synchronize(lane, &why));
    CHECK(received[0] == 3 && received[1] == 4);
    WORKS(affinity_lane_deallocate(lane, block, sizeof sent, &why));
    affinity_release(lane);
}

static void each_statistic_is_in_its_own_field(const char* options) {
    affinity_context* gpu = alone(options);
    affinity_memory_statistics pool;
    affinity_lane* lanes[2] = {NULL, NULL};
    void* block = NULL;
    WORKS(affinity_allocate(gpu, 0, 512 * MIB, &block, &why));
    WORKS(affinity_deallocate(gpu, block, &why));
    WORKS(affinity_trim(gpu, &why));
    WORKS(affinity_allocate(gpu, 0, MIB, &block, &why));
    WORKS(affinity_charge(gpu, 0, 3 * MIB, &why));
    for (int next = 0; next < 2; ++next) WORKS(affinity_make_lane(gpu, 0, &lanes[next], &why));
    WORKS(affinity_statistics(gpu, 0, &pool, &why));
    CHECK(pool.budget == GIB && pool.live == MIB && pool.charged == 3 * MIB && pool.chunks == 1 && pool.lanes == 2);
    CHECK(pool.held > MIB && pool.held < 512 * MIB && pool.peak_held >= 512 * MIB);
    FAILS(affinity_statistics(gpu, 1, &pool, &why), AFFINITY_USAGE_ERROR, "index 1");
    CHECK(pool.budget == 0);
    for (int next = 0; next < 2; ++next) affinity_release(lanes[next]);
    WORKS(affinity_deallocate(gpu, block, &why));
    finish(gpu);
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

static void the_report_and_the_error_name_the_labels(affinity_context* gpu) {
    char label[] = "wave {0} %s";
    char text[4096];
    size_t length = 0;
    affinity_lane* lane = NULL;
    void* blocks[4] = {NULL};
    WORKS(affinity_acquire(gpu, 0, &lane, &why));
    WORKS(affinity_allocate_labelled(gpu, 0, 300 * MIB, "mesh", &blocks[0], &why));
    WORKS(affinity_lane_allocate_labelled(lane, 400 * MIB, label, &blocks[1], &why));
    WORKS(affinity_lane_allocate_labelled(lane, MIB, NULL, &blocks[2], &why));
    label[0] = 'X';
    WORKS(affinity_memory_report(gpu, 0, text, sizeof text, &length, &why));
    CHECK(length == strlen(text) && strstr(text, "mesh") != NULL && strstr(text, "wave {0} %s") != NULL);
    FAILS(affinity_lane_allocate(lane, 400 * MIB, &blocks[3], &why), AFFINITY_OUT_OF_MEMORY, "mesh");
    CHECK(strlen(why.message) < sizeof why.message - 4); /* the advice was not cut off */
    WORKS(affinity_deallocate(gpu, blocks[0], &why));
    WORKS(affinity_lane_deallocate(lane, blocks[1], 400 * MIB, &why));
    WORKS(affinity_lane_deallocate(lane, blocks[2], MIB, &why));
    WORKS(affinity_memory_report(gpu, 0, text, sizeof text, NULL, &why));
    CHECK(strstr(text, "mesh") == NULL);
    affinity_release(lane);
}

static void pinned_memory_has_a_limit_of_its_own(affinity_context* gpu) {
    affinity_memory_statistics pool;
    affinity_lane* lane = NULL;
    void* block = NULL;
    void* refused = NULL;
    WORKS(affinity_acquire(gpu, 0, &lane, &why));
    const size_t available = bytes_of(affinity_available, gpu, 0);
    WORKS(affinity_lane_allocate_pinned(lane, 40 * MIB, NULL, &block, &why));
    memset(block, 1, 40 * MIB);
    WORKS(affinity_lane_check(lane, block, &why));
    FAILS(affinity_lane_allocate_pinned(lane, 40 * MIB, NULL, &refused, &why), AFFINITY_OUT_OF_MEMORY, "pinned");
    WORKS(affinity_pinned_statistics(gpu, 0, &pool, &why));
    CHECK(pool.budget == 64 * MIB && pool.live == 40 * MIB && bytes_of(affinity_available, gpu, 0) == available);
    FAILS(affinity_lane_deallocate(lane, block, 40 * MIB, &why), AFFINITY_USAGE_ERROR, "");
    WORKS(affinity_lane_deallocate_pinned(lane, block, 40 * MIB, &why));
    FAILS(affinity_lane_deallocate_pinned(lane, block, 40 * MIB, &why), AFFINITY_USAGE_ERROR, "");
    WORKS(affinity_lane_allocate_pinned(lane, 40 * MIB, "staging", &block, &why));
    WORKS(affinity_lane_deallocate_pinned(lane, block, 40 * MIB, &why));
    affinity_release(lane);
}

void test_memory(const char* options, size_t most_handle_bytes) {
    affinity_context* gpu = alone(options);
    the_largest_block_fits_and_no_more(gpu);
    charges_count_against_the_budget(gpu);
    a_lane_allocates_from_the_same_budget(gpu);
    data_goes_to_the_device_and_back(gpu);
    the_report_and_the_error_name_the_labels(gpu);
    pinned_memory_has_a_limit_of_its_own(gpu);
    a_blas_handle_is_made_and_charged_once(gpu, most_handle_bytes);
    finish(gpu);
    each_statistic_is_in_its_own_field(options);
}
