// A task-parallel solver. Each task solves (A + S) x = b for one front, where A is dense and S is sparse: cuSOLVER
// inverts A, and a graph of cuSPARSE, cuBLAS and Thrust calls refines x. Every answer is checked.
// It builds for HIP too.
//
//     OMP_NUM_THREADS=16 AFFINITY_CAP=1GiB solver [FRONTS]
//
// A front that does not fit in the budget is tried again with fewer threads. Exits with 77 where there is no GPU.

#include <affinity/all.hpp>

#include <thrust/functional.h>
#include <thrust/transform_scan.h>
#if defined(AFFINITY_WITH_HIP)
#include "hip_names.hpp"
#else
#include <thrust/system/cuda/execution_policy.h>
namespace thrust_system = thrust::cuda;
#endif

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <vector>

namespace {

using context = affinity::device_context<affinity::default_backend>;
using gpu_lane = affinity::lane<affinity::default_backend>;
template <class T>
using device_array = affinity::buffer<T, affinity::default_backend>;

constexpr int n = 512;
constexpr double one = 1, minus_one = -1;

template <class Status>
void check(Status status, const std::string& call) {
    if (status != Status{}) throw std::runtime_error{call + " gave " + std::to_string(static_cast<int>(status))};
}

/// Matrices are by columns, and S is in compressed rows.
struct problem {
    std::vector<double> a, s_values, solution, b;
    std::vector<int> s_offsets{0}, s_columns;

    explicit problem(int front) : a(n * n), solution(n), b(n) {
        for (int row = 0; row < n; ++row) solution[row] = std::sin(row + front);
        for (int row = 0; row < n; ++row) {
            for (int column = 0; column < n; ++column) {
                a[column * n + row] = row == column ? 32 + front : 1 / (0.5 + column - row);
                b[row] += a[column * n + row] * solution[column];
                if (std::abs(row - column) != 1) continue;
                s_columns.push_back(column);
                s_values.push_back(-1);
                b[row] -= solution[column];
            }
            s_offsets.push_back(static_cast<int>(s_columns.size()));
        }
    }
};

template <class T>
void copy(const gpu_lane& lane, T* to, const T* from, std::size_t count) {
    check(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDefault, lane.stream()), "cudaMemcpyAsync");
}

template <class T>
device_array<T> upload(const gpu_lane& lane, const std::vector<T>& values, const char* label) {
    auto on_device = lane.make_buffer<T>(values.size(), label);
    const auto staging = lane.make_pinned<T>(values.size());
    std::copy(values.begin(), values.end(), staging.data());
    copy(lane, on_device.data(), staging.data(), values.size());
    return on_device; // `staging` is not handed out again until the copy has ended
}

template <class T>
std::vector<T> download(const gpu_lane& lane, const device_array<T>& values) {
    const auto staging = lane.make_pinned<T>(values.size());
    copy(lane, staging.data(), values.data(), values.size());
    lane.synchronize();
    return {staging.data(), staging.data() + values.size()};
}

/// cuSOLVER does not promise that its calls can be captured, so this stays outside the graph.
device_array<double> invert(const gpu_lane& lane, const std::vector<double>& matrix) {
    std::vector<double> identity(n * n);
    for (int row = 0; row < n; ++row) identity[row * n + row] = 1;
    auto inverse = upload(lane, identity, "inverse");
    const auto lu = upload(lane, matrix, "LU factors");
    const auto pivots = lane.make_buffer<int>(n), info = lane.make_buffer<int>(1);

    int work_size = 0;
    check(cusolverDnDgetrf_bufferSize(lane.solver(), n, n, lu.data(), n, &work_size), "getrf_bufferSize");
    const auto work = lane.make_buffer<double>(work_size, "LU workspace");
    check(cusolverDnDgetrf(lane.solver(), n, n, lu.data(), n, work.data(), pivots.data(), info.data()), "getrf");
    check(download(lane, info)[0], "the factorization");
    check(
        cusolverDnDgetrs(lane.solver(), CUBLAS_OP_N, n, n, lu.data(), n, pivots.data(), inverse.data(), n, info.data()),
        "getrs");
    return inverse;
}

struct sparse_matrix {
    device_array<int> offsets, columns;
    device_array<double> values;
};

/// y -= S x
void subtract_product(const gpu_lane& lane, const sparse_matrix& s, double* x, double* y) {
    cusparseSpMatDescr_t matrix = nullptr;
    check(cusparseCreateCsr(&matrix, n, n, static_cast<std::int64_t>(s.values.size()), s.offsets.data(),
                            s.columns.data(), s.values.data(), CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                            CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F),
          "cusparseCreateCsr");
    const std::shared_ptr<std::remove_pointer_t<cusparseSpMatDescr_t>> matrix_owner{matrix, cusparseDestroySpMat};
    const auto describe = [](double* values) {
        cusparseDnVecDescr_t vector = nullptr;
        check(cusparseCreateDnVec(&vector, n, values, CUDA_R_64F), "cusparseCreateDnVec");
        return std::shared_ptr<std::remove_pointer_t<cusparseDnVecDescr_t>>{vector, cusparseDestroyDnVec};
    };
    const auto in = describe(x), out = describe(y);
    const auto with_operands = [&](auto function, auto* last_argument) {
        return function(lane.sparse(), CUSPARSE_OPERATION_NON_TRANSPOSE, &minus_one, matrix, in.get(), &one, out.get(),
                        CUDA_R_64F, CUSPARSE_SPMV_ALG_DEFAULT, last_argument);
    };
    std::size_t bytes = 0;
    check(with_operands(cusparseSpMV_bufferSize, &bytes), "cusparseSpMV_bufferSize");
    const auto work = lane.make_buffer<std::byte>(bytes);
    check(with_operands(cusparseSpMV, work.data()), "cusparseSpMV");
}

