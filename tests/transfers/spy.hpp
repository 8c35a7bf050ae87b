#pragma once

// What MPI is handed, as seen through its profiling interface. The host can read simulated device memory, so right
// bytes alone would not show that a device pointer was kept from MPI.

#include <affinity/backends/simulator/simulated.hpp>

namespace spy {

struct tally {
    std::size_t device_pointers = 0; ///< in any call
    std::size_t messages = 0;        ///< sent, and not empty
    std::size_t host_bytes = 0;      ///< sent
};

inline std::optional<affinity::simulated> runtime; ///< whose memory counts as device memory
inline tally seen;

/// A clock that only sending moves: by `device_message_cost` for device memory, and by 1000 for host memory.
inline std::int64_t time = 0;
inline std::int64_t device_message_cost = 0;
inline std::int64_t clock() { return time; }

} // namespace spy
