#include "fake_processes.hpp"

#include <affinity/core/system/job_key.hpp>

using namespace affinity::detail;
using namespace support;

namespace {

std::string key_of(const std::string& words) {
    const environment variables = variables_of(words);
    return job_key(launch_of(words), variables, resolved({}, variables));
}

} // namespace

TEST_CASE("the ranks of one launch have one key, and other launches and restarts another") {
    CHECK(key_of(open_mpi(0, 2)) == key_of(open_mpi(1, 2)));
    CHECK(key_of(hydra(0, 2)) == key_of(hydra(1, 2)));
    CHECK(key_of(open_mpi(0, 2, "1")) != key_of(open_mpi(0, 2, "2")));
    CHECK(key_of(slurm_step(0, 2)) != key_of(slurm_step(0, 2) + "SLURM_STEP_ID=1"));
    CHECK(key_of(slurm_step(0, 2)) != key_of(slurm_step(0, 2) + "SLURM_RESTART_COUNT=1"));
    CHECK(key_of(torchrun(0, 2)) != key_of(torchrun(0, 2) + "TORCHELASTIC_RESTART_COUNT=1"));
    CHECK(key_of(hydra(0, 2) + "AFFINITY_MEETING_NAME=a") == key_of(open_mpi(1, 2) + "AFFINITY_MEETING_NAME=a"));
}

TEST_CASE("any meeting name becomes a plain file name") {
    const std::string name = job_file_name("name ../../" + std::string(5000, 'x'));
    CHECK(name.size() == 16);
    CHECK(name.find_first_not_of("0123456789abcdef") == std::string::npos);
}

TEST_CASE("torchrun's job id is not trusted alone, since two launches may have the same") {
    CHECK(key_of(torchrun(0, 2)).starts_with("process "));
    CHECK(key_of(open_mpi(0, 2)).starts_with("openmpi "));
}

TEST_CASE("a launcher with no job id is known by its process") {
    const scratch_folder root;
    const std::vector<std::string> entries = rank_entries(launch_of(hydra(0, 4)), variables_of(hydra(0, 4)));
    add_process(root, 10, 1, "HOME=/ ");
    SUBCASE("through wrapper scripts") {
        add_process(root, 20, 10, hydra(0, 4));
        add_process(root, 30, 20, hydra(0, 4));
        CHECK(launcher_process(entries, 30, root.path) == process_id{10, 1000});
    }
    SUBCASE("even where it was itself started as a rank 0") {
        add_process(root, 20, 10, hydra(0, 1));
        CHECK(launcher_process(entries, 20, root.path) == process_id{20, 2000});
    }
    SUBCASE("but not from inside a container") {
        add_process(root, 1, 0, hydra(0, 4));
        CHECK(launcher_process(entries, 1, root.path) == std::nullopt);
        CHECK(launcher_process(entries, 0, root.path) == std::nullopt);
    }
}

TEST_CASE("where nothing tells jobs apart, the variable to set is named") {
    const affinity::options in_code{.local_rank = 0, .local_size = 2};
    std::string message;
    try {
        message = job_key(detect_launch({}, in_code), {}, in_code);
    } catch (const affinity::bad_option& failure) {
        message = failure.what();
    }
    CHECK_HOLDS(message, "Set AFFINITY_MEETING_NAME");
}
