#pragma once

// What the suite and its main program need of each other. Only the main program knows MPI.

#include <cstdint>
#include <string_view>

namespace hardware {

/// Why this machine cannot run a suite, or null if it can.
[[nodiscard]] const char* reason_to_skip(std::string_view suite);

[[nodiscard]] bool has_green_contexts();

[[nodiscard]] int own_rank();
/// Collective, and so also a barrier.
[[nodiscard]] std::uint64_t sum_over_ranks(std::uint64_t value);
inline void barrier() { static_cast<void>(sum_over_ranks(0)); }

} // namespace hardware
