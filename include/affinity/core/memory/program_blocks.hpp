#pragma once

#include <affinity/core/memory/pool.hpp>
#include <affinity/core/text/format.hpp>

// Gives blocks to the program and takes them back, where the fast path cannot. Nothing here calls the driver.
namespace AFFINITY_NAMESPACE::detail {

/// Gives the program a withheld block.
[[nodiscard]] inline void* hand_out(const pool& from, block* taken, std::size_t bytes, block::state use,
                                    std::string_view label) {
    constexpr std::size_t longest_label = 200;
    pool_arena& owner = *taken->source->owner;
    const std::lock_guard locked{owner.lock};
    try {
        if (!label.empty()) owner.labels[taken] = label.substr(0, longest_label);
        if (from.source.marks) from.source.marks->add(*taken, bytes);
    } catch (...) {
        owner.update(taken, [] {});
        throw;
    }
    owner.update(taken, [&] { owner.blocks.publish(taken, use); });
    owner.peak = std::max(owner.peak, owner.live);
    taken->labelled = !label.empty();
    return pointer_to(taken->address);
}

/// What the program says of a block that it frees.
struct freed_block {
    void* pointer = nullptr;
    std::optional<std::size_t> bytes{};
    block::state use = block::state::pointer;
};

inline void require_freeable(const block& used, const freed_block& freed, std::size_t padding) {
    if (used.is != freed.use)
        throw usage_error{
            formatted("{} belongs to a buffer, which frees it. Call the buffer's reset().", freed.pointer)};
    if (freed.bytes && !has_size(used, *freed.bytes + padding))
        throw usage_error{formatted("{} is freed with a size of {} bytes, but its block has {}. Pass the size that "
                                    "was allocated.",
                                    freed.pointer, *freed.bytes, used.size - padding)};
}

/// Takes a block back from the program, and gives its arena. `likely` is the arena to try first. `then(block)` runs
/// under the arena's lock, and may keep the block from being freed yet.
template <class Then>
pool_arena& withdraw(const pool& from, int ordinal, pool_arena& likely, const freed_block& freed, Then then) {
    const auto withdraw_from = [&](pool_arena& owner) {
        const std::lock_guard locked{owner.lock};
        block* found = owner.blocks.find(freed.pointer);
        if (found == nullptr) return false;
        require_freeable(*found, freed, from.padding());
        owner.update(found, [&] {
            heap::withdraw(found);
            then(found);
            if (from.source.marks) from.source.marks->remove(*found);
        });
        return true;
    };
    if (withdraw_from(likely)) return likely;
    pool_arena* const owner = from.source.owner_of(freed.pointer);
    if (owner != nullptr && withdraw_from(*owner)) return *owner;
    throw usage_error{formatted("{} is not a live block of the {}pool on GPU {}: it was freed already, or comes from "
                                "another allocator, context or device. Free each block once, where it came from.",
                                freed.pointer, likely.kind == memory_kind::pinned ? "pinned " : "", ordinal)};
}

} // namespace AFFINITY_NAMESPACE::detail
