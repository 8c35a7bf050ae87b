#include "backends/hardware/vendor_names.hpp"
#include "checks.h"

#include <stdio.h>
#include <stdlib.h>
#if defined(AFFINITY_WITH_CUDA)
#include <cublas_v2.h>
#else
#include <hipblas/hipblas.h>
#endif
#if defined(AFFINITY_WITH_CUSOLVER) && defined(AFFINITY_WITH_CUSPARSE)
#include <cusolverDn.h>
#include <cusparse.h>
#endif

static void the_stream_and_handle_are_the_vendors(affinity_lane* lane) {
    const double sides[2] = {3, 4};
    double length = 0;
    void* on_device = NULL;
    void* blas = NULL;
    VENDOR(Stream_t) of_handle = NULL;
    WORKS(affinity_lane_allocate(lane, sizeof sides, &on_device, &why));
    WORKS(affinity_lane_blas(lane, &blas, &why));
    CHECK(VENDOR_BLAS(GetStream)(blas, &of_handle) == 0 && of_handle == stream_of(lane));
#if defined(AFFINITY_WITH_CUSOLVER) && defined(AFFINITY_WITH_CUSPARSE)
    void *solver = NULL, *sparse = NULL;
    WORKS(affinity_lane_solver(lane, &solver, &why));
    CHECK(cusolverDnGetStream(solver, &of_handle) == CUSOLVER_STATUS_SUCCESS && of_handle == stream_of(lane));
    WORKS(affinity_lane_sparse(lane, &sparse, &why));
    CHECK(cusparseGetStream(sparse, &of_handle) == CUSPARSE_STATUS_SUCCESS && of_handle == stream_of(lane));
#endif
    CHECK(VENDOR(MemcpyAsync)(on_device, sides, sizeof sides, VENDOR(MemcpyHostToDevice), stream_of(lane)) ==
          VENDOR(Success));
    if (getenv("HSA_MODEL_LIB") == NULL) /* ROCm's model mode runs no kernels */
        CHECK(VENDOR_BLAS(Dnrm2)(blas, 2, on_device, 1, &length) == 0 && length > 4.999 && length < 5.001);
    WORKS(affinity_lane_deallocate(lane, on_device, sizeof sides, &why));
}

static void a_graph_keeps_what_its_capture_frees(affinity_lane* lane) {
    VENDOR(Graph_t) graph = NULL;
    void *temporary = NULL, *later = NULL;
    CHECK(VENDOR(StreamBeginCapture)(stream_of(lane), VENDOR(StreamCaptureModeGlobal)) == VENDOR(Success));
    WORKS(affinity_lane_allocate(lane, 256, &temporary, &why));
    WORKS(affinity_lane_deallocate(lane, temporary, 256, &why));
    CHECK(VENDOR(StreamEndCapture)(stream_of(lane), &graph) == VENDOR(Success));
    WORKS(affinity_lane_allocate(lane, 256, &later, &why));
    CHECK(later != temporary);
    WORKS(affinity_lane_deallocate(lane, later, 256, &why));
    CHECK(VENDOR(GraphDestroy)(graph) == VENDOR(Success));
}

static void a_real_lane_cannot_wait_for_a_simulated_one(affinity_lane* lane) {
    affinity_context* simulator = alone("simulated_gpus=1");
    affinity_lane* simulated = NULL;
    WORKS(affinity_make_lane(simulator, 0, &simulated, &why));
    FAILS(affinity_lane_wait(lane, simulated, &why), AFFINITY_USAGE_ERROR, "simulated");
    affinity_release(simulated);
    finish(simulator);
}

int test_gpu(void) {
    int devices = 0;
    if (VENDOR(GetDeviceCount)(&devices) != VENDOR(Success) || devices == 0) {
        puts("skipped: there is no GPU");
        return SKIPPED;
    }
    test_memory("cap=1GiB pinned_limit=64MiB", 160 * MIB);

    affinity_context* gpu = alone("");
    affinity_lane* lane = NULL;
    VENDOR(Stream_t) own = NULL;
    WORKS(affinity_acquire(gpu, 0, &lane, &why));
    the_stream_and_handle_are_the_vendors(lane);
    a_graph_keeps_what_its_capture_frees(lane);
    a_real_lane_cannot_wait_for_a_simulated_one(lane);
    affinity_release(lane);

    CHECK(VENDOR(StreamCreate)(&own) == VENDOR(Success));
    WORKS(affinity_adopt_stream(gpu, 0, own, &lane, &why));
    CHECK(stream_of(lane) == own);
    the_stream_and_handle_are_the_vendors(lane);
    affinity_release(lane);
    void *block = NULL, *again = NULL;
    WORKS(affinity_allocate_async(gpu, 256, own, &block, &why));
    WORKS(affinity_deallocate_async(gpu, block, own, &why));
    FAILS(affinity_deallocate_async(gpu, block, own, &why), AFFINITY_USAGE_ERROR, "freed already");
    WORKS(affinity_allocate_async(gpu, 256, NULL, &again, &why));
    CHECK(again != block);
    WORKS(affinity_deallocate_async(gpu, again, own, &why));
    WORKS(affinity_exchange_budget_for(gpu, MIB, &why));
    CHECK(VENDOR(StreamDestroy)(own) == VENDOR(Success));
    finish(gpu);
    return 0;
}
