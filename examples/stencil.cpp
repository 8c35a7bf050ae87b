// Heat spreads over a grid whose rows are divided among the ranks, which exchange a halo row with each neighbour in
// every step. The result is checked against the same steps on one rank.
//
//     mpirun -n 4 stencil [--simulated]
//
// With no GPU on any rank it says so and runs on a simulated node.

#include "gpus.hpp"

#include <affinity/all.hpp>
#include <affinity/transfers.hpp>

#include <cmath>
#include <cstdio>
#include <vector>

namespace {

// Each row's end joins the next row's start, so that a cell's neighbours are always 1 and `width` cells away, and a
// step needs no kernel but BLAS.
constexpr std::size_t width = 256;
constexpr std::size_t rows_per_rank = 16;
constexpr int steps = 40;

/// y += factor * x
void axpy(affinity::simulated::blas_handle* handle, int count, double factor, const double* x, double* y) {
    affinity::simulated::launch(handle->stream, [=] {
        for (int index = 0; index < count; ++index) y[index] += factor * x[index];
    });
}
#if defined(AFFINITY_WITH_CUDA)
void axpy(cublasHandle_t handle, int count, double factor, const double* x, double* y) {
    if (cublasDaxpy(handle, count, &factor, x, 1, y, 1) != CUBLAS_STATUS_SUCCESS)
        throw std::runtime_error{"Daxpy failed"};
}
#elif defined(AFFINITY_WITH_HIP)
void axpy(hipblasHandle_t handle, int count, double factor, const double* x, double* y) {
    if (hipblasDaxpy(handle, count, &factor, x, 1, y, 1) != HIPBLAS_STATUS_SUCCESS)
        throw std::runtime_error{"Daxpy failed"};
}
#endif

/// Advances this rank's `cells`, which are its part of the grid of all `ranks`. Gives what the exchange found.
template <class Backend>
std::vector<affinity::finding> spread(const affinity::device_context<Backend>& gpu, MPI_Comm ranks,
                                      std::span<double> cells) {
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(ranks, &rank);
    MPI_Comm_size(ranks, &size);
    const int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    const int below = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;

    const auto lane = gpu.acquire();
    const auto with_halos = lane.template make_buffer<double>(cells.size() + 2 * width);
    const auto next = lane.template make_buffer<double>(cells.size());
    double* const first = with_halos.data() + width;
    double* const end = first + cells.size();
    gpu.runtime().fill(with_halos.data(), std::byte{}, with_halos.size_bytes(), lane.stream());
    gpu.runtime().copy(first, cells.data(), cells.size_bytes(), lane.stream());

    constexpr std::size_t row_bytes = width * sizeof(double);
    const std::vector<affinity::outgoing> sends{{first, row_bytes, above}, {end - width, row_bytes, below}};
    const std::vector<affinity::incoming> receives{{first - width, row_bytes, above}, {end, row_bytes, below}};
    affinity::halo_exchange halos{gpu, affinity::mpi_group{ranks}, sends, receives}; // collective

    for (int step = 0; step < steps; ++step) {
        halos.run(lane); // after the last step's work on the lane
        gpu.runtime().fill(next.data(), std::byte{}, next.size_bytes(), lane.stream());
        for (const double* shifted : {first, first - 1, first + 1, first - width, first + width})
            axpy(lane.blas(), static_cast<int>(cells.size()), 0.2, shifted, next.data());
        gpu.runtime().copy(first, next.data(), next.size_bytes(), lane.stream());
    }
    gpu.runtime().copy(cells.data(), first, cells.size_bytes(), lane.stream());
    lane.synchronize();
    return halos.findings();
}

template <class Backend>
int run(int rank, int size) {
    const affinity::device_context<Backend> gpu{affinity::mpi_group{MPI_COMM_WORLD}};
    if (rank == 0) fmt::print("MPI takes device pointers: {}\n", affinity::query_mpi_support<Backend>());

    std::vector<double> whole(static_cast<std::size_t>(size) * rows_per_rank * width);
    for (std::size_t index = 0; index < whole.size(); ++index)
        whole[index] = 1 + std::sin(static_cast<double>(index) * 0.37);
    const auto expected =
        std::span{whole}.subspan(static_cast<std::size_t>(rank) * rows_per_rank * width, rows_per_rank * width);
    std::vector<double> part(expected.begin(), expected.end());

    const std::vector<affinity::finding> findings = spread(gpu, MPI_COMM_WORLD, part);
    spread(gpu, MPI_COMM_SELF, whole);

    int wrong = 0;
    for (std::size_t index = 0; index < part.size(); ++index)
        wrong += std::abs(part[index] - expected[index]) < 1e-12 ? 0 : 1;
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) {
        for (const affinity::finding& found : findings) fmt::print("{}\n", found);
        fmt::print("{} steps on {} ranks ({}): {}\n", steps, size, Backend::name,
                   wrong == 0 ? "the same as on one rank" : "WRONG");
    }
    return wrong == 0 ? 0 : 1;
}

int run_on_best_backend(int rank, int size, [[maybe_unused]] bool simulate) {
#if defined(AFFINITY_WITH_CUDA) || defined(AFFINITY_WITH_HIP)
    if (example::job_has_gpu<affinity::default_backend>(simulate)) return run<affinity::default_backend>(rank, size);
#endif
    if (rank == 0) fmt::print("No GPU is in use: running on a SIMULATED node.\n");
    return run<affinity::simulated>(rank, size);
}

} // namespace

int main(int argc, char** argv) {
    int rank = 0;
    int size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int status = 1;
    try {
        status = run_on_best_backend(rank, size, argc > 1 && std::string_view{argv[1]} == "--simulated");
    } catch (const std::exception& failure) {
        std::fprintf(stderr, "%s\n", failure.what());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Finalize();
    return status;
}
