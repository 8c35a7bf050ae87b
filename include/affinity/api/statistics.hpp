#pragma once

#include <affinity/api/version.hpp>

#include <string>

namespace AFFINITY_NAMESPACE {

/// One device's pool at one moment, in bytes. `live <= held`, and `held + charged <= budget`.
struct memory_statistics {
    std::size_t budget = 0;
    std::size_t live = 0;    ///< in blocks that the program or its graphs have
    std::size_t charged = 0; ///< for handles and lanes, and by `charge()`
    std::size_t held = 0;    ///< taken from the driver
    std::size_t peak_held = 0;
    std::size_t chunks = 0;      ///< a count: the driver allocations that blocks are cut from
    std::size_t lanes = 0;       ///< a count: those ever made
    std::size_t peak_in_use = 0; ///< the most that `live + charged` has been: exact for one lane, else an upper bound
    std::size_t handles = 0;     ///< the part of `charged` that is for handles
    std::size_t graphs = 0;      ///< the part of `live` that graphs own
};

[[nodiscard]] AFFINITY_CORE std::string to_string(const memory_statistics& pool);

} // namespace AFFINITY_NAMESPACE
