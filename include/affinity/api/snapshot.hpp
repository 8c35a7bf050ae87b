#pragma once

#include <affinity/api/device_info.hpp>
#include <affinity/api/options.hpp>

namespace AFFINITY_NAMESPACE {

/// Host memory that integrated devices use. Ranks of a node that name the same scope share it.
struct memory_limit {
    std::string scope{}; ///< "host", or a cgroup
    std::size_t available_bytes = 0;
};

/// The numbers of a claim. The first five are names, which mean nothing but whether two are the same.
struct claim_terms {
    std::size_t gpu = 0;
    std::size_t memory = 0;         ///< the GPU's, which MIG compute instances may share
    std::size_t account = 0;        ///< a rank, with all of its contexts and child processes
    std::size_t process = 0;        ///< 0 for one that is not a context's
    std::size_t group = 0;          ///< the ranks that started together. A later group's is larger.
    std::size_t weight = 0;         ///< of its account, where 2^20 is an equal part; 0 while its share is not known
    std::size_t capacity_bytes = 0; ///< what it found on the GPU for all claims and their contexts
    std::size_t context_bytes = 0;  ///< what its account's contexts take of that
    std::size_t fixed_bytes = 0;    ///< its account's share, where an option fixes that
    std::size_t held_bytes = 0;
};

/// The claim of one of the user's other ranks on a GPU of the node.
struct gpu_claim {
    claim_terms terms{};
    std::string job{};
    int rank = 0;
    std::string gpu_name{}; ///< only shown
    std::string cpus{};     ///< that `exec --bind` gave it
    bool later = false;     ///< it came after placement, which therefore ignores it
    bool idle = false;      ///< it has ended or does not use its GPU, so shares ignore it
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
    std::size_t account = 0, process = 0, group = 0; ///< as in `claim_terms`; 0 for a rank that takes no claim
    std::vector<gpu_claim> claims{};                 ///< one rank of the node reads them for all
    std::string claims_fault{};                      ///< why it could not
    int launcher_rank = 0; ///< the launcher's local rank, where the group is only a part of the launch
};

/// A job's layout: what `affinity plan` replays and the simulator takes its machine from.
struct snapshot {
    std::vector<rank_record> ranks{};
};

} // namespace AFFINITY_NAMESPACE
