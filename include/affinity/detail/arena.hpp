#pragma once

#include <affinity/detail/heap.hpp>
#include <affinity/detail/thread.hpp>

#include <optional>

namespace AFFINITY_NAMESPACE::detail {

/// Whether `bytes` is a size that `used` could have been allocated with.
[[nodiscard]] inline bool has_size(const block& used, std::size_t bytes) {
    return used.size - bytes < block_alignment && bytes <= used.size;
}

/// The chunks of one lane. Their free blocks can be reused on that lane's stream at once, with no driver call.
/// All members need `lock`, which no other thread takes unless it frees one of the blocks or is short of memory.
struct alignas(128) arena {
    /// A free block in a chunk that blocks share, or null.
    [[nodiscard]] block* fit(std::size_t size) const {
        block* found = blocks.quick_fit(size);
        if (found != nullptr && found->source->size <= medium_chunk) [[likely]]
            return found;
        return blocks.best_fit(size, size <= small_block ? small_chunk : medium_chunk);
    }

    /// Gives a withheld block to the program.
    void* hand_out(block* taken, block::state use) {
        blocks.publish(taken, use);
        live += taken->size;
        peak = live > peak ? live : peak;
        return pointer_to(taken->address);
    }

    /// Takes the lock. Null where the core has to take over. A stream's arena serves only the stream of its epoch.
    [[nodiscard]] void* try_allocate(std::size_t bytes, block::state use, std::optional<std::uint64_t> in_epoch = {}) {
        const std::lock_guard locked{lock};
        if (bytes - 1 >= medium_chunk || detours != 0 || (in_epoch && *in_epoch != epoch)) [[unlikely]]
            return nullptr;
        const std::size_t size = round_up(bytes, block_alignment);
        block* found = fit(size);
        if (found == nullptr) [[unlikely]]
            return nullptr;
        void* pointer = hand_out(blocks.take(found, size), use);
        owners += use == block::state::buffer ? 1 : 0;
        return pointer;
    }

    /// Takes the lock. False where the core has to take over.
    [[nodiscard]] bool try_free(const void* pointer, std::optional<std::size_t> bytes, block::state use,
                                std::uint64_t made_in) {
        const std::lock_guard locked{lock};
        block* found = blocks.find(pointer);
        if (found == nullptr || found->is != use || (found->graphs | found->events) != 0 ||
            (bytes && !has_size(*found, *bytes)) || found->source->size > medium_chunk || detours != 0 ||
            made_in != epoch) [[unlikely]]
            return false;
        owners -= use == block::state::buffer ? 1 : 0;
        live -= found->size;
        heap::withdraw(found);
        blocks.free(found);
        return true;
    }

    spin_lock lock;
    unsigned detours = 0;                       ///< counts the reasons to send every allocation and free to the core
    std::size_t medium_chunk = 2 * small_chunk; ///< blocks in larger chunks are always the core's
    std::size_t live = 0;
    std::size_t peak = 0;    ///< of `live`, since the pool last looked
    std::size_t owners = 1;  ///< of the lane: its context and its buffers
    std::uint64_t epoch = 0; ///< counts the adopted streams that the lane has given back; a stream's is its id
    heap blocks;
};

} // namespace AFFINITY_NAMESPACE::detail
