#include "launches.hpp"
#include "scratch_folder.hpp"

#include <affinity/core/system/gpu_visibility.hpp>
#include <affinity/core/system/scheduler_grant.hpp>

using namespace affinity::detail;
using namespace support;

namespace {

/// Each local rank's set of GPUs, and '?' after a guess.
std::string sets_under(const std::string& words, std::size_t visible = 1) {
    const gpu_visibility seen = launcher_visibility(variables_of(words), launch_of(words), visible);
    return joined(seen.set_of_rank) + (seen.known ? "" : "?");
}

/// The granted ordinals on host n1, whose runtime lists four GPUs in the reverse of PCI order.
std::string granted_under(const environment& variables) {
    std::vector<affinity::device_info> listed;
    for (int ordinal = 0; ordinal < 4; ++ordinal)
        listed.push_back({.ordinal = ordinal,
                          .uuid = fmt::format("GPU-c4a646d{}-aa14-1dd1", ordinal),
                          .pci = fmt::format("0000:{}:00.0", 13 - ordinal)});
    const auto grant = read_scheduler_grant(variables, "n1.cluster");
    return grant ? joined(granted_ordinals(*grant, listed)) : "none";
}

} // namespace

TEST_CASE("Slurm's binding says which tasks see the same GPUs") {
    // As Slurm 22.05 sets it, and as later versions spell it.
    const std::string step = slurm_step(2, 4) + "CUDA_VISIBLE_DEVICES=0 SLURM_GPUS_ON_NODE=4 SLURMD_TRES_BIND=";
    CHECK(sets_under(step + "gpu:per_task:1") == "0,1,2,3");
    CHECK(sets_under(step + "gres/nic:closest+gres/gpu:verbose,per_task:1") == "0,1,2,3");
    CHECK(sets_under(step + "gpu:per_task:2 SLURM_GPUS_ON_NODE=8", 2) == "0,1,2,3");
    CHECK(sets_under(step + "gpu:single:2 SLURM_GPUS_ON_NODE=2") == "0,0,1,1");
    CHECK(sets_under(step + "gpu:single:1 SLURM_GPUS_ON_NODE=2") == "0,0,1,1");
    CHECK(sets_under(step + "gpu:map_gpu:3*2,1") == "3,3,1,3");
    CHECK(sets_under(step + "gres/gpu:mask:0x3,0xC", 2) == "0,2,0,2");
    CHECK(sets_under(step + "gpu:closest", 4) == "0,0,0,0");
    CHECK(sets_under(step + "gpu:per_task:1 SLURM_GPUS_ON_NODE=1") == "0,0,0,0");
}

TEST_CASE("where tasks do not fill their GPUs evenly, each counts as many sharers as its GPU could have") {
    const std::string binding = "CUDA_VISIBLE_DEVICES=0 SLURM_GPUS_ON_NODE=2 SLURMD_TRES_BIND=gpu:single:";
    CHECK(sets_under(slurm_step(0, 3) + binding + "2") == "0,0,1?");
    CHECK(sets_under(slurm_step(2, 3) + binding + "2") == "0,1,1?");
    CHECK(sets_under(slurm_step(4, 5) + binding + "1") == "0,0,1,1,1?");
    CHECK(sets_under(slurm_step(1, 2) + binding + "3") == "0,0?");
}

TEST_CASE("what the job was asked for stands in where Slurm exports no binding") {
    const std::string step = slurm_step(2, 4) + "CUDA_VISIBLE_DEVICES=0 ";
    for (const char* request : {"SLURM_GPUS_PER_TASK=1", "SLURM_GPUS_PER_TASK=a100:1", "SLURM_GPU_BIND=single:1",
                                "SLURM_TRES_PER_TASK=cpu=4,gres/gpu=1", "SLURM_TRES_PER_TASK=gres:gpu:a100:1"})
        CHECK(sets_under(step + request) == "0,1,2,3");
    CHECK(sets_under(step + "SLURM_NTASKS_PER_GPU=2") == "0,0,1,1");
}

