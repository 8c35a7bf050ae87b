#pragma once

#include <affinity/api/version.hpp>

#include <optional>
#include <string>
#include <vector>

namespace AFFINITY_NAMESPACE {

enum class compute_mode { shared, exclusive, prohibited };

/// A process that held memory on a GPU before start-up.
struct gpu_process {
    int pid = 0;
    std::string name{}; ///< empty where the system does not give it
    std::size_t bytes = 0;
    bool own = false; ///< it is the rank that took the reading
};

/// One entry in one rank's list of visible devices. Empty text and empty optionals are unknown.
struct device_info {
    int ordinal = 0; ///< in that rank's own numbering, so never an identity
    std::string uuid{};
    std::string pci{}; ///< domain:bus:device.function
    std::optional<int> partition{};
    std::string name{};
    std::size_t total_bytes = 0;
    std::optional<std::size_t> free_bytes{}; ///< `total_bytes` where it was not read
    std::size_t held_bytes = 0;              ///< what this rank's pool and handles held at that reading
    std::optional<int> numa{};
    compute_mode mode = compute_mode::shared;
    bool integrated = false; ///< shares the host's memory
    bool mps = false;
    std::optional<int> socket{};
    std::string cpus{};                      ///< the CPUs that it is wired to, such as "0-7,64-71"
    std::optional<std::size_t> used_bytes{}; ///< what all processes held before start-up, read with no context
    std::vector<gpu_process> processes{};    ///< this rank and the largest of the others, at that reading
    std::size_t limit_bytes = 0; ///< a limit on this process alone, such as MPS's; `free_bytes` is what is left of it
    std::optional<int> gpu_instance{};            ///< of a MIG slice. Those with the same one and `pci` share memory.
    std::optional<std::size_t> soft_room_bytes{}; ///< what MPS's soft limit left the job before start-up
    std::optional<std::size_t> need_bytes{};      ///< the budget that the rank told `exchange_budget` it needs
};

[[nodiscard]] AFFINITY_CORE std::string to_string(const device_info& device);

} // namespace AFFINITY_NAMESPACE
