#pragma once

// A plain account of what a pool may do, kept beside the real one.

#include "support/machines.hpp"

#include <mutex>

namespace model {

struct block {
    void* pointer = nullptr;
    std::size_t bytes = 0;

    [[nodiscard]] std::uintptr_t start() const { return reinterpret_cast<std::uintptr_t>(pointer); }
    [[nodiscard]] std::uintptr_t end() const { return start() + affinity::detail::round_up(bytes, 256); }
};

/// Address ranges, from start to end.
class ranges : public std::map<std::uintptr_t, std::uintptr_t> {
public:
    /// Gives whether it was clear of all the others.
    bool add(const block& added) {
        const auto next = lower_bound(added.start());
        const bool clear = (next == end() || next->first >= added.end()) &&
                           (next == begin() || std::prev(next)->second <= added.start());
        emplace(added.start(), added.end());
        return clear;
    }
    [[nodiscard]] bool cover(const block& inner) const {
        const auto next = upper_bound(inner.start());
        return next != begin() && std::prev(next)->second >= inner.end();
    }
};

/// Its members may be called from any thread, and from work on a stream.
class reference {
public:
    void chunk_made(const block& chunk) {
        const std::lock_guard locked{lock_};
        chunks_.add(chunk);
        held_ += chunk.bytes;
        require(held_ + charged_ <= budget, "the pool went over its budget");
    }
    void chunk_freed(void* pointer) {
        const std::lock_guard locked{lock_};
        const auto chunk = chunks_.find(block{pointer}.start());
        for (const ranges* users : {&live_, &on_device_})
            require(users->lower_bound(chunk->first) == users->lower_bound(chunk->second), "a used chunk was freed");
        held_ -= chunk->second - chunk->first;
        chunks_.erase(chunk);
    }
    void charged(std::ptrdiff_t bytes) {
        const std::lock_guard locked{lock_};
        charged_ += static_cast<std::size_t>(bytes);
        require(held_ + charged_ <= budget, "a charge went over the budget");
    }

    void allocated(const block& made) {
        const std::lock_guard locked{lock_};
        require(made.start() % 256 == 0 && chunks_.cover(made), "a block is not aligned inside one chunk");
        require(live_.add(made), "two live blocks overlap");
    }
    void freeing(const block& freed) {
        const std::lock_guard locked{lock_};
        live_.erase(freed.start());
    }

    // These two run on streams, and so much later than the host's calls.
    void first_use(const block& used) {
        const std::lock_guard locked{lock_};
        require(on_device_.add(used), "a block was reused before the last work on it had run");
    }
    void last_use(const block& used) {
        const std::lock_guard locked{lock_};
        on_device_.erase(used.start());
    }

    /// The widest hole in a chunk, or all that the chunks in use leave of the budget. No thread may be working.
    [[nodiscard]] std::size_t largest_possible() {
        const std::lock_guard locked{lock_};
        std::size_t widest = 0;
        std::size_t room = budget - charged_;
        for (const auto& [start, end] : chunks_) {
            std::uintptr_t hole = start;
            for (auto next = live_.lower_bound(start); next != live_.end() && next->first < end; ++next)
                widest = std::max(widest, next->first - std::exchange(hole, next->second));
            widest = std::max(widest, end - hole);
            if (hole != start) room -= end - start;
        }
        return std::max(widest, room);
    }

    void require(bool holds, const char* otherwise) {
        const char* none = nullptr;
        if (!holds) first_fault.compare_exchange_strong(none, otherwise);
    }

    std::size_t budget = 0;
    std::atomic<const char*> first_fault{nullptr};

private:
    std::mutex lock_;
    ranges chunks_, live_, on_device_;
    std::size_t held_ = 0;
    std::size_t charged_ = 0;
};

/// The simulator, telling the reference of each chunk.
struct watched_backend : affinity::simulated {
    [[nodiscard]] void* allocate(std::size_t bytes) const {
        void* const pointer = simulated::allocate(bytes);
        if (pointer != nullptr) account->chunk_made({pointer, bytes});
        return pointer;
    }
    void deallocate(void* pointer) const {
        account->chunk_freed(pointer);
        simulated::deallocate(pointer);
    }

    reference* account = nullptr;
};

} // namespace model
