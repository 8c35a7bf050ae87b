// Which device each rank gets, and what a start that fails does.

#include "fixtures.hpp"
#include "support/assertions.hpp"

using namespace support;
using affinity::callback_group;

namespace {

/// Starts a job, and gives each rank's error, which must be an `Error`.
template <class Error>
std::vector<std::string> start_errors(const affinity::snapshot& job,
                                      const std::function<void(int, affinity::options&, const simulated&)>& prepare) {
    const affinity::simulated_machine machine{job};
    std::vector<std::string> errors(job.ranks.size());
    run_ranks(static_cast<int>(errors.size()), [&](int rank, const callback_group& ranks) {
        const simulated process = machine.process(rank);
        affinity::options wishes;
        prepare(rank, wishes, process);
        errors[static_cast<std::size_t>(rank)] = message_of<Error>([&] { return context{ranks, wishes, process}; });
    });
    CHECK(errors == std::vector(errors.size(), errors.front()));
    return errors;
}

std::vector<int> ordinals_of_threads(const context& gpu, int threads) {
    std::vector<int> ordinals;
    for (int thread = 0; thread < threads; ++thread) ordinals.push_back(gpu.ordinal(gpu.device_of_thread(thread)));
    return ordinals;
}

} // namespace

TEST_CASE("a lone process gets its first GPU, is left on it, and pays for no stream or memory") {
    const simulated process = lone_process(2);
    const context gpu{affinity::options{.launcher = "none"}, process};
    CHECK(gpu.local_rank() == 0);
    CHECK(gpu.local_size() == 1);
    CHECK(gpu.device_count() == 1);
    CHECK(gpu.ordinal() == 0);
    CHECK(gpu.sharing_count() == 1);
    CHECK_FALSE(gpu.sharing_is_estimate());
    CHECK(gpu.budget() == 16 * gib - 512 * mib - gib);
    CHECK(gpu.available() == gpu.budget());
    CHECK(process.current_ordinal() == 0);
    CHECK_FALSE(process.has_context(1));
    on_new_thread([&] {
        gpu.bind();
        CHECK(process.current_ordinal() == 0);
    });
    CHECK(process.live_objects() == 0);
}

TEST_CASE("a variable overrides the program's option, and an empty one does not") {
    const simulated process = lone_process(2);
    const scoped_variable cap{"AFFINITY_CAP", " 1.5 GiB "};
    const scoped_variable choice{"AFFINITY_GPU", ""};
    const context gpu = small_context(process, {.gpu = "1"});
    CHECK(gpu.budget() == 1536 * mib);
    CHECK(gpu.ordinal() == 1);
}

TEST_CASE("a bad variable is named, and no context is made") {
    const simulated process = lone_process();
    const scoped_variable headroom{"AFFINITY_HEADROOM", "lots"};
    CHECK_REFUSED(small_context(process), bad_option, "AFFINITY_HEADROOM=");
    CHECK_FALSE(process.has_context(0));
}

TEST_CASE("a typo on one rank is the same error on all") {
    const auto errors = start_errors<affinity::bad_option>(on_nodes(node_seeing({{0}, {0}, {0}}), {1, 1, 2}),
                                                           [](int rank, affinity::options& wishes, const simulated&) {
                                                               if (rank == 2) wishes.cap = "2 gigs";
                                                           });
    CHECK_CONTAINS(errors[0], "rank 2 on n2: option cap=");
}

TEST_CASE("node options that differ are refused on every node, while two nodes may differ") {
    const affinity::snapshot job = on_nodes(node_seeing({{0}, {0}, {0}}), {1, 2, 2});
    const auto headroom_on = [](int odd) {
        return [odd](int rank, affinity::options& wishes, const simulated&) {
            if (rank == odd) wishes.headroom = "2GiB";
        };
    };
    CHECK_CONTAINS(start_errors<affinity::bad_option>(job, headroom_on(2))[0], "rank 2 on n2: option headroom");
    CHECK(start_errors<affinity::bad_option>(job, headroom_on(0))[0] == "nothing was thrown");
}