/// y += factor * M x
void add_product(const gpu_lane& lane, const double& factor, const double* matrix, const double* x, double* y) {
    check(cublasDgemv(lane.blas(), CUBLAS_OP_N, n, n, &factor, matrix, n, x, 1, &one, y, 1), "cublasDgemv");
}

struct square {
    __host__ __device__ double operator()(double value) const { return value * value; }
};

/// Copies the sum of the squares of `x` to the host. `thrust::reduce` would wait for it, which a capture cannot do.
void sum_squares(const gpu_lane& lane, const double* x, double* on_host) {
    const auto sums = lane.make_buffer<double>(n);
    const auto policy = thrust_system::par_nosync(affinity::thrust_allocator{lane}).on(lane.stream());
    thrust::transform_inclusive_scan(policy, x, x + n, sums.data(), square{}, thrust::plus<double>{});
    copy(lane, on_host, sums.data() + n - 1, 1);
}

void solve(const context& gpu, const problem& given) {
    const gpu_lane lane = gpu.acquire();
    const auto inverse = invert(lane, given.a);
    const auto a = upload(lane, given.a, "front");
    const sparse_matrix s{upload(lane, given.s_offsets, "coupling"), upload(lane, given.s_columns, "coupling"),
                          upload(lane, given.s_values, "coupling")};
    const auto b = upload(lane, given.b, "vectors"), x = upload(lane, std::vector<double>(n), "vectors");
    const auto squared_residual = lane.make_pinned<double>(1);

    const auto step = lane.capture([&] {
        const auto residual = lane.make_buffer<double>(n); // the graph keeps this block for its launches
        copy(lane, residual.data(), b.data(), n);
        add_product(lane, minus_one, a.data(), x.data(), residual.data());
        subtract_product(lane, s, x.data(), residual.data());
        add_product(lane, one, inverse.data(), residual.data(), x.data());
        sum_squares(lane, residual.data(), squared_residual.data());
    });

    // This is the size of the graph's temporaries, so the launches would overwrite it if it were given one of them.
    const auto error = upload(lane, given.solution, "vectors");
    for (int launches = 0; launches < 40; ++launches) {
        lane.launch(step);
        lane.synchronize();
        if (*squared_residual.data() < 1e-20) break;
    }
    check(cublasDaxpy(lane.blas(), n, &minus_one, x.data(), 1, error.data(), 1), "cublasDaxpy");
    const std::vector<double> errors = download(lane, error);
    if (!(*squared_residual.data() < 1e-20)) throw std::runtime_error{"the iteration did not converge"};
    if (!std::all_of(errors.begin(), errors.end(), [](double value) { return std::abs(value) < 1e-10; }))
        throw std::runtime_error{"the answer is WRONG"};
}

/// Gives the fronts that did not fit. One that does not fit even on a single thread is an error.
std::vector<int> solve_in_parallel(const context& gpu, const std::vector<int>& waiting, int threads) {
    std::vector<int> deferred;
    std::exception_ptr failure;
#pragma omp parallel for schedule(dynamic) num_threads(threads)
    for (std::size_t next = 0; next < waiting.size(); ++next) {
        try {
            solve(gpu, problem{waiting[next]});
        } catch (const std::exception& error) {
            // Thrust's allocator throws std::bad_alloc.
            const bool did_not_fit = dynamic_cast<const affinity::out_of_memory*>(&error) != nullptr ||
                                     dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
#pragma omp critical
            if (did_not_fit && threads > 1) {
                deferred.push_back(waiting[next]);
            } else if (!failure) {
                failure = std::current_exception();
            }
        }
    }
    if (failure) std::rethrow_exception(failure);
    return deferred;
}

} // namespace

int main(int argc, char** argv) try {
    const int fronts = argc > 1 ? std::atoi(argv[1]) : 64;
    if (fronts < 1) throw std::runtime_error{"the argument is the number of fronts, which must be 1 or more"};
    context gpu{affinity::single_process{}};
    std::vector<int> waiting(fronts);
    std::iota(waiting.begin(), waiting.end(), 0);
    for (int threads = omp_get_max_threads(); !waiting.empty(); threads /= 2) {
        const std::size_t tried = waiting.size();
        waiting = solve_in_parallel(gpu, waiting, threads);
        std::printf("%d threads solved %zu of %zu fronts\n", threads, tried - waiting.size(), tried);
    }
    std::puts(gpu.memory_report().c_str());
    gpu.close();
    std::puts("all correct");
} catch (const affinity::no_device& absent) {
    std::printf("skipped: %s\n", absent.what());
    return 77;
} catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
}
