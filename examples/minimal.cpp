// The least that a CUDA program needs: each thread of each rank takes a dot product through its lane.
// Exits with 77 where there is no GPU.

#include <affinity/all.hpp>

#include <atomic>
#include <cstdio>
#include <vector>

namespace {

bool all_products_are_right() {
    constexpr int n = 1000;
    const std::vector<double> twos(n, 2.0);
    std::atomic<bool> right = true;

    affinity::device_context<affinity::cuda> gpu{affinity::mpi_group{MPI_COMM_WORLD}}; // this rank's GPU and share

#pragma omp parallel
    {
        auto lane = gpu.acquire();            // this thread is now on that GPU, with a stream of its own
        auto x = lane.make_buffer<double>(n); // from this rank's share, in the order of that stream
        double dot = 0;
        cublasSetVectorAsync(n, sizeof(double), twos.data(), 1, x.data(), 1, lane.stream());
        cublasDdot(lane.blas(), n, x.data(), 1, x.data(), 1, &dot); // this thread's own handle
        if (dot != 4 * n) right = false;
    }
    return right;
}

} // namespace

int main(int argc, char** argv) {
    int threading = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
    int status = 1;
    try {
        status = all_products_are_right() ? 0 : 1;
        std::puts(status == 0 ? "all correct" : "WRONG");
    } catch (const affinity::no_device& absent) {
        std::printf("skipped: %s\n", absent.what());
        status = 77;
    } catch (const std::exception& failure) {
        std::fprintf(stderr, "%s\n", failure.what());
    }
    MPI_Finalize();
    return status;
}
