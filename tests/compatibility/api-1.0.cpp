// The public interface of release 1.0, as a user's program sees it. It must compile and pass unchanged.

#define AFFINITY_C_IMPLEMENTATION
#include <affinity/all.hpp>
#if defined(AFFINITY_WITH_MPI)
#include <affinity/transfers.hpp>
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <concepts>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#define EXPECT(...) expect(static_cast<bool>(__VA_ARGS__), __LINE__)

namespace {

using affinity::simulated;
using context = affinity::device_context<simulated>;
using lane = affinity::lane<simulated>;

constexpr std::size_t mib = std::size_t{1} << 20U;
constexpr std::size_t gib = 1024 * mib;

void expect(bool holds, int line) {
    if (holds) return;
    std::fprintf(stderr, "%s:%d no longer holds\n", __FILE__, line);
    std::abort();
}

template <class Error, class Step>
bool throws(Step step) {
    static_assert(std::derived_from<Error, affinity::error> && std::derived_from<affinity::error, std::runtime_error>);
    try {
        step();
    } catch (const Error&) {
        return true;
    }
    return false;
}

static_assert(AFFINITY_VERSION_MAJOR == 1 && AFFINITY_VERSION_MINOR >= 0 && AFFINITY_VERSION_PATCH >= 0);
static_assert(affinity::backend<simulated> && affinity::group<affinity::local_group>);
static_assert(std::derived_from<affinity::group_error, affinity::error>);
static_assert(std::same_as<context::backend_type, simulated> && std::same_as<context::stream_type, lane::stream_type>);
static_assert(std::same_as<affinity::buffer<int, simulated>::value_type, int>);
static_assert(std::is_nothrow_move_constructible_v<context> && std::is_nothrow_move_assignable_v<context>);
static_assert(std::is_nothrow_move_constructible_v<lane> && std::is_nothrow_move_assignable_v<lane>);
static_assert(std::is_nothrow_move_assignable_v<affinity::buffer<int, simulated>>);
static_assert(std::is_class_v<affinity::cuda> && std::is_class_v<affinity::hip> &&
              std::is_class_v<affinity::default_backend>);

struct solver_traits {
    using type = simulated::stream_type;
    static constexpr std::string_view name = "solver";
    static constexpr std::size_t charge = 2 * mib;
    static type create(simulated::stream_type stream) { return stream; }
    static void destroy(type /*handle*/) {}
    static simulated::stream_type stream_of(type handle) { return handle; }
};
static_assert(affinity::handle_traits<solver_traits, simulated>);

/// Designated initialisers hold the fields to their names and their order.
affinity::options every_option() {
    return {.devices = 2,
            .spread = false,
            .gpu = "",
            .adopt_device = false,
            .threads = 2,
            .weights = {1.0},
            .sharing = true,
            .headroom = "10%",
            .headroom_per_thread = mib,
            .fraction = 0.5,
            .cap = std::string{"1 GiB"},
            .integrated = false,
            .reserve = false,
            .blocking_streams = true,
            .check = false,
            .report = false,
            .snapshot = "",
            .launcher = "none",
            .local_rank = 0,
            .local_size = 1,
            .meeting_name = "",
            .meeting_directory = "",
            .timeout = 60.0};
}

affinity::snapshot two_ranks_on_one_gpu() {
    const affinity::device_info device{.ordinal = 0,
                                       .uuid = "GPU-1",
                                       .pci = "0000:17:00.0",
                                       .partition = 0,
                                       .name = "test GPU",
                                       .total_bytes = 16 * gib,
                                       .free_bytes = 12 * gib,
                                       .held_bytes = 0,
                                       .numa = 0,
                                       .mode = affinity::compute_mode::shared,
                                       .integrated = false,
                                       .mps = false};
    affinity::snapshot job{.ranks = {}};
    for (const int rank : {0, 1})
        job.ranks.push_back(
            affinity::rank_record{.rank = rank,
                                  .hostname = "n1",
                                  .boot_id = "b1",
                                  .numa = {0},
                                  .devices = {device},
                                  .wishes = {},
                                  .bound = {},
                                  .memory_limits = {affinity::memory_limit{.scope = "host", .available_bytes = gib}},
                                  .backend = "",
                                  .launcher = "",
                                  .masks = "",
                                  .fault = "",
                                  .partial = false,
                                  .estimated = false});
    return job;
}

void placement_and_groups() {
    const affinity::simulated_machine machine{
        two_ranks_on_one_gpu(),
        affinity::simulation{.context_bytes = gib, .threads_start_on_device_0 = false, .shared_by_launch = false}};
    const std::vector<affinity::callback_group> groups = affinity::thread_groups(2);
    const auto play = [&](int rank) {
        context gpu{affinity::from_launcher{}, {.local_rank = rank, .local_size = 2}, machine.process(rank)};
        EXPECT(gpu.sharing_is_estimate() && gpu.exchange_to_verify(groups[static_cast<std::size_t>(rank)]));
        EXPECT(gpu.local_rank() == rank && gpu.local_size() == 2 && gpu.sharing_count() == 2);
        EXPECT(gpu.budget() == 5 * gib / 8 * 7 && gpu.runtime().contexts_on(0) == 2);
        EXPECT(gpu.device().name == "test GPU" && fmt::format("{}", gpu.device()) == to_string(gpu.device()));
        const affinity::finding& found = gpu.findings().at(0);
        EXPECT(found.code == "shared_device" && found.level == affinity::severity::note && found.nodes == 1);
        EXPECT(found.ranks == std::vector{0, 1} && !found.message.empty() && !found.fix.empty());
        EXPECT(fmt::format("{}", found) == to_string(found) && gpu.report().find("simulated") != std::string::npos);
        gpu.exchange_budget();
    };
    std::thread other{play, 1};
    play(0);
    other.join();

    const affinity::callback_group alone{0, 1, [](std::span<const std::byte> mine, std::span<std::byte> all) {
                                             std::copy(mine.begin(), mine.end(), all.begin());
                                         }};
    EXPECT(context{alone}.has_device() && context{affinity::local_group{}, every_option()}.device_count() == 2);
    EXPECT(!context{affinity::single_process{}, {.devices = 0}}.has_device());
    EXPECT(affinity::severity::error != affinity::severity::warning);
    EXPECT(affinity::compute_mode::exclusive != affinity::compute_mode::prohibited);
    EXPECT(fmt::format("{}", affinity::memory_size{"10%"}) == to_string(affinity::memory_size{"10%"}));
}

void memory(const context& gpu) {
    void* const block = gpu.allocate(mib, 1);
    gpu.charge(mib, 1);
    const affinity::memory_statistics pool = gpu.statistics(1);
    EXPECT(pool.budget == gib && pool.live == mib && pool.charged == mib && pool.lanes == 0);
    EXPECT(pool.held >= mib && pool.peak_held >= pool.held && pool.chunks == 1);
    EXPECT(fmt::format("{}", pool) == to_string(pool) && gpu.available(1) == gib - 2 * mib);
    gpu.refund(mib, 1);
    gpu.deallocate(block);
    gpu.trim();
    EXPECT(gpu.largest_block(1) == gib && gpu.budget(1) == gib && gpu.runtime().used_bytes(1) == 0);
    try {
        EXPECT(gpu.allocate(gib + 1) == nullptr);
    } catch (const affinity::out_of_memory& full) {
        const affinity::memory_shortage& figures = full;
        EXPECT(figures.requested == gib + 1 && figures.budget == gib && figures.in_use == 0);
        EXPECT(figures.largest_free_block == gib && figures.sharing_count == 1);
    }
}

void lanes(const context& gpu) {
    const simulated& process = gpu.runtime();
    gpu.bind(1);
    EXPECT(gpu.device_of_thread(3) == 1 && gpu.ordinal(1) == 1 && gpu.device(1).ordinal == 1);
    const lane own = gpu.acquire();
    lane kept;
    kept = gpu.make_lane();
    EXPECT(own.ordinal() == 0 && own.stream() != kept.stream());

    const simulated::blas_handle* const blas = own.blas();
    EXPECT(blas->stream == own.stream() && own.handle<solver_traits>() == own.stream());
    affinity::buffer<int, simulated> numbers = own.make_buffer<int>(4);
    EXPECT(numbers.size() == 4 && numbers.size_bytes() == 4 * sizeof(int) && !numbers.empty());
    own.check(numbers, numbers.data(), own.stream(), own.blas());
    own.check_handle(own.blas());
    own.check_handle<solver_traits>(own.stream());
    simulated::launch(own.stream(), [first = numbers.data()] { *first = 7; });
    kept.wait(own);
    kept.take_over(numbers);
    kept.synchronize();
    EXPECT(*numbers.data() == 7);
    numbers.reset();
    kept.deallocate(own.allocate(300), 300);
    kept.bind();

    const simulated::stream_type stream = process.create_stream(true);
    EXPECT(gpu.adopt_stream(stream, 0).stream() == stream);
    process.destroy_stream(stream);
    gpu.synchronize();

    int on_host = 0;
    EXPECT(throws<affinity::usage_error>([&] { own.deallocate(&on_host, sizeof on_host); }));
    EXPECT(throws<affinity::wrong_device>([&] { own.check(&on_host); }));
    process.fail_call(1, "synchronize_device");
    EXPECT(throws<affinity::backend_error>([&] { gpu.synchronize(); }));
    EXPECT(process.calls() > 0 && process.has_context(0) && !process.record().hostname.empty());

    std::atomic<int> bodies{0};
    affinity::parallel(gpu, 2, [&](lane& mine) { bodies += mine.ordinal() == omp_get_thread_num() ? 1 : 0; });
    EXPECT(bodies == 2);
    affinity::parallel(gpu, [&](lane&) { ++bodies; });
    EXPECT(bodies > 2);
}

void one_context() {
    const simulated process;
    context gpu{every_option(), process};
    memory(gpu);
    lanes(gpu);
    gpu.close();
    EXPECT(process.live_objects() == 0);
    EXPECT(throws<affinity::bad_option>([] { context{affinity::single_process{}, {.cap = "much"}}; }));
    EXPECT(throws<affinity::no_device>([] { context{affinity::single_process{}, {.devices = 3}}; }));
}

static_assert(AFFINITY_SUCCESS == 0 && AFFINITY_BAD_OPTION == 1 && AFFINITY_NO_DEVICE == 2 &&
              AFFINITY_BACKEND_ERROR == 3 && AFFINITY_GROUP_ERROR == 4 && AFFINITY_USAGE_ERROR == 5 &&
              AFFINITY_WRONG_DEVICE == 6 && AFFINITY_OUT_OF_MEMORY == 7 && AFFINITY_OTHER_ERROR == 8);
static_assert(AFFINITY_LOCAL_GROUP == 0 && AFFINITY_SINGLE_PROCESS == 1 && AFFINITY_FROM_LAUNCHER == 2 &&
              AFFINITY_MPI_GROUP == 3);
static_assert(sizeof(affinity_error) == 1024);

void c_interface() {
    affinity_error why{};
    affinity_context* gpu = nullptr;
    int number = -1;
    std::size_t bytes = 0;
    void* pointer = nullptr;
    const auto ok = [](affinity_status status) { return status == AFFINITY_SUCCESS; };
    EXPECT(affinity_create(AFFINITY_SINGLE_PROCESS, 0, "cap=much", &gpu, &why) == AFFINITY_BAD_OPTION && *why.message);
    EXPECT(ok(
        affinity_create(AFFINITY_SINGLE_PROCESS, 0, "simulated_gpus=2 simulated_memory=8GiB cap='1 GiB'", &gpu, &why)));
    EXPECT(ok(affinity_exchange_budget(gpu, &why)));
    EXPECT(ok(affinity_exchange_to_verify(gpu, AFFINITY_SINGLE_PROCESS, 0, &number, &why)) && number == 1);
    EXPECT(ok(affinity_local_rank(gpu, &number, &why)) && number == 0);
    EXPECT(ok(affinity_local_size(gpu, &number, &why)) && number == 1);
    EXPECT(ok(affinity_ordinal(gpu, 0, &number, &why)) && number == 0);
    EXPECT(ok(affinity_device_count(gpu, &number, &why)) && number == 1);
    EXPECT(ok(affinity_device_of_thread(gpu, 5, &number, &why)) && number == 0);
    EXPECT(ok(affinity_sharing_count(gpu, 0, &number, &why)) && number == 1);
    EXPECT(ok(affinity_bind(gpu, 0, &why)) && ok(affinity_synchronize(gpu, &why)));
    EXPECT(ok(affinity_report(gpu, nullptr, 0, &bytes, &why)) && bytes > 0);
    EXPECT(ok(affinity_budget(gpu, 0, &bytes, &why)) && bytes == gib);
    EXPECT(ok(affinity_allocate(gpu, 0, mib, &pointer, &why)) && ok(affinity_charge(gpu, 0, mib, &why)));
    EXPECT(ok(affinity_available(gpu, 0, &bytes, &why)) && bytes == gib - 2 * mib);
    EXPECT(ok(affinity_refund(gpu, 0, mib, &why)) && ok(affinity_deallocate(gpu, pointer, &why)));
    EXPECT(ok(affinity_trim(gpu, &why)) && ok(affinity_largest_block(gpu, 0, &bytes, &why)) && bytes == gib);

    affinity_lane* own = nullptr;
    affinity_lane* kept = nullptr;
    affinity_lane* adopted = nullptr;
    EXPECT(ok(affinity_acquire(gpu, 0, &own, &why)) && ok(affinity_make_lane(gpu, 0, &kept, &why)));
    EXPECT(ok(affinity_lane_stream(kept, &pointer, &why)) &&
           ok(affinity_adopt_stream(gpu, 0, pointer, &adopted, &why)));
    EXPECT(ok(affinity_lane_blas(own, &pointer, &why)) && pointer != nullptr);
    EXPECT(ok(affinity_lane_allocate(own, 300, &pointer, &why)) && ok(affinity_lane_wait(kept, own, &why)));
    EXPECT(ok(affinity_lane_deallocate(kept, pointer, 300, &why)) && ok(affinity_lane_synchronize(kept, &why)));
    for (affinity_lane* each : {adopted, kept, own}) affinity_release(each);
    EXPECT(ok(affinity_close(gpu, &why)));
    affinity_destroy(gpu);
}

#if defined(AFFINITY_WITH_MPI)
void mpi_and_transfers() {
    const affinity::mpi_group world{MPI_COMM_WORLD};
    const context gpu{world};
    EXPECT(world.communicator() == MPI_COMM_WORLD);

    const affinity::mpi_support support = affinity::query_mpi_support<simulated>();
    using answer = affinity::mpi_support::answer;
    EXPECT(support.takes_device_pointers == answer::no && answer::unknown != answer::yes);
    EXPECT(!support.evidence.empty() && support.obstacle && fmt::format("{}", support) == to_string(support));

    const lane own = gpu.acquire();
    const auto numbers = own.make_buffer<int>(2);
    simulated::launch(own.stream(), [first = numbers.data()] { *first = 7; });
    affinity::halo_exchange<simulated> halo{
        gpu,
        world,
        {affinity::outgoing{.data = numbers.data(), .bytes = sizeof(int), .to = 0, .tag = 1}},
        {affinity::incoming{.data = numbers.data() + 1, .bytes = sizeof(int), .from = 0, .tag = 1}},
        affinity::route::automatic};
    halo.run(own);
    EXPECT(numbers.data()[1] == 7 && !halo.route_to(0) && affinity::route::direct != affinity::route::staged);
    for (const affinity::finding& found : halo.findings()) EXPECT(found.level != affinity::severity::error);
}
#endif

} // namespace

int main() {
    placement_and_groups();
    one_context();
    c_interface();
#if defined(AFFINITY_WITH_MPI)
    MPI_Init(nullptr, nullptr);
    mpi_and_transfers();
    MPI_Finalize();
#endif
    std::puts("the interface of release 1.0 holds");
}