TEST_CASE("options that leave no budget are refused") {
    CHECK_REFUSED(small_context(lone_process(), {.headroom = "100%"}), bad_option, "budget of under 2 MiB");
}

TEST_CASE("a rank with no driver or no GPU fails the whole job, and is named") {
    affinity::snapshot job = on_nodes(node_seeing({{0}, {}}), {1, 2});
    const auto nothing = [](int, affinity::options&, const simulated&) {};
    CHECK_CONTAINS(start_errors<affinity::no_device>(job, nothing)[0], "rank 1 on n2: the rank wants 1 GPU");
    job.ranks[1].fault = "no driver is loaded";
    CHECK_CONTAINS(start_errors<affinity::no_device>(job, nothing)[0], "rank 1 on n2: no driver is loaded");
}

TEST_CASE("a leader needs no GPU and no driver, even where a variable asks for devices") {
    affinity::snapshot job = node_seeing({{}, {0, 1}});
    job.ranks[0].fault = "no driver is loaded";
    const affinity::simulated_machine machine{job};
    const scoped_variable devices{"AFFINITY_DEVICES", "2"};
    run_ranks(2, [&](int rank, const callback_group& ranks) {
        const simulated process = machine.process(rank);
        context gpu{ranks, {.devices = rank}, process};
        gpu.exchange_budget();
        CHECK(gpu.local_size() == 2);
        CHECK(gpu.device_count() == 2 * rank);
        if (rank == 1) return;
        CHECK_FALSE(gpu.has_device());
        CHECK(gpu.sharing_count() == 0);
        CHECK(gpu.budget() + gpu.available() + gpu.largest_block() == 0);
        CHECK_REFUSED(gpu.acquire(), usage_error, "has_device()");
        CHECK_REFUSED(gpu.ordinal(), usage_error, "has_device()");
        CHECK_REFUSED(gpu.device_of_thread(0), usage_error, "has_device()");
        gpu.synchronize();
        gpu.trim();
        gpu.close();
        CHECK(process.calls() == 0);
    });
}

TEST_CASE("a rank with several devices deals its threads over them, and has a budget on each") {
    const simulated process = lone_process(3);
    const context gpu = small_context(process, {.devices = 2});
    CHECK(ordinals_of_threads(gpu, 5) == std::vector{0, 1, 0, 1, 0});
    void* const block = gpu.allocate(mib, 1);
    CHECK(process.home_of(block).ordinal == 1);
    CHECK(gpu.available(0) == gib);
    CHECK(gpu.available(1) == gib - mib);
    gpu.deallocate(block);
    CHECK(gpu.available(1) == gib);
    CHECK(process.current_ordinal() == 0);
    CHECK_FALSE(process.has_context(2));
    CHECK_REFUSED(gpu.acquire(2), usage_error, "is not an ordinal");
    CHECK_REFUSED(gpu.budget(-1), usage_error, "no device with index -1");
    CHECK_REFUSED(gpu.device_of_thread(-1), usage_error, "negative");
}

TEST_CASE("explicit groups run across the job's followers, whatever their nodes") {
    const affinity::simulated_machine machine{
        on_nodes(node_seeing({{}, {0, 1, 2}, {0, 1, 2}, {0, 1, 2}}), {1, 1, 2, 2})};
    const std::vector<std::vector<int>> expected{{}, {2, 2, 1, 2}, {0, 0, 0, 0}, {2, 2, 1, 2}};
    run_ranks(4, [&](int rank, const callback_group& ranks) {
        const simulated process = machine.process(rank);
        const context gpu{ranks, {.devices = rank == 0 ? 0 : 1, .gpu = "2,2,1:0", .threads = 4}, process};
        if (rank == 0) return;
        const std::vector<int>& mine = expected[static_cast<std::size_t>(rank)];
        CHECK(ordinals_of_threads(gpu, 4) == mine);
        CHECK(process.current_ordinal() == mine[0]);
        CHECK(process.has_context(0) == (rank == 2));
        CHECK(gpu.sharing_count() == 1);
    });
}

