// What a context prints and saves.

#include "fixtures.hpp"
#include "support/assertions.hpp"

using namespace support;
using affinity::callback_group;

namespace {

/// Starts a job that may fail, and gives what it printed.
std::string printed_by(const affinity::snapshot& job,
                       const std::function<void(int, affinity::options&, const simulated&)>& prepare = {}) {
    const affinity::simulated_machine machine{job};
    return standard_error_of([&] {
        run_ranks(static_cast<int>(job.ranks.size()), [&](int rank, const callback_group& ranks) {
            const simulated process = machine.process(rank);
            affinity::options wishes;
            if (prepare) prepare(rank, wishes, process);
            const std::string error = message_of<affinity::error>([&] { return context{ranks, wishes, process}; });
            if (rank == 0) std::fputs(error.c_str(), stderr);
        });
    });
}

affinity::snapshot two_nodes() { return on_nodes(node_seeing({{0}, {0}, {0}}), {1, 1, 2}); }

} // namespace

TEST_CASE("report() is local, and shows the rank's own node") {
    const affinity::simulated_machine machine{two_nodes()};
    run_ranks(3, [&](int rank, const callback_group& ranks) {
        const context gpu{ranks, {}, machine.process(rank)};
        if (rank != 1) return;
        const std::string text = gpu.report();
        CHECK_CONTAINS(text, "2 ranks on 1 node, using 1 of 1 GPU (simulated)");
        CHECK_CONTAINS(text, "verdict: good");
        CHECK(occurrences(text, "0000:01:00.0") == 2);
        CHECK(occurrences(text, "6.56 GiB") == 2);
        CHECK(occurrences(text, "n2") == 0);
        CHECK(gpu.findings().at(0).code == "shared_device");
    });
}

TEST_CASE("a start prints nothing unless it is asked to") { CHECK(printed_by(two_nodes()) == "nothing was thrown"); }

TEST_CASE("AFFINITY_REPORT prints the whole job once, and AFFINITY_SNAPSHOT saves it") {
    const scratch_file file;
    const scoped_variable report{"AFFINITY_REPORT", "1"};
    const scoped_variable snapshot{"AFFINITY_SNAPSHOT", file.path};
    CHECK(occurrences(printed_by(two_nodes()), "3 ranks on 2 nodes") == 1);
    CHECK(occurrences(file.text(), "\"hostname\"") == 3);
    CHECK(occurrences(file.text(), fmt::format("\"free_bytes\": {}", 15 * gib)) == 2);
}

TEST_CASE("a report and a snapshot that only one rank asks for cover the job") {
    const scratch_file file;
    const std::string printed = printed_by(two_nodes(), [&](int rank, affinity::options& wishes, const simulated&) {
        wishes.report = rank == 1;
        if (rank == 2) wishes.snapshot = file.path;
    });
    CHECK(occurrences(printed, "3 ranks on 2 nodes") == 1);
    CHECK(occurrences(file.text(), "\"hostname\"") == 3);
}

TEST_CASE("a job that cannot start still prints its report and saves its snapshot") {
    const scratch_file file;
    const scoped_variable report{"AFFINITY_REPORT", "1"};
    const scoped_variable snapshot{"AFFINITY_SNAPSHOT", file.path};
    SUBCASE("there is no valid plan") {
        const std::string printed = printed_by(exclusive(two_nodes()));
        CHECK_CONTAINS(printed, "verdict: no valid plan");
        CHECK_CONTAINS(printed, "rank 1 on n1: ");
    }
    SUBCASE("a device cannot be opened") {
        const std::string printed = printed_by(two_nodes(), [](int rank, affinity::options&, const simulated& process) {
            if (rank == 2) process.fail_call(1, "open");
        });
        CHECK_CONTAINS(printed, "3 ranks on 2 nodes");
        CHECK_CONTAINS(printed, "rank 2 on n2: simulated open failed");
    }
    CHECK(occurrences(file.text(), "\"hostname\"") == 3);
}

TEST_CASE("a snapshot that cannot be written fails the start") {
    const scoped_variable snapshot{"AFFINITY_SNAPSHOT", "no-such-folder/job.json"};
    CHECK_CONTAINS(printed_by(two_nodes()), "rank 0 on n1: cannot write");
}

TEST_CASE("an unknown variable gets one warning, with the nearest real name") {
    const scoped_variable typo{"AFFINITY_HEADROM", "1GiB"};
    const std::string printed = printed_by(two_nodes());
    CHECK(occurrences(printed, "Did you mean AFFINITY_HEADROOM?") == 1);
    CHECK_CONTAINS(printed, "nothing was thrown");
}

TEST_CASE("what a context gives can be formatted") {
    const context gpu = small_context(lone_process(), {.integrated = true});
    const auto block = gpu.acquire().make_buffer<char>(mib);
    CHECK(fmt::format("{}", gpu.device()) == "GPU 0 (0000:01:00.0 GPU-00000001, 16.0 GiB)");
    CHECK_CONTAINS(fmt::format("{}", gpu.statistics()), "1.00 MiB live and 0 B charged of a budget of 1.00 GiB");
    CHECK_CONTAINS(fmt::format("{}", gpu.findings().at(0)), "note integrated_memory (rank 0): ");
    CHECK(fmt::format("{:>6}", affinity::memory_size{"10%"}) == "   10%");
}
