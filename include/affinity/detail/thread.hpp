#pragma once

#include <affinity/api/error.hpp>

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <ctime>
#include <mutex>
#include <new>

// Threads and processes, with no global state: inline variables are duplicated across shared objects.
namespace AFFINITY_NAMESPACE::detail {

/// Names the calling thread among those alive. It is an aligned address, so never below 4 and never odd.
[[nodiscard]] inline std::uintptr_t this_thread() { return static_cast<std::uintptr_t>(::pthread_self()); }

/// One pointer for each thread, null at first, that belongs to an object.
class thread_slot {
public:
    thread_slot() {
        if (::pthread_key_create(&key_, nullptr) != 0)
            throw usage_error{"the process has run out of thread-specific keys. Close contexts that are not needed."};
    }
    thread_slot(const thread_slot&) = delete;
    thread_slot& operator=(const thread_slot&) = delete;
    ~thread_slot() { ::pthread_key_delete(key_); }

    [[nodiscard]] void* get() const { return ::pthread_getspecific(key_); }
    void set(const void* value) const {
        if (::pthread_setspecific(key_, value) != 0) throw std::bad_alloc{};
    }

private:
    pthread_key_t key_{};
};

/// Call with a rising count while waiting: spins at first, then gives the core away.
inline void back_off(unsigned attempt) {
    constexpr timespec nap{0, 50000};
    if (attempt > 4096) {
        ::nanosleep(&nap, nullptr);
    } else if (attempt > 2048) {
        ::sched_yield();
    } else {
#if defined(__x86_64__)
        __asm__ __volatile__("pause");
#endif
    }
}

/// One atomic exchange when free, which a mutex cannot match. For short sections.
class spin_lock {
public:
    void lock() {
        if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]]
            wait();
    }
    [[nodiscard]] bool try_lock() { return !held_.exchange(true, std::memory_order_acquire); }
    void unlock() { held_.store(false, std::memory_order_release); }

private:
    [[gnu::noinline]] void wait() {
        for (unsigned attempt = 0;; ++attempt) {
            if (!held_.load(std::memory_order_relaxed) && !held_.exchange(true, std::memory_order_acquire)) return;
            back_off(attempt);
        }
    }

    std::atomic<bool> held_{false};
};

/// Tells the process that made it from a forked child, with no system call where the kernel can wipe a page on fork.
class fork_guard {
public:
    fork_guard() : page_{::mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)} {
        if (page_ == MAP_FAILED) throw std::bad_alloc{};
        constexpr int wipe_on_fork = 18; // MADV_WIPEONFORK, which older headers lack
        *static_cast<bool*>(page_) = ::madvise(page_, 1, wipe_on_fork) == 0;
    }
    fork_guard(const fork_guard&) = delete;
    fork_guard& operator=(const fork_guard&) = delete;
    ~fork_guard() { ::munmap(page_, 1); }

    [[nodiscard]] bool in_child() const { return !*flag() && ::getpid() != creator_; }

    /// While this reads true, the process is not a forked child.
    [[nodiscard]] const bool* flag() const { return static_cast<const bool*>(page_); }

    void require_parent() const {
        if (in_child()) [[unlikely]]
            refuse();
    }

private:
    [[noreturn, gnu::noinline]] static void refuse() {
        throw usage_error{"this process was forked after its device_context was made, and a GPU context does not "
                          "survive a fork. Fork first, or start the child with exec."};
    }

    void* page_;
    pid_t creator_ = ::getpid();
};

/// Seconds on a clock that never steps.
[[nodiscard]] inline double monotonic_seconds() {
    timespec now{};
    ::clock_gettime(CLOCK_MONOTONIC, &now);
    return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

/// Whether `holds()` came true within `seconds`.
template <class Condition>
bool wait_until(double seconds, Condition holds) {
    if (holds()) return true;
    const double deadline = monotonic_seconds() + seconds;
    for (unsigned attempt = 0; monotonic_seconds() < deadline; back_off(attempt++))
        if (holds()) return true;
    return false;
}

} // namespace AFFINITY_NAMESPACE::detail
