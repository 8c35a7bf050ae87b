#pragma once

#include <affinity/api/memory_size.hpp>

#include <optional>
#include <vector>

namespace AFFINITY_NAMESPACE {

/// Each field is also a variable, such as `AFFINITY_HEADROOM`, which overrides it. Later releases only append fields.
struct options {
    // This rank.
    int devices = 1;               ///< how many devices; 0 for a rank that needs none, and no driver either
    bool spread = false;           ///< take more devices where the node has some to spare
    std::string gpu{};             ///< explicit ordinals in RELION's syntax: ranks split by ':', threads by ','
    bool adopt_device = false;     ///< keep the device that is current on the constructing thread
    int threads = 0;               ///< threads that use devices; 0 takes `OMP_NUM_THREADS`
    std::vector<double> weights{}; ///< relative shares of a shared device, by local rank, repeating

    // The same on all of a node's ranks that want a device.
    bool sharing = true;               ///< false makes it an error for two ranks to share a device
    memory_size headroom{};            ///< left out of the budget, for what allocates outside the pool
    memory_size headroom_per_thread{}; ///< left out as well, for each thread on the device
    std::optional<double> fraction{};  ///< of the share that is used
    memory_size cap{};                 ///< upper limit on the budget
    std::optional<bool> integrated{};  ///< overrides whether devices share the host's memory

    // This process.
    bool reserve = false;         ///< take the whole budget from the driver at start-up
    bool blocking_streams = true; ///< lane streams are ordered with the legacy default stream
    bool check = false;           ///< lanes check their device at every use, and poison freed blocks
    bool report = false;          ///< print the job's map to standard error at start-up
    std::string snapshot{};       ///< save the job's snapshot to this file at start-up

    // How ranks find each other without MPI.
    std::string launcher{};          ///< whose variables are read, or "none"; by default the innermost
    std::optional<int> local_rank{}; ///< with `local_size`, for an unknown launcher or a meeting by name
    std::optional<int> local_size{}; ///< the number of ranks on this node
    std::string meeting_name{};      ///< stands in for the job id
    std::string meeting_directory{}; ///< where the private meeting folder is made; /tmp by default
    double timeout = 60;             ///< seconds to wait for the node's other ranks

    // Limits and reports. Fields keep their order, which designated initializers depend on.
    memory_size quota{};        ///< this rank's share: a size, or a percentage of the whole GPU
    bool any_gpu = false;       ///< also use display cards, integrated GPUs and busy GPUs; the same on a node's ranks
    memory_size pinned_limit{}; ///< pinned memory for the whole node: a size, or a percentage of the host's memory
    bool report_peak = false;   ///< print this rank's peak memory to standard error when its context ends
    bool claims = true;         ///< count the user's other launches and groups on the node, and be counted by them
};

} // namespace AFFINITY_NAMESPACE