TEST_CASE("spread takes the node's spare devices, but no more than there are threads") {
    const affinity::simulated_machine machine{node_seeing({{0, 1, 2, 3}, {0, 1, 2, 3}})};
    for (const int threads : {4, 1})
        run_ranks(2, [&](int rank, const callback_group& ranks) {
            const context gpu{ranks, {.spread = true, .threads = threads}, machine.process(rank)};
            CHECK(ordinals_of_threads(gpu, 2) ==
                  (threads == 4 ? std::vector{2 * rank, 2 * rank + 1} : std::vector{rank, rank}));
            CHECK(gpu.sharing_count() == 1);
        });
}

TEST_CASE("adopt_device keeps the program's device, and the other ranks are placed around it") {
    const affinity::simulated_machine machine{node_seeing({{0, 1}, {0, 1}})};
    run_ranks(2, [&](int rank, const callback_group& ranks) {
        const simulated process = machine.process(rank);
        if (rank == 0) process.open(1);
        const context gpu{ranks, {.adopt_device = rank == 0}, process};
        CHECK(gpu.ordinal() == 1 - rank);
        CHECK_FALSE(process.has_context(rank));
    });
    CHECK_REFUSED(small_context(lone_process(), {.adopt_device = true}), bad_option, "no current GPU");
}

TEST_CASE("a start that fails leaves the thread on the device that it had") {
    for (const char* failing : {"free_memory", "allocate"}) {
        CAPTURE(failing);
        const simulated process = lone_process(2);
        process.open(1);
        process.fail_call(1, failing);
        CHECK_REFUSED(small_context(process, {.reserve = true}), backend_error, failing);
        CHECK(process.current_ordinal() == 1);
        CHECK(process.live_objects() == 0);
    }
}

TEST_CASE("a 2 x 4 job in exclusive mode ends with one context on each device, helper threads included") {
    const affinity::snapshot job =
        exclusive(on_nodes(node_seeing(std::vector(8, std::vector{0, 1, 2, 3})), {1, 1, 1, 1, 2, 2, 2, 2}));
    for (const bool hip_rule : {false, true}) {
        const affinity::simulated_machine machine{job, {.threads_start_on_device_0 = hip_rule}};
        run_ranks(8, [&](int rank, const callback_group& ranks) {
            const simulated process = machine.process(rank);
            context gpu{ranks, {.check = rank % 2 == 0}, process};
            CHECK(gpu.ordinal() == rank % 4);
            lane kept;
            affinity::buffer<int, simulated> handed;
            void* block = nullptr;
            // Each is the first thing that a thread with no device does.
            const std::vector<std::function<void()>> helpers{[&] { static_cast<void>(gpu.acquire().blas()); },
                                                             [&] { kept = gpu.make_lane(); },
                                                             [&] { handed = kept.make_buffer<int>(100); },
                                                             [&] { simulated::launch(kept.stream(), [] {}); },
                                                             [&] { kept.synchronize(); },
                                                             [&] { handed.reset(); },
                                                             [&] { kept = {}; },
                                                             [&] { block = gpu.allocate(mib); },
                                                             [&] { gpu.deallocate(block); },
                                                             [&] { gpu.charge(mib); },
                                                             [&] { static_cast<void>(gpu.largest_block()); },
                                                             [&] { gpu.synchronize(); },
                                                             [&] { gpu.trim(); },
                                                             [&] { gpu.exchange_budget(); },
                                                             [&] { gpu.close(); }};
            for (const auto& helper : helpers) CHECK_NOTHROW(on_new_thread(helper));
            barrier(ranks);
            for (int ordinal = 0; ordinal < 4; ++ordinal) {
                CHECK(process.contexts_on(ordinal) == 1);
                CHECK(process.has_context(ordinal) == (ordinal == rank % 4));
            }
            barrier(ranks);
        });
    }
}

TEST_CASE("more ranks than exclusive devices is refused before any context is made") {
    const auto errors = start_errors<affinity::no_device>(
        exclusive(node_seeing({{0}, {0}})),
        [](int, affinity::options&, const simulated& process) { process.fail_call(1, "open"); });
    CHECK_CONTAINS(errors[0], "Exclusive Process");
}
