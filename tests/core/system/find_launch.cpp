#include "core/group/process.hpp"
#include "fake_processes.hpp"

#include <affinity/core/system/find_launch.hpp>

using namespace affinity::detail;
using namespace support;

namespace {

/// "rank/size", or the refusal, from a process that has only these variables.
std::string found_in_process(const std::string& words) {
    return process(words,
                   [] {
                       const environment variables = environment::of_process();
                       const launch found = find_launch(variables, resolved({}, variables));
                       return fmt::format("{}/{}", found.local_rank.value_or(-1), required_local_size(found));
                   })
        .result();
}

std::string agent_worker(int agent, int rank) {
    return torchrun(rank, 2) + fmt::format("GROUP_RANK={} GROUP_WORLD_SIZE=3 RANK={} WORLD_SIZE=6 MASTER_ADDR=n1 ",
                                           agent, 2 * agent + rank);
}

} // namespace

TEST_CASE("Flux is asked how many tasks this task's node has") {
    const scratch_folder bin;
    const auto stand_in = [&](const std::string& script) {
        bin.write("/flux", "#!/bin/sh\n" + script);
        std::filesystem::permissions(bin.path + "/flux", std::filesystem::perms::owner_all);
    };
    const std::string task =
        "FLUX_JOB_ID=f2Xq FLUX_JOB_NNODES=2 FLUX_JOB_SIZE=8 FLUX_TASK_RANK=6 FLUX_TASK_LOCAL_ID=1 PATH=" + bin.path;
    CHECK_HOLDS(found_in_process(task),
                "gave \"No such file or directory\". Put the flux command on PATH, set AFFINITY_LOCAL_SIZE");
    CHECK(found_in_process(task + " AFFINITY_LOCAL_SIZE=4") == "1/4");

    stand_in(R"(case "$*" in "job taskmap --nodeid=6 f2Xq") echo 1 ;; "job taskmap --ntasks=1 f2Xq") echo 3 ;; esac)");
    CHECK(found_in_process(task) == "1/3");
    CHECK_HOLDS(found_in_process(task + " FLUX_TASK_LOCAL_ID=3"), "--ntasks=1 f2Xq` gave \"3\"");
    stand_in("echo flux-job: no such job >&2; exit 1");
    CHECK_HOLDS(found_in_process(task), "flux-job: no such job");
    stand_in("exec /bin/sleep 60");
    CHECK_HOLDS(found_in_process(task + " AFFINITY_TIMEOUT=0.1"), "no answer in time");
}

TEST_CASE("only a program that is typed into the shell of srun --pty is alone") {
    const scratch_folder root;
    const auto typed = [&](terminal_state task, terminal_state own, const std::string& words) {
        add_process(root, 20, 10, "", task);
        add_process(root, 30, 20, "", own);
        root.write("/proc/self/stat", *read_small_file(root.path + "/proc/30/stat"));
        return typed_into_slurm_shell(variables_of(slurm_step(0, 4) + "SLURM_TASK_PID=20 " + words), root.path);
    };
    const std::string port = "SLURM_PTY_PORT=35571 ";
    CHECK(typed({20, 20, 7}, {30, 20, 7}, port));
    CHECK(typed({20, 20, 7}, {30, 30, 0}, port + "SLURM_STEP_ID=3"));   // under setsid
    CHECK(typed({20, 20, 7}, {30, 20, 7}, port + "SLURM_TASK_PID=99")); // in a container
    CHECK_FALSE(typed({20, 20, 7}, {20, 20, 7}, port));                 // srun --pty SCRIPT
    CHECK_FALSE(typed({20, 20, 0}, {30, 20, 0}, port));                 // an srun started from the shell
    CHECK_FALSE(typed({20, 20, 7}, {30, 20, 7}, port + "SLURM_PROCID=1"));
    CHECK_FALSE(typed({20, 20, 7}, {30, 20, 7}, ""));

    CHECK(found_in_process(slurm_step(0, 4) + port + "PMI_RANK=0 PMI_SIZE=4") == "0/1");
    CHECK(found_in_process(slurm_step(0, 4) + port + "SLURM_STEP_ID=1") == "0/4");
    CHECK(found_in_process(slurm_step(0, 4) + port + hydra(1, 2)) == "1/2");
    CHECK(found_in_process(slurm_step(0, 4) + port + torch_script(1, 2)) == "1/2");
}

TEST_CASE("the count of affinity exec is used only if exec ran inside the launch") {
    const scratch_folder root;
    const std::string from_exec = "AFFINITY_LOCAL_RANK=0 AFFINITY_SHARING_COUNT=2 ";
    const auto sharers = [&](const std::string& in_launcher, int rank) {
        add_process(root, 10, 1, in_launcher);
        const std::string words = from_exec + hydra(rank, 4);
        return sharers_counted_by_exec(launch_of(words), variables_of(words), 10, root.path);
    };
    CHECK(sharers("HOME=/", 0) == 2);
    CHECK(sharers("HOME=/", 1) == 0);
    CHECK(sharers(from_exec, 0) == 0);
}

TEST_CASE("the workers of a job's torchrun agents on one machine are one node") {
    const scratch_folder root;
    add_process(root, 10, 1, "");
    add_process(root, 11, 10, agent_worker(0, 0));
    add_process(root, 12, 11, agent_worker(0, 0) + "CUDA_VISIBLE_DEVICES=0"); // under a wrapper
    add_process(root, 20, 1, "");
    add_process(root, 21, 20, agent_worker(2, 1));
    const auto joined = [&](const std::string& words) {
        const environment own = variables_of(words);
        return joined_with(launch_of(words), visible_agents(own, root.path), own);
    };
    const auto numbers = [&](const std::string& words) {
        const launch found = joined(words);
        return fmt::format("{}/{}", *found.local_rank, *found.local_size);
    };
    SUBCASE("with one key") {
        CHECK(numbers(agent_worker(0, 0)) == "0/4");
        CHECK(numbers(agent_worker(2, 1)) == "3/4");
        CHECK(job_key(joined(agent_worker(0, 0)), {}, {}) == job_key(joined(agent_worker(2, 1)), {}, {}));
        CHECK_FALSE(joined(agent_worker(0, 0)).partial);
    }
    SUBCASE("unless the agents were given different GPUs") {
        add_process(root, 20, 1, "CUDA_VISIBLE_DEVICES=2,3");
        CHECK(numbers(agent_worker(2, 1)) == "1/2");
    }
    SUBCASE("and never with another job's") {
        add_process(root, 21, 20, agent_worker(2, 1) + "MASTER_PORT=29501");
        CHECK(numbers(agent_worker(0, 1)) == "1/2");
    }
    SUBCASE("and agents that must be here but are hidden make the group partial") {
        CHECK(joined(agent_worker(0, 0) + "MASTER_ADDR=127.0.0.1").partial);
    }
}
