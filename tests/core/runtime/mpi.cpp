// Four real MPI ranks on simulated machines. No REQUIRE: a rank that left a test early would hang the others.

#include "fixtures.hpp"
#include "support/assertions.hpp"

#include <affinity/core/system/launcher.hpp>

using namespace support;

namespace {

int world_rank = 0;
const affinity::mpi_group world{MPI_COMM_WORLD};

simulated process_on(const affinity::snapshot& job) { return affinity::simulated_machine{job}.process(world_rank); }
affinity::snapshot all_see(const std::vector<int>& gpus) { return node_seeing(std::vector(4, gpus)); }

void check_same_everywhere(const std::string& mine) {
    std::string first = mine;
    first.resize(2048);
    MPI_Bcast(first.data(), static_cast<int>(first.size()), MPI_CHAR, 0, MPI_COMM_WORLD);
    CHECK(mine == first.c_str());
}

/// What happened around MPI_Init, where no test can run.
struct {
    std::string refusal;
    std::optional<int> ordinal;
    int estimate = 0;
    bool was_right = true;
    int verified = 0;
} early;

void start_before_mpi() {
    const auto launch = affinity::detail::detect_launch(affinity::detail::environment::of_process(), {});
    world_rank = launch.world_rank.value_or(0);
    // The estimate takes all ranks to see two GPUs, but there are four.
    const simulated process = process_on(node_seeing({{0, 1}, {2, 3}, {0, 1}, {2, 3}}));
    early.refusal = message_of<affinity::usage_error>([&] { return context{world, {}, process}; });
    context gpu{affinity::from_launcher{}, {}, process};
    early.ordinal = process.current_ordinal();
    early.estimate = gpu.sharing_count();
    MPI_Init(nullptr, nullptr);
    early.was_right = gpu.exchange_to_verify(world);
    early.verified = gpu.sharing_count();
}

void require_at_exit(bool holds, const char* otherwise) {
    if (holds) return;
    std::fputs(otherwise, stderr);
    ::_exit(1);
}

/// Runs MPI around the tests. At exit, as for a static context, one is destroyed after MPI_Finalize.
class mpi_session {
public:
    mpi_session() { start_before_mpi(); }
    ~mpi_session() {
        const simulated process = process_on(all_see({0}));
        std::optional<context> gpu{std::in_place, world, affinity::options{}, process};
        auto numbers = gpu->acquire().make_buffer<int>(1);
        MPI_Finalize();
        const std::string late = message_of<affinity::usage_error>([&] { gpu->exchange_budget(); });
        require_at_exit(occurrences(late, "MPI_Finalize") == 1, "an exchange after MPI_Finalize was not refused\n");
        gpu.reset();
        numbers.reset();
        require_at_exit(process.live_objects() == 0, "a context that outlived MPI did not give everything back\n");
    }
} const session;

} // namespace

TEST_CASE("a rank can bind before MPI_Init, and verify afterwards") {
    CHECK_CONTAINS(early.refusal, "from_launcher");
    CHECK(early.ordinal == world_rank / 2);
    CHECK(early.estimate == 2);
    CHECK_FALSE(early.was_right);
    CHECK(early.verified == 1);
}

TEST_CASE("ranks that each see their own GPU as ordinal 0 do not share") {
    const context gpu{world, {}, process_on(node_seeing({{0}, {1}, {2}, {3}}))};
    CHECK(gpu.local_rank() == world_rank);
    CHECK(gpu.local_size() == 4);
    CHECK(gpu.ordinal() == 0);
    CHECK(gpu.sharing_count() == 1);
    CHECK(gpu.budget() == 14848 * mib);
}

TEST_CASE("ranks that see the same GPU share it, and can all fill their equal budgets at once") {
    const simulated process = process_on(all_see({0}));
    context gpu{world, {.headroom = 0}, process};
    CHECK(gpu.sharing_count() == 4);
    CHECK(process.contexts_on(0) == 4);
    CHECK(gpu.budget() == 4 * gib - 512 * mib);
    const auto all = gpu.acquire().make_buffer<char>(gpu.budget());
    CHECK_THROWS_AS(static_cast<void>(gpu.allocate(1)), affinity::out_of_memory);
    gpu.exchange_budget();
    CHECK(gpu.budget() == all.size());
    CHECK(process.free_memory() == 0);
    MPI_Barrier(MPI_COMM_WORLD);
}

TEST_CASE("one rank that fails makes all throw the same error") {
    const simulated process = process_on(all_see({0}));
    std::optional<scoped_variable> typo;
    if (world_rank == 3) typo.emplace("AFFINITY_CAP", "plenty");
    const std::string option = message_of<affinity::bad_option>([&] { return context{world, {}, process}; });
    CHECK_CONTAINS(option, "rank 3 on n1: AFFINITY_CAP=");
    check_same_everywhere(option);

    typo.reset();
    if (world_rank == 2) process.fail_call(1, "open");
    const std::string driver = message_of<affinity::backend_error>([&] { return context{world, {}, process}; });
    CHECK_CONTAINS(driver, "rank 2 on n1: simulated open failed");
    check_same_everywhere(driver);
}

TEST_CASE("uneven nodes are placed apart, with a leader and explicit groups, and one rank can ask for the report") {
    const simulated process = process_on(on_nodes(all_see({0, 1}), {1, 2, 1, 1}));
    std::optional<scoped_variable> report;
    if (world_rank == 2) report.emplace("AFFINITY_REPORT", "1");
    std::optional<context> gpu;
    const std::string printed = standard_error_of(
        [&] { gpu.emplace(world, affinity::options{.devices = world_rank == 0 ? 0 : 1, .gpu = "0:1:1"}, process); });
    const auto mine = static_cast<std::size_t>(world_rank);
    CHECK(gpu->local_rank() == std::array{0, 0, 1, 2}[mine]);
    CHECK(gpu->local_size() == std::array{3, 1, 3, 3}[mine]);
    CHECK(gpu->sharing_count() == std::array{0, 1, 2, 2}[mine]);
    CHECK(process.current_ordinal().value_or(-1) == std::array{-1, 0, 1, 1}[mine]);
    CHECK(occurrences(printed, "4 ranks on 2 nodes") == (world_rank == 2 ? 1 : 0));
}

TEST_CASE("only the given communicator is used, and its sharing count is marked as a lower bound") {
    MPI_Comm pair = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2 == 1 ? 0 : MPI_UNDEFINED, 0, &pair);
    const simulated process = process_on(all_see({0}));
    if (pair == MPI_COMM_NULL) {
        CHECK_REFUSED((context{affinity::mpi_group{pair}, {}, process}), usage_error, "MPI_COMM_NULL");
    } else {
        // A receive that would match any message of the library's.
        MPI_Request receive = MPI_REQUEST_NULL;
        int word = 0;
        int matched = 0;
        MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, pair, &receive);
        const context gpu{affinity::mpi_group{pair}, {}, process};
        MPI_Test(&receive, &matched, MPI_STATUS_IGNORE);
        CHECK(matched == 0);
        CHECK(gpu.local_rank() == world_rank / 2);
        CHECK(gpu.sharing_count() == 2);
        CHECK_CONTAINS(gpu.report(), "lower bound");
        MPI_Cancel(&receive);
        MPI_Wait(&receive, MPI_STATUS_IGNORE);
        MPI_Comm_free(&pair);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}
