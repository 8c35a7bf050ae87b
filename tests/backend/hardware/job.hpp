#pragma once

// What the suite and its main program need of each other. Only the main program knows MPI.

#include <cstdint>

namespace hardware {

[[nodiscard]] bool has_device();

[[nodiscard]] int own_rank();
/// Collective, and so also a barrier.
[[nodiscard]] std::uint64_t sum_over_ranks(std::uint64_t value);
inline void barrier() { static_cast<void>(sum_over_ranks(0)); }

} // namespace hardware
