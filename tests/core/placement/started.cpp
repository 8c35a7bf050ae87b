// Placement as a program meets it: through start-up, on the simulator.

#include "../../support/machines.hpp"
#include "../system/scratch_folder.hpp"
#include "layouts.hpp"

namespace layouts {
namespace {

using support::context;

/// Sets variables, given as NAME=value with spaces between, until its scope ends.
class scoped_variables {
public:
    explicit scoped_variables(const std::string& words) {
        for (const std::string_view word : split(trimmed(words), ' ')) {
            const std::string& name = names_.emplace_back(word.substr(0, word.find('=')));
            ::setenv(name.c_str(), std::string{word.substr(name.size() + 1)}.c_str(), 1);
        }
    }
    scoped_variables(const scoped_variables&) = delete;
    scoped_variables& operator=(const scoped_variables&) = delete;
    ~scoped_variables() {
        for (const std::string& name : names_) ::unsetenv(name.c_str());
    }

private:
    std::vector<std::string> names_;
};

std::string slurm_task_2_of_4(const std::string& more) {
    return "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_NODEID=0 SLURM_PROCID=2 SLURM_LOCALID=2 SLURM_NTASKS=4 "
           "SLURM_STEP_NUM_TASKS=4 SLURM_STEP_TASKS_PER_NODE=4 " +
           more;
}

simulated process_of(const snapshot& job) { return simulated_machine{job, {.shared_by_launch = false}}.process(0); }

std::string findings_text(const context& gpu) {
    std::string text;
    for (const finding& found : gpu.findings()) text += to_string(found) + '\n';
    return text;
}

TEST_CASE("from_launcher counts sharers by what Slurm says of GPUs per task and tasks per GPU") {
    for (const auto& [variable, count] : {std::pair{"SLURM_GPUS_PER_TASK=1", 1}, {"SLURM_NTASKS_PER_GPU=2", 2}}) {
        const scoped_variables launch{slurm_task_2_of_4(std::string{"CUDA_VISIBLE_DEVICES=0 "} + variable)};
        const context gpu{from_launcher{}, {}, process_of(node({{0}}))};
        CHECK(gpu.sharing_count() == count);
        CHECK(gpu.budget() > 74 * gib / static_cast<std::size_t>(count));
        CHECK_FALSE(contains(findings_text(gpu), "sharing_unknown"));
    }
}

TEST_CASE("where from_launcher cannot know, a finding says what its guess may cost") {
    const scoped_variables launch{slurm_task_2_of_4("CUDA_VISIBLE_DEVICES=0")};
    const context gpu{from_launcher{}, {}, process_of(node({{0}}))};
    CHECK(gpu.sharing_count() == 4);
    CHECK(contains(findings_text(gpu), "that costs it about 58.2 GiB"));
    CHECK(contains(findings_text(context{from_launcher{}, {.quota = "50%"}, process_of(node({{0}}))}),
                   "sharing_unknown"));
}

TEST_CASE("from_launcher with several local ranks ignores who holds memory") {
    snapshot job = node({{0, 1, 2, 3}});
    job.ranks[0].devices[2].free_bytes = 10 * gib;
    const scoped_variables launch{slurm_task_2_of_4("")};
    CHECK(context{from_launcher{}, {}, process_of(job)}.ordinal() == 2);
}

TEST_CASE("a second job takes the exclusive GPU that is free, and a third is told why it cannot start") {
    const simulated_machine machine{with_devices(node({{0, 1}, {0, 1}, {0, 1}}),
                                                 [](device_info& device) { device.mode = compute_mode::exclusive; })};
    const context first{single_process{}, {}, machine.process(0)};
    const context second{single_process{}, {}, machine.process(1)};
    CHECK(numbers{first.ordinal(), second.ordinal()} == numbers{0, 1});
    CHECK(contains(support::message_of<backend_error>([&] {
                       return context{single_process{}, {}, machine.process(2)};
                   }),
                   "another process may have taken it"));
}

TEST_CASE("a process that has filled a GPU itself stays on it, and another goes elsewhere") {
    const simulated_machine machine{node({{0, 1}, {0, 1}})};
    const simulated process = machine.process(0);
    context first{single_process{}, {}, process};
    first.bind();
    void* most = process.allocate(70 * gib);
    const context same_process{single_process{}, {}, process};
    CHECK(same_process.ordinal() == 0);
    CHECK(findings_text(same_process).empty());
    CHECK(context{single_process{}, {}, machine.process(1)}.ordinal() == 1);
    process.deallocate(most);
}

TEST_CASE("a start keeps to Torque's file, in PCI order, unless a mask is set") {
    const support::scratch_folder folder;
    folder.write("/gpus", "n0-gpu2\nn1-gpu1\n");
    const scoped_variables torque{"PBS_GPUFILE=" + folder.path + "/gpus"};
    const snapshot job = node({{3, 2, 1, 0}});
    CHECK(context{single_process{}, {}, process_of(job)}.ordinal() == 2);
    const scoped_variables mask{"CUDA_VISIBLE_DEVICES=0,1,2,3"};
    CHECK(context{single_process{}, {}, process_of(job)}.ordinal() == 0);
}

TEST_CASE("a start notices Slurm's shards") {
    const scoped_variables shard{"SLURM_SHARDS_ON_NODE=1"};
    CHECK(contains(findings_text(context{single_process{}, {}, process_of(node({{0}}))}), "gpu_sharded"));
}

TEST_CASE("ranks under MPS limits each get their limit") {
    const scoped_variables limit{"CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0=20G"};
    const simulated_machine machine{with_devices(node(table(4, {0})), [](device_info& device) {
        device.mps = true;
        device.limit_bytes = 20 * gib;
    })};
    std::array<std::size_t, 4> budgets{};
    support::run_ranks(4, [&](int rank, const callback_group& group) {
        budgets.at(static_cast<std::size_t>(rank)) = context{group, {}, machine.process(rank)}.budget();
    });
    for (const std::size_t bytes : budgets) CHECK(bytes == 19 * gib - 512 * mib);
}

} // namespace
} // namespace layouts
