// Each rank's threads multiply two matrices block by block through their lanes, and check the result on the CPU.
//
//     mpirun -n 4 matrix_product [--simulated]
//
// With no GPU on any rank it says so and runs on a simulated node.

#include "gemm.hpp"
#include "gpus.hpp"

#include <affinity/all.hpp>

#include <cmath>
#include <cstdio>
#include <string_view>
#include <vector>

namespace {

constexpr std::size_t order = 384;
constexpr std::size_t panel = 32;

using matrix = std::vector<double>; // square, by columns

matrix make_matrix(int seed) {
    matrix values(order * order);
    for (std::size_t index = 0; index < values.size(); ++index)
        values[index] = std::sin(static_cast<double>(index) * 0.37 + seed);
    return values;
}

/// Each thread takes panels of columns of the product.
template <class Backend>
matrix multiply(const affinity::device_context<Backend>& gpu, const matrix& a, const matrix& b) {
    matrix c(order * order);
    affinity::parallel(gpu, [&](affinity::lane<Backend>& lane) {
        const auto left = lane.template make_buffer<double>(order * order);
        gpu.runtime().copy(left.data(), a.data(), left.size_bytes(), lane.stream());
        // Not `omp for`: an exception may not leave that construct.
        const auto thread = static_cast<std::size_t>(omp_get_thread_num());
        const auto threads = static_cast<std::size_t>(omp_get_num_threads());
        for (std::size_t column = thread * panel; column < order; column += threads * panel) {
            const auto right = lane.template make_buffer<double>(order * panel);
            const auto product = lane.template make_buffer<double>(order * panel);
            gpu.runtime().copy(right.data(), &b[column * order], right.size_bytes(), lane.stream());
            example::gemm(lane.blas(), {order, panel, order}, left.data(), right.data(), product.data());
            gpu.runtime().copy(&c[column * order], product.data(), product.size_bytes(), lane.stream());
        }
    });
    gpu.synchronize();
    return c;
}

template <class Backend>
int run(int rank) {
    const affinity::device_context<Backend> gpu{affinity::mpi_group{MPI_COMM_WORLD}};
    if (rank == 0) fmt::print("{}\n", gpu.report());

    const matrix a = make_matrix(rank);
    const matrix b = make_matrix(rank + 100);
    const matrix c = multiply(gpu, a, b);
    matrix expected(order * order);
    example::gemm_on_host({order, order, order}, a.data(), b.data(), expected.data());

    int wrong = 0;
    for (std::size_t index = 0; index < c.size(); ++index) wrong += std::abs(c[index] - expected[index]) < 1e-9 ? 0 : 1;
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) {
        fmt::print("rank 0: {}\n", gpu.statistics());
        fmt::print("{} x {} products on {}, {} threads a rank: {}\n", order, order, Backend::name,
                   omp_get_max_threads(), wrong == 0 ? "all correct" : "WRONG");
    }
    return wrong == 0 ? 0 : 1;
}

int run_on_best_backend(int rank, [[maybe_unused]] bool simulate) {
#if defined(AFFINITY_WITH_CUDA) || defined(AFFINITY_WITH_HIP)
    if (example::job_has_gpu<affinity::default_backend>(simulate)) return run<affinity::default_backend>(rank);
#endif
    if (rank == 0) fmt::print("No GPU is in use: running on a SIMULATED node.\n\n");
    return run<affinity::simulated>(rank);
}

} // namespace

int main(int argc, char** argv) {
    int threading = 0;
    int rank = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int status = 1;
    try {
        status = run_on_best_backend(rank, argc > 1 && std::string_view{argv[1]} == "--simulated");
    } catch (const std::exception& failure) {
        std::fprintf(stderr, "%s\n", failure.what());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Finalize();
    return status;
}
