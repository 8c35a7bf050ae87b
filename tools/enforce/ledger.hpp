#pragma once

// What the process holds on each device.
//
// The library must not load libstdc++, since the system's would then hide a newer one that the program brings along.
// So it has a mutex and a hash table of its own. They need no constructor or destructor either, and so serve other
// libraries' static objects.

#include "driver.hpp"

#include <pthread.h>

#include <array>
#include <cstdlib>
#include <mutex>
#include <new>
#include <utility>

namespace affinity::enforce {

class mutex {
public:
    void lock() { ::pthread_mutex_lock(&native_); }
    void unlock() { ::pthread_mutex_unlock(&native_); }

private:
    pthread_mutex_t native_ = PTHREAD_MUTEX_INITIALIZER;
};

/// A pointer, an array and a handle may have the same value. The `overhead` is what a context's limits take.
enum class kind { pointer, array, physical, mapping, overhead };

struct allocation {
    kind type{};
    handle key = 0;
    int device = 0;
    std::size_t bytes = 0;
    handle context = 0;  ///< whose end frees it, if any
    handle physical = 0; ///< what a mapping maps
    bool pooled = false; ///< whether it is stream-ordered
};

/// No driver call is made under its lock. So another thread may be given an address again before its free is
/// recorded. Therefore a free takes the time before it calls the driver, and spares whatever was added since.
class ledger {
public:
    static constexpr int most_devices = 256;
    using time = std::uint64_t;

    [[nodiscard]] static bool is_device(int device) { return device >= 0 && device < most_devices; }
    [[nodiscard]] time now() const { return clock_; }
    [[nodiscard]] const std::atomic<std::size_t>& used(int device) const {
        return used_[static_cast<std::size_t>(device)];
    }
    [[nodiscard]] std::size_t pooled(int device) const { return pooled_[static_cast<std::size_t>(device)]; }

    /// Counts `bytes`, unless that would pass `limit`.
    [[nodiscard]] bool reserve(int device, std::size_t bytes, std::size_t limit) {
        const std::lock_guard held{mutex_};
        if (bytes > limit - std::min<std::size_t>(limit, used(device))) return false;
        used_[static_cast<std::size_t>(device)] += bytes;
        return true;
    }
    void refund(int device, std::size_t bytes) { used_[static_cast<std::size_t>(device)] -= bytes; }

    /// Records an allocation whose bytes were reserved. An older one with its key has evidently been freed.
    void add(const allocation& made) {
        void* memory = std::malloc(sizeof(node));
        const std::lock_guard held{mutex_};
        if (node** old = find(made.type, made.key, now())) erase(old);
        if (memory == nullptr) return made.type == kind::mapping ? void() : refund(made.device, made.bytes);
        if (made.pooled) pooled_[static_cast<std::size_t>(made.device)] += made.bytes;
        node*& first = bucket(made.key);
        first = new (memory) node{made, first, clock_++};
        if (node** mapped = made.type == kind::mapping ? find(kind::physical, made.physical, now()) : nullptr)
            ++(*mapped)->references;
    }

    /// Physical memory lasts until it has been released as often as it was created, retained and mapped.
    void retain(handle physical) {
        const std::lock_guard held{mutex_};
        if (node** link = find(kind::physical, physical, now())) ++(*link)->references;
    }

    /// Gives whether it was stream-ordered.
    bool release(kind type, handle key, time before) {
        const std::lock_guard held{mutex_};
        node** link = find(type, key, before);
        const bool was_pooled = link != nullptr && (*link)->what.pooled;
        if (link != nullptr && --(*link)->references == 0) erase(link);
        return was_pooled;
    }

    [[nodiscard]] std::size_t bytes_of(kind type, handle key) {
        const std::lock_guard held{mutex_};
        node** link = find(type, key, now());
        return link != nullptr ? (*link)->what.bytes : 0;
    }
    /// Changes the size of an allocation, whatever the limit.
    void resize(const allocation& now_is) {
        used_[static_cast<std::size_t>(now_is.device)] += now_is.bytes;
        add(now_is);
    }

    /// One call may unmap several adjacent mappings.
    void unmap(handle address, std::size_t bytes, time before) {
        const std::lock_guard held{mutex_};
        for (handle next = address; next - address < bytes;) {
            node** link = find(kind::mapping, next, before);
            if (link == nullptr) {
                return erase_if([&](const node& at) {
                    return at.what.type == kind::mapping && at.what.key - address < bytes && at.added < before;
                });
            }
            next += (*link)->what.bytes;
            erase(link);
        }
    }

    void end_context(handle context, time before) {
        const std::lock_guard held{mutex_};
        erase_if([&](const node& at) { return context != 0 && at.what.context == context && at.added < before; });
    }

private:
    struct node {
        allocation what;
        node* next;
        time added;
        std::size_t references = 1;
    };
    static constexpr unsigned bucket_bits = 16;

    node*& bucket(handle key) { return buckets_[(key * 0x9e3779b97f4a7c15U) >> (64 - bucket_bits)]; }

    node** find(kind type, handle key, time before) {
        for (node** link = &bucket(key); *link != nullptr; link = &(*link)->next)
            if ((*link)->what.type == type && (*link)->what.key == key && (*link)->added < before) return link;
        return nullptr;
    }

    void erase(node** link) {
        const node gone = **link;
        std::free(std::exchange(*link, gone.next));
        if (gone.what.pooled) pooled_[static_cast<std::size_t>(gone.what.device)] -= gone.what.bytes;
        if (gone.what.type != kind::mapping) return refund(gone.what.device, gone.what.bytes);
        node** mapped = find(kind::physical, gone.what.physical, gone.added);
        if (mapped != nullptr && --(*mapped)->references == 0) erase(mapped);
    }

    template <class Predicate>
    void erase_if(Predicate doomed) {
        for (node*& first : buckets_) {
            for (node** link = &first; *link != nullptr;) {
                if (doomed(**link)) {
                    erase(link);
                    link = &first; // erasing a mapping may erase the node that `link` lay in
                } else {
                    link = &(*link)->next;
                }
            }
        }
    }

    mutex mutex_;
    std::atomic<time> clock_{0};
    std::array<std::atomic<std::size_t>, most_devices> used_{}, pooled_{};
    std::array<node*, std::size_t{1} << bucket_bits> buckets_{};
};

} // namespace affinity::enforce
