#pragma once

#include <affinity/core/runtime/device_memory.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// The blocks and handles that one stream's capture has used, whoever began it. It lives as long as the graph.
/// Each block counts once in its `graphs`.
class graph_memory {
public:
    /// A graph of the program's has the device's `token`.
    graph_memory(device_memory& device, free_queue& frees, std::shared_ptr<const void> token = nullptr)
        : token_{std::move(token)}, device_{device.shared_from_this()}, frees_{frees} {}
    ~graph_memory() {
        if (device_->fork.in_child() || blocks().empty()) return;
        for (block* each : blocks())
            update_block(each, [&] {
                --each->graphs;
                ++each->events;
            });
        batch_.front().passed = last_launch;
        frees_.append(batch_);
    }

    /// A withheld block. It is from a shared arena, since the graph may be launched on any stream.
    [[nodiscard]] block* allocate(memory_kind kind, std::size_t bytes) {
        const std::size_t size = device_->pool_of(kind).padded_size(bytes);
        if (kind == memory_kind::pinned) return take_new(kind, bytes);
        if (block* found = reuse(size, largest_chunk_for(size, size, medium_chunk_for(largest_size)))) return found;
        try {
            return take_new(kind, bytes);
        } catch (const out_of_memory&) {
            if (block* found = reuse(size, largest_size)) return found;
            throw;
        }
    }

    /// Keeps the block that `withdraw_block(keep)` takes from the program. It must call `keep(block)` under the arena's
    /// lock. That gives true for a block of this capture, which nothing but the graph has used.
    template <class Withdraw>
    void free(Withdraw withdraw_block) {
        block* temporary = nullptr;
        const std::lock_guard locked{lock_};
        if (spare_entry_.empty()) spare_entry_ = new_entry();
        withdraw_block([&](block* freed) {
            if (allocated_.contains(freed)) return (temporary = freed) != nullptr;
            own(freed, std::exchange(spare_entry_, {}));
            return false;
        });
        if (temporary != nullptr && temporary->source->owner->kind == memory_kind::device)
            attempt([&] { add_reusable(temporary); });
    }

    void keep(const std::shared_ptr<stored_handle>& used) {
        const std::lock_guard locked{lock_};
        used->captured_by = this_thread();
        if (std::find(handles_.begin(), handles_.end(), used) == handles_.end()) handles_.push_back(used);
    }
    /// Once the capture has ended.
    [[nodiscard]] const handle_list& handles() const { return handles_; }

private:
    using block_set = std::set<block*>;

    [[nodiscard]] block_set& blocks() { return batch_.front().of_graph; }
    /// Made beforehand, so that nothing can fail once a block has changed hands.
    [[nodiscard]] static block_set::node_type new_entry() { return block_set{nullptr}.extract(nullptr); }
    static void insert(block_set& to, block* added, block_set::node_type entry) {
        entry.value() = added;
        to.insert(std::move(entry));
    }
    /// Needs both locks.
    void own(block* used, block_set::node_type entry) {
        ++used->graphs;
        used->source->owner->freed_by |= frees_.bit;
        insert(blocks(), used, std::move(entry));
    }

    [[nodiscard]] block* take_new(memory_kind kind, std::size_t bytes) {
        auto entry = new_entry();
        auto second_entry = new_entry();
        block* taken = device_->take(device_->pool_of(kind).shared, bytes);
        const std::lock_guard locked{lock_};
        update_block(taken, [&] { own(taken, std::move(entry)); });
        insert(allocated_, taken, std::move(second_entry));
        return taken;
    }

    /// From the temporaries that the capture has freed. Every replay keeps the order of the two uses.
    [[nodiscard]] block* reuse(std::size_t size, std::size_t largest_chunk) {
        const std::lock_guard locked{lock_};
        const auto found = reusable_.lower_bound({size, nullptr});
        if (found == reusable_.end() || found->second->source->size > largest_chunk) return nullptr;
        block* taken = found->second;
        if (taken->size == size) return reusable_.extract(found).value().second;
        auto entry = new_entry();
        auto second_entry = new_entry();
        pool_arena& owner = *taken->source->owner;
        const std::lock_guard in_arena{owner.lock};
        owner.blocks.prepare();
        block* rest = owner.blocks.split(taken, size);
        rest->is = block::state::withheld;
        own(rest, std::move(entry));
        insert(allocated_, rest, std::move(second_entry));
        auto resized = reusable_.extract(found);
        resized.value() = {rest->size, rest};
        reusable_.insert(std::move(resized));
        return taken;
    }
    void add_reusable(block* freed) {
        pool_arena& owner = *freed->source->owner;
        const std::lock_guard in_arena{owner.lock};
        const auto absorb_next = [&](block* kept) {
            kept->after->graphs = 0;
            blocks().erase(kept->after);
            allocated_.erase(kept->after);
            owner.blocks.absorb_next(kept);
        };
        if (reusable_.erase({freed->after->size, freed->after}) > 0) absorb_next(freed);
        if (reusable_.erase({freed->before->size, freed->before}) > 0) absorb_next(freed = freed->before);
        reusable_.insert({freed->size, freed});
    }

    // These two go last, in this order: whoever waits for the token must not lose the race to release the device.
    const std::shared_ptr<const void> token_;
    const std::shared_ptr<device_memory> device_;
    free_queue& frees_;
    std::mutex lock_;
    std::list<free_batch> batch_{1}; ///< made beforehand, so that the destructor allocates nothing
    block_set allocated_;
    block_set::node_type spare_entry_ = new_entry();    ///< so that freeing a temporary cannot fail
    std::set<std::pair<std::size_t, block*>> reusable_; ///< by size
    handle_list handles_;

public:
    /// What the blocks wait for. The runtime keeps a graph of the program's until its launches have ended.
    fence last_launch;
};

} // namespace AFFINITY_NAMESPACE::detail
