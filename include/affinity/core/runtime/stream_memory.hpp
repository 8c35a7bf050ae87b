#pragma once

#include <affinity/core/runtime/graph_memory.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// Nothing where neither the runtime can say, nor the thread has a device for its default streams.
[[nodiscard]] inline std::optional<int> ordinal_of_stream(const any_backend& runtime, opaque stream) {
    const bool is_default = stream == opaque{} || runtime.is_per_thread(stream);
    return is_default ? runtime.current_ordinal() : runtime.device_of(stream);
}

/// Memory in the order of the program's own streams, behind `allocate_async`. Safe from any thread.
///
/// Such a stream may be destroyed at any moment, and its address given to another. So it is known by its id, and is
/// only touched within a call that names it. Each has an arena, whose blocks other streams get only after a wait for
/// the whole device.
class stream_memory {
public:
    explicit stream_memory(device_memory& device) : device_{device} {}

    [[nodiscard]] void* allocate(std::size_t bytes, opaque stream) {
        if (bytes == 0) return nullptr;
        device_.require_no_reset();
        return hand_out(device_.device_pool, take(bytes, stream), bytes, block::state::pointer, {});
    }

    void deallocate(void* pointer, opaque stream) {
        device_.require_no_reset();
        const auto withdraw_block = [&](pool_arena& likely, auto then) {
            withdraw(device_.device_pool, device_.ordinal, likely, {pointer}, then);
        };
        pool_arena& shared = device_.device_pool.shared;
        if (runtime().is_capturing(stream)) {
            // No event can stand for the stream's work from before the capture.
            const auto free = [&](auto is_temporary) {
                withdraw_block(shared, [&](block* each) {
                    if (!is_temporary(each)) device_.frees.add_unordered(each);
                });
            };
            const std::shared_ptr<graph_memory> graph = capturing_graph(stream);
            return graph ? graph->free(free) : free([](block*) { return false; });
        }
        const std::optional<std::uint64_t> id = runtime().stream_id(stream);
        stream_arena* const own = id ? cached(*id) : nullptr;
        if (own != nullptr && own->free_at_once(pointer, *id)) return;
        stream_arena& queue = own != nullptr ? *own : common();
        queue.frees.append(fence_behind(stream, pointer, queue, own != nullptr), [&](block_list& freed) {
            withdraw_block(queue, [&](block* each) {
                ++each->events;
                each->source->owner->freed_by |= queue.frees.bit;
                freed.push(each);
            });
        });
    }

    [[nodiscard]] bool is_unused() const { return arenas_.empty(); }
    /// For the end of the device.
    void destroy_events() {
        for (stream_arena& each : arenas_) each.frees.destroy_events();
    }

private:
    static constexpr std::uint64_t no_stream = UINT64_MAX;

    struct with_queue {
        free_queue frees;
    };
    struct stream_arena : with_queue, pool_arena {
        stream_arena(const any_backend& runtime, std::size_t number, bool checking)
            : with_queue{{runtime, number}}, pool_arena{memory_kind::device, &frees} {
            frees.order.make_foreign();
            epoch = no_stream;
            detours = checking ? 1 : 0;
        }

        [[nodiscard]] bool serves(std::uint64_t id) {
            const std::lock_guard locked{lock};
            return epoch == id;
        }
        void serve(std::uint64_t id) {
            const std::lock_guard locked{lock};
            epoch = id;
        }
        [[nodiscard]] bool free_at_once(const void* pointer, std::uint64_t id) {
            const std::lock_guard locked{lock};
            block* const found = epoch == id && detours == 0 ? blocks.find(pointer) : nullptr;
            if (found == nullptr || found->is != block::state::pointer) return false;
            update(found, [&] { heap::withdraw(found); });
            return true;
        }
    };

    [[nodiscard]] const any_backend& runtime() const { return *device_.runtime; }

    [[nodiscard]] block* take(std::size_t bytes, opaque stream) {
        const bool is_capturing = runtime().is_capturing(stream);
        if (const std::shared_ptr<graph_memory> graph = is_capturing ? capturing_graph(stream) : nullptr)
            return graph->allocate(memory_kind::device, bytes);
        const auto read_id = [&] { return is_capturing ? no_stream : runtime().stream_id(stream).value_or(no_stream); };
        std::uint64_t id = read_id();
        for (stream_arena* own = id != no_stream ? cached(id) : nullptr;; own = nullptr) {
            if (own == nullptr) {
                require_own_device(stream);
                const driver_scope here{device_.device()}; // a thread with no device has no default stream
                if (id == no_stream) id = read_id();
                if (id == no_stream) return device_.take(device_.device_pool.shared, bytes);
                own = &arena_for(id);
            }
            block* const taken = device_.take(*own, bytes);
            if (own->serves(id)) return taken;
            put_back(taken);
        }
    }
    void require_own_device(opaque stream) const {
        if (const std::optional<int> found = ordinal_of_stream(runtime(), stream); found && found != device_.ordinal)
            throw wrong_device{formatted("the stream is on GPU {}, which is not this rank's. Call bind() on the thread "
                                         "before it makes a stream or uses a default one.",
                                         *found)};
    }

