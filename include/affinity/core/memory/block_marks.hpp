#pragma once

#include <affinity/api/backend.hpp>
#include <affinity/detail/heap.hpp>

#include <map>
#include <mutex>

namespace AFFINITY_NAMESPACE::detail {

/// Keeps a `memory_tool` told of the blocks that may be used. Safe from any thread.
class block_marks {
public:
    explicit block_marks(std::unique_ptr<memory_tool> tool) : tool_{std::move(tool)} {}

    /// A graph's blocks stay marked when they are freed. A block in the same place ends that, unless it is a graph's
    /// too: then one mark covers both.
    void add(const block& used, std::size_t bytes) {
        const std::lock_guard locked{lock_};
        std::uintptr_t start = used.address, end = start + bytes;
        const auto [first, last] = remove_within(start, end);
        if (used.graphs > 0) std::tie(start, end) = std::pair{first, last};
        const auto [entry, is_new] = chunks_.try_emplace(used.source->address);
        if (is_new) entry->second = tool_->add_chunk(pointer_to(used.source->address), used.source->size);
        ends_[start] = end;
        tool_->add_block(entry->second, pointer_to(start), end - start);
    }
    void remove(const block& freed) {
        const std::lock_guard locked{lock_};
        if (freed.graphs == 0) remove_within(freed.address, freed.address + freed.size);
    }
    void remove(const chunk& released) {
        const std::lock_guard locked{lock_};
        remove_within(released.address, released.address + released.size);
        if (const auto known = chunks_.extract(released.address)) tool_->remove_chunk(known.mapped());
    }

private:
    /// Gives the range with what it has removed.
    std::pair<std::uintptr_t, std::uintptr_t> remove_within(std::uintptr_t start, std::uintptr_t end) {
        auto next = ends_.lower_bound(start);
        if (next != ends_.begin() && std::prev(next)->second > start) --next;
        for (; next != ends_.end() && next->first < end; next = ends_.erase(next)) {
            start = std::min(start, next->first);
            end = std::max(end, next->second);
            tool_->remove_block(pointer_to(next->first));
        }
        return {start, end};
    }

    const std::unique_ptr<memory_tool> tool_;
    std::mutex lock_;
    std::map<std::uintptr_t, void*> chunks_;
    std::map<std::uintptr_t, std::uintptr_t> ends_; ///< of the marked ranges, by their starts
};

} // namespace AFFINITY_NAMESPACE::detail
