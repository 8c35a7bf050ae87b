#pragma once

#include <affinity/core/memory/block_marks.hpp>
#include <affinity/detail/core_interfaces.hpp>

#include <map>

namespace AFFINITY_NAMESPACE::detail {

/// Takes chunks of device or pinned host memory from the driver, gives them back, and finds the chunk of an address.
/// Safe from any thread that is on the device. No driver call is made under its lock.
class chunk_source {
    using chunk_map = std::map<std::uintptr_t, chunk>;

public:
    chunk_source(const any_backend& runtime, memory_kind kind) : runtime_{runtime}, kind_{kind} {}

    /// Null where the driver refuses.
    [[nodiscard]] chunk* allocate(std::size_t bytes, pool_arena& owner) {
        auto entry = chunk_map{{0, chunk{}}}.extract(0); // first, so that nothing can fail once the driver has given
        void* const memory = kind_ == memory_kind::device ? runtime_.allocate(bytes) : runtime_.allocate_pinned(bytes);
        if (memory == nullptr) return nullptr;
        entry.key() = reinterpret_cast<std::uintptr_t>(memory);
        entry.mapped() = {entry.key(), bytes, &owner};
        const std::lock_guard locked{lock_};
        return &chunks_.insert(std::move(entry)).position->second;
    }

    /// Waits for the device. The result keeps the `chunk` object alive. After a failure the chunk is still there.
    chunk_map::node_type release(const chunk& released) {
        std::unique_lock locked{lock_};
        auto entry = chunks_.extract(released.address); // first, because the driver may give the address out again
        locked.unlock();
        try {
            if (marks) marks->remove(released);
            void* const memory = pointer_to(released.address);
            kind_ == memory_kind::device ? runtime_.deallocate(memory) : runtime_.deallocate_pinned(memory);
        } catch (...) {
            locked.lock();
            chunks_.insert(std::move(entry));
            throw;
        }
        return entry;
    }

    /// No other thread may be using the pool.
    void release_all() {
        while (!chunks_.empty()) release(chunks_.begin()->second);
    }

    /// The arena of the only chunk that `pointer` could be in, or null.
    [[nodiscard]] pool_arena* owner_of(const void* pointer) const {
        const std::lock_guard locked{lock_};
        const auto next = chunks_.upper_bound(reinterpret_cast<std::uintptr_t>(pointer));
        return next == chunks_.begin() ? nullptr : std::prev(next)->second.owner;
    }
    void set_owner(chunk& moved, pool_arena& owner) {
        const std::lock_guard locked{lock_};
        moved.owner = &owner;
    }

    [[nodiscard]] std::size_t count() const {
        const std::lock_guard locked{lock_};
        return chunks_.size();
    }

    mutable std::optional<block_marks> marks; ///< set before the first chunk, where a tool is watching

private:
    const any_backend& runtime_;
    const memory_kind kind_;
    mutable spin_lock lock_;
    chunk_map chunks_;
};

} // namespace AFFINITY_NAMESPACE::detail
