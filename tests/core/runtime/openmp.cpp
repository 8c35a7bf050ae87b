// Lanes under an OpenMP runtime. EXPECTED_OPENMP_RUNTIME names the library that must be running the teams.

#include "fixtures.hpp"
#include "support/assertions.hpp"

#include <affinity/core/system/rank_cpus.hpp>

#include <dlfcn.h>

#include <set>

using namespace support;

namespace {

/// A rank on GPUs 1 and 2, where a thread that was left unbound would make a context on GPU 0.
struct two_devices {
    two_devices() {
        omp_set_dynamic(0);
        omp_set_max_active_levels(2);
    }
    ~two_devices() { CHECK_FALSE(process.has_context(0)); }

    /// The simulator refuses a launch from a thread that is not on the stream's device.
    void work(const lane& own, int index) {
        CHECK(process.current_ordinal() == index + 1);
        const auto scratch = own.make_buffer<int>(100);
        CHECK_NOTHROW(own.check(scratch, own.blas()));
        CHECK_NOTHROW(simulated::launch(own.stream(), [this] { ++launches; }));
    }
    [[nodiscard]] int finished() const {
        gpu.synchronize();
        return launches;
    }

    std::atomic<int> launches{0};
    simulated process = lone_process(3);
    context gpu = small_context(process, {.gpu = "1,2", .threads = 8});
};

} // namespace

TEST_CASE("the expected OpenMP runtime is the only one loaded") {
    const char* const expected = std::getenv("EXPECTED_OPENMP_RUNTIME");
    REQUIRE(expected != nullptr);
    // Both runtimes define the first; only LLVM's defines the second.
    Dl_info provider{};
    REQUIRE(::dladdr(::dlsym(RTLD_DEFAULT, "GOMP_parallel"), &provider) != 0);
    CHECK_CONTAINS(provider.dli_fname, expected);
    CHECK((::dlsym(RTLD_DEFAULT, "__kmpc_fork_call") != nullptr) == (std::string_view{expected} == "libomp"));
}

TEST_CASE_FIXTURE(two_devices, "teams that shrink and grow find their device, in no more lanes than threads") {
    for (const int threads : {8, 2, 8, 2, 8}) {
#pragma omp parallel num_threads(threads)
        {
            const lane own = gpu.acquire(1);
#pragma omp barrier
            work(own, 1);
        }
    }
    CHECK(finished() == 28);
    CHECK(gpu.statistics(1).lanes == 8);
    CHECK(gpu.statistics(1).charged == 8 * simulated::blas_bytes);
    CHECK(gpu.statistics(0).lanes == 0);
}

TEST_CASE_FIXTURE(two_devices, "nested teams find their device, however many threads the runtime goes through") {
    for (int round = 0; round < 50; ++round) {
#pragma omp parallel num_threads(2)
        {
            const int outer_index = gpu.device_of_thread(omp_get_thread_num());
            const lane outer = gpu.acquire(outer_index);
#pragma omp parallel num_threads(2)
            {
                const int index = (round + omp_get_thread_num()) % 2;
                work(gpu.acquire(index), index);
            }
            work(outer, outer_index);
        }
    }
    CHECK(finished() == 50 * 6);
    CHECK(gpu.statistics(0).lanes <= 4);
    CHECK(gpu.statistics(1).lanes <= 4);
}

TEST_CASE_FIXTURE(two_devices, "tasks find their device on whichever thread runs them, also inside each other") {
#pragma omp parallel num_threads(4)
#pragma omp single
    for (int task = 0; task < 100; ++task) {
#pragma omp task firstprivate(task)
        {
            const lane own = gpu.acquire(task % 2);
#pragma omp task firstprivate(task)
            work(gpu.acquire(1 - task % 2), 1 - task % 2);
#pragma omp taskwait
            work(own, task % 2);
        }
    }
    CHECK(finished() == 200);
    CHECK(gpu.statistics(0).lanes <= 4);
    CHECK(gpu.statistics(1).lanes <= 4);
}

TEST_CASE_FIXTURE(two_devices, "parallel gives each thread a lane on its own device") {
    for (const int threads : {8, 2, 8})
        affinity::parallel(gpu, threads, [&](lane& own) { work(own, omp_get_thread_num() % 2); });
    CHECK(finished() == 18);
    CHECK(gpu.statistics(0).lanes == 4);
    CHECK(gpu.statistics(1).lanes == 4);
    omp_set_num_threads(3);
    affinity::parallel(gpu, [&](lane&) { ++launches; });
    CHECK(launches == 21);
    CHECK_REFUSED(affinity::parallel(gpu, 0, [](lane&) {}), usage_error, "at least one thread");
}

TEST_CASE_FIXTURE(two_devices, "tasks that a body leaves behind run while the lanes are held") {
    process.open(2); // the device that the first thread goes back to
    for (const int threads : {4, 1})
        affinity::parallel(gpu, threads, [&](lane&) {
            for (int task = 0; task < 20; ++task) {
#pragma omp task
                launches += process.current_ordinal() == omp_get_thread_num() % 2 + 1 ? 1 : 0;
            }
        });
    CHECK(launches == 100);
}

TEST_CASE_FIXTURE(two_devices, "parallel carries an exception out with its type, and releases every lane") {
    const auto too_much = [&](lane& own) {
        if (omp_get_thread_num() >= 2) static_cast<void>(own.allocate(2 * gib));
        ++launches;
    };
    CHECK_THROWS_AS(affinity::parallel(gpu, 4, too_much), affinity::out_of_memory);
    CHECK(launches == 2);
    const auto nested = [&](lane&) { affinity::parallel(gpu, 2, [](lane&) { throw std::out_of_range{"inner"}; }); };
    CHECK_THROWS_AS(affinity::parallel(gpu, 2, nested), std::out_of_range);
    CHECK_NOTHROW(gpu.close());
}

TEST_CASE_FIXTURE(two_devices, "if one thread gets no lane, no body runs, so a barrier in it cannot hang") {
    process.fail_call(3, "create_stream");
    const auto with_barrier = [&](lane&) {
        ++launches;
#pragma omp barrier
    };
    CHECK_THROWS_AS(affinity::parallel(gpu, 4, with_barrier), affinity::backend_error);
    CHECK(launches == 0);
    affinity::parallel(gpu, 4, with_barrier);
    CHECK(launches == 4);
}

TEST_CASE("a rank's CPUs are those of all its threads, though OpenMP has pinned the first") {
    std::set<int> of_team;
#pragma omp parallel num_threads(std::max(omp_get_num_places(), 1))
#pragma omp critical
    for (const int cpu : affinity::detail::allowed_cpus()) of_team.insert(cpu);
    CHECK(affinity::detail::rank_cpus(affinity::detail::environment::of_process()) ==
          std::vector(of_team.begin(), of_team.end()));
}