TEST_CASE("a binding that does not explain what the task sees is a guess that all see the same") {
    const std::string step =
        slurm_step(2, 4) + "CUDA_VISIBLE_DEVICES=0 SLURM_GPUS_ON_NODE=3 SLURM_GPUS_PER_TASK=1 SLURMD_TRES_BIND=gpu:";
    for (const char* binding :
         {"none", "closest", "per_task:1", "per_task:2", "per_task:0", "single:x", "map_gpu:", "map_gpu:0*0",
          "map_gpu:64", "map_gpu:0,1,2,3", "single:2147483647", "mask_gpu:1,3", "mask_gpu:0"})
        CHECK_MESSAGE(sets_under(step + binding) == "0,0,0,0?", binding);
    CHECK(sets_under(slurm_step(0, 1) + "SLURM_GPUS_PER_TASK=1 CUDA_VISIBLE_DEVICES=0" + open_mpi(1, 2)) == "0,0?");
}

TEST_CASE("other launchers' ranks see the same GPUs, unless a mask may be each rank's own") {
    CHECK(sets_under(open_mpi(1, 2), 2) == "0,0");
    CHECK(sets_under(open_mpi(1, 2) + "CUDA_VISIBLE_DEVICES=1") == "0,0?");
    CHECK(sets_under(torchrun(1, 2) + "CUDA_VISIBLE_DEVICES=0,1", 2) == "0,0");
    CHECK(sets_under(torchrun(1, 2) + "LOCAL_RANK=0 CUDA_VISIBLE_DEVICES=1") == "0,1");
}

TEST_CASE("Torque's and OAR's files name this host's GPUs in PCI order") {
    const scratch_folder folder;
    const auto from_file = [&](const std::string& variable, std::string_view text) {
        folder.write("/gpus", text);
        return granted_under({{variable + '=' + folder.path + "/gpus"}});
    };
    CHECK(from_file("PBS_GPUFILE", "n1-gpu1\n") == "2");
    CHECK(from_file("PBS_GPUFILE", "\xEF\xBB\xBFN1.cluster-gpu0\r\nn10-gpu1\r\nn1-gpu-gpu2\r\n n1-gpu3 \r\n") == "0,3");
    CHECK(from_file("PBS_GPUFILE", "n2-gpu1\n") == "none");
    CHECK(from_file("PBS_GPUFILE", "n1-gpu4\n").empty());
    CHECK(from_file("OAR_RESOURCE_PROPERTIES_FILE",
                    " core = '1' , gpudevice = '3' , host = 'n1' \n core = '2' , gpudevice = '3' , host = 'n1' \n host "
                    "= 'n2' , gpudevice = '0' \n") == "0");
    CHECK(granted_under(variables_of("PBS_GPUFILE=" + folder.path + "/missing")) == "none");
}

TEST_CASE("HTCondor, Grid Engine and Slurm name their GPUs in a variable, which a mask overrides") {
    CHECK(granted_under({{"_CONDOR_AssignedGPUs=CUDA0, CUDA1"}}) == "2,3");
    CHECK(granted_under({{"_CONDOR_AssignedGPUs=GPU-c4a646d1"}}) == "1");
    CHECK(granted_under({{"_CONDOR_AssignedGPUs=GPU-ffffffff"}}).empty());
    CHECK(granted_under({{"SGE_HGR_gpu=gpu0 gpu3"}}) == "0,3");
    CHECK(granted_under({{"SGE_GPU=1,2"}}) == "1,2");
    CHECK(granted_under({{"SGE_HGR_gpu=1.000000"}}) == "none"); // a count
    CHECK(granted_under({{"SGE_HGR_gpu=0", "CUDA_VISIBLE_DEVICES=1"}}) == "none");
    const std::string step = "SLURMD_NODENAME=n1 SLURM_GPUS_ON_NODE=2 SLURM_JOB_GPUS=0,1,2 ";
    CHECK(granted_under(variables_of(step + "SLURM_STEP_GPUS=1,2")) == "1,2");
    CHECK(granted_under(variables_of(step + "SLURM_STEP_GPUS=1")) == "1,2,3");
    CHECK(granted_under(variables_of(step + "SLURM_NODEID=1")) == "none");
    CHECK(granted_under(variables_of(step + "SLURMD_NODENAME=n2")) == "none");
    CHECK(slurm_shards(variables_of("SLURM_SHARDS_ON_NODE=3")) == 3);
    CHECK(slurm_shards({}) == 0);
}
