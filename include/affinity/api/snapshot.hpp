#pragma once

#include <affinity/api/device_info.hpp>
#include <affinity/api/options.hpp>

namespace AFFINITY_NAMESPACE {

/// Host memory that integrated devices use. Ranks of a node that name the same scope share it.
struct memory_limit {
    std::string scope{}; ///< "host", or a cgroup
    std::size_t available_bytes = 0;
};

/// All that one rank knows and wants. A plan depends on nothing else.
struct rank_record {
    int rank = 0;
    std::string hostname{};
    std::string boot_id{};
    std::vector<int> numa{}; ///< the NUMA nodes that its CPUs are on
    std::vector<device_info> devices{};
    options wishes{};
    std::vector<int> bound{}; ///< ordinals that it already uses, and must keep
    std::vector<memory_limit> memory_limits{};
    std::string backend{};           ///< "CUDA", "HIP" or "simulated"
    std::string launcher{};          ///< with the variable that gave the local rank
    std::string masks{};             ///< `CUDA_VISIBLE_DEVICES` and similar variables, as NAME=value
    std::string fault{};             ///< why it could list no devices
    bool partial = false;            ///< its group is only a part of the job
    bool estimated = false;          ///< it started with `from_launcher`, so the other records are estimates
    bool measured = false;           ///< `free_bytes` was read after placement, which therefore ignores it
    std::string cpus{};              ///< the CPUs that it may run on, such as "0-7,64-71"
    std::vector<int> sockets{};      ///< the sockets that those CPUs are on
    std::vector<std::string> nics{}; ///< the NICs that it was told to use; only shown
    std::vector<int> granted{};      ///< the ordinals that the scheduler gave the job without a mask; empty for all
    int shards = 0;                  ///< the shards of GPUs that Slurm gave the job on this node
    bool visibility_known = false;   ///< for an estimate: the launcher said which ranks see the same GPUs
    bool enforced = false;           ///< `exec --enforce` set each `limit_bytes`, which is therefore a finished budget
};

/// A job's layout: what `affinity plan` replays and the simulator takes its machine from.
struct snapshot {
    std::vector<rank_record> ranks{};
};

} // namespace AFFINITY_NAMESPACE