    /// In the checking mode, the block is poisoned first.
    [[nodiscard]] fence fence_behind(opaque stream, void* pointer, stream_arena& queue, bool is_on_device) {
        if (!is_on_device && ordinal_of_stream(runtime(), stream).value_or(device_.ordinal) != device_.ordinal) {
            runtime().synchronize_stream(stream); // an event cannot be recorded on another device's stream
            return nullptr;
        }
        const driver_scope here{device_.device()};
        if (pool_arena* const owner = device_.poisons() ? device_.device_pool.source.owner_of(pointer) : nullptr) {
            std::unique_lock locked{owner->lock};
            const block* const found = owner->blocks.find(pointer);
            const std::size_t size =
                found != nullptr && found->is == block::state::pointer && found->graphs == 0 ? found->size : 0;
            locked.unlock();
            if (size > 0) runtime().fill(pointer, poison, size, stream);
        }
        return queue.frees.order.record_on(stream);
    }

    [[nodiscard]] std::atomic<arena*>& place_of(std::uint64_t id) const {
        return device_.stream_arenas[id % device_.stream_arenas.size()];
    }
    [[nodiscard]] stream_arena* cached(std::uint64_t id) const {
        auto* const known = static_cast<stream_arena*>(place_of(id).load());
        return known != nullptr && known->serves(id) ? known : nullptr;
    }

    [[nodiscard]] stream_arena& arena_for(std::uint64_t id) {
        std::unique_lock locked{lock_};
        if (by_id_.size() >= most_streams_ && !by_id_.contains(id)) recycle_arenas(locked);
        auto found = by_id_.find(id);
        if (found == by_id_.end()) {
            if (id <= last_recycled_id_) ++most_streams_; // it was alive after all
            if (idle_.empty()) idle_.push_back(&add_arena());
            found = by_id_.emplace(id, idle_.back()).first;
            idle_.pop_back();
            found->second->serve(id);
        }
        place_of(id) = found->second;
        return *found->second;
    }
    /// Nothing says which streams are gone, so now and then all give up their arenas.
    void recycle_arenas(std::unique_lock<std::mutex>& locked) {
        const std::map<std::uint64_t, stream_arena*> recycled = std::exchange(by_id_, {});
        last_recycled_id_ = recycled.rbegin()->first;
        for (const auto& [id, each] : recycled) each->serve(no_stream);
        locked.unlock();
        {
            const std::shared_lock working{device_.gate};
            device_.frees.wait_for_device(true);
        }
        locked.lock();
        for (const auto& [id, each] : recycled) idle_.push_back(each);
    }
    /// Needs `lock_`.
    [[nodiscard]] stream_arena& add_arena() {
        stream_arena& added = arenas_.emplace_back(runtime(), arenas_.size(), device_.checking);
        device_.device_pool.add(added);
        return added;
    }
    /// Its queue serves the streams that have no arena.
    [[nodiscard]] stream_arena& common() {
        const std::lock_guard locked{lock_};
        return common_ != nullptr ? *common_ : *(common_ = &add_arena());
    }

    /// Null if the stream's capture is invalid, or it is only a default stream beside another's.
    [[nodiscard]] std::shared_ptr<graph_memory> capturing_graph(opaque stream) {
        const std::optional<std::uint64_t> capture = runtime().capture_id(stream);
        if (!capture) return nullptr;
        free_queue& frees = common().frees;
        // Each stream of a capture reuses only its own temporaries.
        const std::array<std::uint64_t, 4> key{*capture, stream.low, stream.high,
                                               runtime().is_per_thread(stream) || stream == opaque{} ? this_thread()
                                                                                                     : 0};
        const std::lock_guard locked{lock_};
        if (std::shared_ptr<graph_memory> known = captures_[key].lock()) return known;
        if (captures_.size() > 2 * static_cast<std::size_t>(device_.program_graph_count() + 1))
            std::erase_if(captures_, [](const auto& entry) { return entry.second.expired(); });
        const driver_scope here{device_.device()};
        auto made = std::make_shared<graph_memory>(device_, frees, device_.program_graph_token);
        runtime().retain_in_capture(stream, made);
        captures_[key] = made;
        return made;
    }

    device_memory& device_;
    std::mutex lock_; ///< for all below
    std::list<stream_arena> arenas_;
    std::map<std::uint64_t, stream_arena*> by_id_;
    std::vector<stream_arena*> idle_;
    stream_arena* common_ = nullptr;
    std::size_t most_streams_ = 64;
    std::uint64_t last_recycled_id_ = 0;
    std::map<std::array<std::uint64_t, 4>, std::weak_ptr<graph_memory>> captures_;
};

} // namespace AFFINITY_NAMESPACE::detail
