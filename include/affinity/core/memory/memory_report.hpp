#pragma once

#include <affinity/core/memory/pool.hpp>
#include <affinity/core/text/sizes.hpp>

// Says what holds a pool's memory, and what would help when it runs out.
namespace AFFINITY_NAMESPACE {

AFFINITY_CORE std::string to_string(const memory_statistics& pool) {
    using detail::format_bytes;
    return detail::formatted("{} live and {} charged of a budget of {}; {} held in {} (peak {}); {}",
                             format_bytes(pool.live), format_bytes(pool.charged), format_bytes(pool.budget),
                             format_bytes(pool.held), detail::counted(pool.chunks, "chunk"),
                             format_bytes(pool.peak_held), detail::counted(pool.lanes, "lane"));
}

namespace detail {

/// Blocks of one label or size, or handles of one library.
struct holder {
    std::string name{};
    std::size_t count = 0;
    std::size_t bytes = 0;
};

/// Whose pool it is, and how it could be larger.
struct pool_identity {
    std::string rank{};   ///< "rank 3 on n12"
    std::string device{}; ///< with its identity
    std::size_t device_bytes = 0;
    int sharers = 0;
    std::string larger_budget{}; ///< advice, as a sentence
};

struct memory_usage {
    memory_kind kind = memory_kind::device;
    memory_statistics pool{};
    std::vector<holder> blocks{}; ///< the largest first
    std::vector<holder> handles{};
    std::size_t program_charges = 0;
    std::optional<std::size_t> driver_free{};
};

/// The program's blocks by label, and those without one by size. The largest holders come first.
[[nodiscard]] inline std::vector<holder> block_holders(pool& memory) {
    name_index numbers;
    std::vector<holder> holders;
    memory.for_each_arena([&](pool_arena& each) {
        const std::lock_guard locked{each.lock};
        each.blocks.for_each_block([&](const block& used) {
            if (used.is != block::state::pointer && used.is != block::state::buffer) return;
            const std::string key = used.labelled ? '"' + each.labels.at(&used) : std::to_string(used.size);
            const std::size_t number = numbers.number_of(key);
            if (number == holders.size())
                holders.push_back({used.labelled ? '"' + printable(key.substr(1), 40) + '"' : "no label"});
            ++holders[number].count;
            holders[number].bytes += used.size;
        });
    });
    sort_by(holders, [](const holder& each) { return ~each.bytes; });
    return holders;
}

[[nodiscard]] inline std::string holders_text(std::span<const holder> holders, std::string_view noun) {
    constexpr std::size_t most = 5;
    std::string text;
    for (const holder& each : holders.first(std::min(holders.size(), most)))
        append_item(text, ", ",
                    formatted("{} {} ({})", each.name, format_bytes(each.bytes), counted(each.count, noun)));
    return text.empty() ? text : ": " + text + (holders.size() > most ? ", and smaller ones" : "");
}

[[nodiscard]] inline std::size_t outside_bytes(const pool_identity& owner, const memory_usage& usage) {
    return minus_or_zero(owner.device_bytes, usage.driver_free.value_or(0) + usage.pool.held + usage.pool.charged);
}

/// One indented line for each kind of holder.
[[nodiscard]] inline std::string usage_text(const pool_identity& owner, const memory_usage& usage) {
    const memory_statistics& pool = usage.pool;
    std::string text;
    const auto line = [&](std::string_view name, std::size_t bytes, std::string_view rest = "") {
        text += formatted("  {:<8}{:>9}{}\n", name, format_bytes(bytes), rest);
    };
    line("budget", pool.budget, formatted(", of which at most {} has been in use", format_bytes(pool.peak_in_use)));
    line("blocks", minus_or_zero(pool.live, pool.graphs), holders_text(usage.blocks, "block"));
    line("graphs", pool.graphs);
    if (usage.kind == memory_kind::device) {
        line("handles", pool.handles, holders_text(usage.handles, "handle"));
        line("charges", usage.program_charges);
        line("lanes", minus_or_zero(pool.charged, pool.handles + usage.program_charges),
             " for " + counted(pool.lanes, "lane"));
    }
    line("free", minus_or_zero(pool.budget, pool.live + pool.charged),
         formatted(", of which {} is in the pool's chunks", format_bytes(pool.held - pool.live)));
    if (usage.driver_free)
        line("outside", outside_bytes(owner, usage),
             formatted(" of the GPU is taken by contexts, other allocators and other processes ({} on it); {} is free",
                       counted(static_cast<std::size_t>(owner.sharers), "rank"), format_bytes(*usage.driver_free)));
    return text;
}

/// What would let a request succeed, by what stands in its way.
[[nodiscard]] inline std::string advice(const pool_identity& owner, const memory_usage& usage, std::size_t requested,
                                        const refusal& why) {
    const memory_statistics& pool = usage.pool;
    const bool pinned = usage.kind == memory_kind::pinned;
    const std::string larger = pinned ? "Or raise AFFINITY_PINNED_LIMIT." : owner.larger_budget;
    if (why.by_driver && pinned)
        return "It fits the limit, but the driver refused to pin more. Give the job more host memory, or pin less.";
    if (why.by_account)
        return "The rank's other contexts and child processes hold the rest of its budget. Free memory there, or give "
               "each a fraction. " +
               larger;
    if (why.by_driver && why.by_claims)
        return "It fits the budget that the rank would have alone, but your other launches hold the memory. Keep "
               "within available(), or start fewer on this GPU; `affinity top` shows them.";
    if (why.by_driver)
        return "It fits the budget, but the driver refused: something outside the pool has the memory. Count that "
               "with charge(), call exchange_budget() after it is allocated, or raise AFFINITY_HEADROOM.";
    if (requested > pool.budget) return "That is more than the whole budget. Split the request. " + larger;
    if (why.by_capture)
        return "Idle memory could not be taken back, because a stream is being captured. Call trim() before the "
               "capture. " +
               larger;
    if (requested <= minus_or_zero(pool.budget, pool.live + pool.charged))
        return "Enough is free, but not in one piece. Allocate long-lived blocks first, or ask for smaller pieces. " +
               larger;
    const std::size_t most =
        std::max({pool.live - std::min(pool.graphs, pool.live), pool.graphs, pool.handles, usage.program_charges});
    if (most == 0) return "Lanes hold the most. Keep fewer at a time. " + larger;
    if (most == pool.handles)
        return "Handles hold the most. Use fewer threads or lanes on this GPU, or smaller workspaces "
               "(CUBLAS_WORKSPACE_CONFIG, ROCBLAS_DEVICE_MEMORY_SIZE). " +
               larger;
    if (most == pool.graphs) return "Graphs hold the most. Destroy those that are no longer launched. " + larger;
    if (most == usage.program_charges) return "Charges hold the most. Refund those whose memory is freed. " + larger;
    return "Blocks hold the most. Free or shrink the largest, below. " + larger;
}

[[nodiscard]] inline out_of_memory shortage_error(const pool_identity& owner, const memory_usage& usage,
                                                  std::size_t requested, std::size_t largest, const refusal& why) {
    const memory_shortage figures{requested, usage.pool.budget, usage.pool.live + usage.pool.charged, largest,
                                  owner.sharers};
    std::string largest_text = format_bytes(largest);
    if (largest_text == format_bytes(requested)) largest_text = formatted("{} bytes", largest);
    std::string text = formatted(
        "out of memory: {} asked for {} ({} bytes) {} {}, and the largest free block is {}.\n{}\n{}", owner.rank,
        format_bytes(requested), requested, usage.kind == memory_kind::pinned ? "of pinned host memory for" : "on",
        owner.device, largest_text, advice(owner, usage, requested, why), usage_text(owner, usage));
    text.pop_back();
    return {text, figures};
}

} // namespace detail
} // namespace AFFINITY_NAMESPACE
