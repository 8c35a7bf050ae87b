#pragma once

#include <affinity/core/memory_size.hpp>

namespace AFFINITY_NAMESPACE {

/// One device's pool at one moment, in bytes. `live <= held`, and `held + charged <= budget`.
struct memory_statistics {
    std::size_t budget = 0;
    std::size_t live = 0;    ///< in blocks that the program has
    std::size_t charged = 0; ///< for handles, and by `charge()`
    std::size_t held = 0;    ///< taken from the driver
    std::size_t peak_held = 0;
    std::size_t chunks = 0; ///< a count: the driver allocations that blocks are cut from
    std::size_t lanes = 0;  ///< a count: those ever made
};

[[nodiscard]] inline std::string to_string(const memory_statistics& pool) {
    using detail::format_bytes;
    return fmt::format("{} live and {} charged of a budget of {}; {} held in {} (peak {}); {}", format_bytes(pool.live),
                       format_bytes(pool.charged), format_bytes(pool.budget), format_bytes(pool.held),
                       detail::counted(pool.chunks, "chunk"), format_bytes(pool.peak_held),
                       detail::counted(pool.lanes, "lane"));
}

namespace detail {

[[nodiscard]] inline out_of_memory shortage_error(const memory_shortage& figures, int ordinal, bool driver_refused) {
    const bool fragmented = figures.requested <= minus_or_zero(figures.budget, figures.in_use);
    const char* advice =
        driver_refused ? "It fits the budget, but the driver refused: something outside the pool has the memory, or "
                         "MPS limits this client. Raise AFFINITY_HEADROOM, or set AFFINITY_CAP."
        : fragmented   ? "Enough is free, but not in one piece. Make handles and large blocks before small ones, set "
                         "the option threads, or use AFFINITY_RESERVE=1."
                     : "Free some blocks, start fewer ranks per GPU, or lower AFFINITY_HEADROOM or raise AFFINITY_CAP.";
    return {fmt::format("out of memory on GPU {}: {} ({} bytes) requested, {} in use of a budget of {}, largest free "
                        "block {}, sharing count {}. {}",
                        ordinal, format_bytes(figures.requested), figures.requested, format_bytes(figures.in_use),
                        format_bytes(figures.budget), format_bytes(figures.largest_free_block), figures.sharing_count,
                        advice),
            figures};
}

} // namespace detail
} // namespace AFFINITY_NAMESPACE

template <>
struct fmt::formatter<affinity::memory_statistics> : affinity::detail::text_formatter<affinity::memory_statistics> {};
