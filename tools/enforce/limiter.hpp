#pragma once

// What each kind of hook does, for either vendor. `driver_call` makes the call that the program asked for.

#include "account.hpp"
#include "pools.hpp"

namespace affinity::enforce {

inline constexpr int no_device = -1;
inline constexpr handle legacy_stream = 1, per_thread_stream = 2;

/// The stream that a function for per-thread default streams means.
[[nodiscard]] constexpr handle per_thread(handle stream) { return stream == 0 ? per_thread_stream : stream; }

using gpu_name = std::array<char, 40>;

/// `CUmemLocation` and `hipMemLocation`.
struct location {
    int type, id;
};

/// How the properties of pools and of physical memory begin, for both vendors.
struct properties {
    int type, handle_types;
    location place;
};

/// Host memory and managed memory belong to no device.
[[nodiscard]] inline int device_of(const properties* wanted) {
    constexpr int pinned = 1, uncached = 0x40000000, on_device = 1; // only HIP has the second
    const bool is_plain = wanted != nullptr && (wanted->type == pinned || wanted->type == uncached);
    return is_plain && wanted->place.type == on_device ? wanted->place.id : no_device;
}

template <class Vendor>
class limiter {
public:
    /// Plain and pitched memory, and arrays: they lie on the current device, and end with its context.
    status allocate(kind type, handle* made, std::size_t bytes, auto driver_call) {
        if (!counts()) return driver_call();
        const allocation wanted{type, 0, current_device(), footprint(bytes, Vendor::page), Vendor::current_context()};
        if (bytes >= Vendor::page) count_stacks(wanted.device);
        return charge(wanted, made, driver_call);
    }

    /// `pool` is 0 for the current pool of the stream's device.
    status allocate_on_stream(handle* made, std::size_t bytes, handle pool, handle stream, auto driver_call) {
        if (!counts()) return driver_call();
        if (is_capturing(stream)) return allocate_in_graph(made, bytes, driver_call);
        int device = device_of_stream(stream);
        if (pool == 0 && ledger::is_device(device))
            without_disturbing_captures<Vendor>([&] { call<Vendor::get_pool>(&pool, device); });
        if (pool != 0 && ledger::is_device(device)) device = pools_.locate(pool, device);
        return charge({.type = kind::pointer, .device = device, .bytes = round_up(bytes, alignment), .pooled = true},
                      made, driver_call);
    }

    /// A graph's memory is taken when the graph is launched, so only what could never fit is refused here.
    status allocate_in_graph(handle* made, std::size_t bytes, auto driver_call) {
        gpu_account* account = counts() ? account_of(current_device()) : nullptr;
        has_graph_memory_ = true;
        if (account == nullptr || bytes <= account->limit) return driver_call();
        return refuse(current_device(), bytes, made);
    }

    /// An upload takes the graph's memory and runs nothing. The driver keeps that memory for later launches.
    status launch_graph(handle stream, auto upload, auto driver_call) {
        if (!counts() || is_capturing(stream)) return driver_call();
        const int device = device_of_stream(stream);
        if (account_of(device) == nullptr) return driver_call();
        for (int attempt = 0; has_graph_memory_ && upload() == success; ++attempt) {
            const std::size_t missing = count_graphs(device, false);
            if (missing == 0) break;
            trim_graphs(device);
            if (attempt == 1) return refuse(device, missing, nullptr);
        }
        const status result = driver_call();
        count_graphs(device, true); // for allocations that no hook has seen
        return result;
    }
    status after_graph_trim(int device, auto driver_call) {
        return after(driver_call, [&](ledger::time) { count_graphs(device, true); });
    }

    /// Threads' stacks, the kernels' heap and their buffer for printf.
    status set_limit(int which, std::size_t value, auto driver_call) {
        const int device = counts() ? current_device() : no_device;
        const std::size_t bytes = account_of(device) != nullptr ? Vendor::overhead_of(which, value, device) : 0;
        const handle context = ledger::is_device(device) ? Vendor::current_context() : 0;
        const allocation wanted{kind::overhead, context + static_cast<handle>(which), device, bytes, context};
        const std::size_t more = detail::minus_or_zero(bytes, ledger_.bytes_of(wanted.type, wanted.key));
        if (more > 0 && !reserve(device, more, false)) return refuse(device, more, nullptr);
        const status result = driver_call();
        if (result == success && account_of(device) != nullptr) ledger_.resize(wanted);
        if (more > 0) ledger_.refund(device, more);
        settle(false);
        return result;
    }

    status create_physical(handle* made, std::size_t bytes, int device, auto driver_call) {
        return counts() ? charge({kind::physical, 0, device, bytes}, made, driver_call) : driver_call();
    }

    status release(kind type, handle key, auto driver_call) {
        return after(driver_call, [&](ledger::time before) { settle(ledger_.release(type, key, before)); });
    }

    status retain(const handle* physical, auto driver_call) {
        return after(driver_call, [&](ledger::time) { ledger_.retain(*physical); });
    }

    status map(handle address, std::size_t bytes, handle physical, auto driver_call) {
        return after(driver_call, [&](ledger::time) { ledger_.add({kind::mapping, address, 0, bytes, 0, physical}); });
    }

    status unmap(handle address, std::size_t bytes, auto driver_call) {
        return after(driver_call, [&](ledger::time before) {
            ledger_.unmap(address, bytes, before);
            settle(false);
        });
    }

    /// `has_ended()` is asked after the call.
    status end_context(handle context, auto has_ended, auto driver_call) {
        return after(driver_call, [&](ledger::time before) {
            if (has_ended()) ledger_.end_context(context, before);
            settle(false);
        });
    }

    status create_pool(const handle* made, int device, auto driver_call) {
        return after(driver_call, [&](ledger::time) { pools_.locate(*made, device); });
    }

    status destroy_pool(handle pool, auto driver_call) {
        if (counts()) pools_.forget(pool);
        return driver_call();
    }

    /// Of the current device. Either pointer may be null.
    status report(std::size_t* free, std::size_t* total, auto driver_call) {
        return after(driver_call, [&](ledger::time) {
            const int device = current_device();
            gpu_account* account = account_of(device);
            if (account == nullptr || account->limit == SIZE_MAX) return;
            count_stacks(device);
            if (has_graph_memory_) count_graphs(device, true);
            settle(false);
            const gpu_account::figures own = account->read(ledger_.used(device), free != nullptr ? *free : 0, true);
            if (total != nullptr) *total = std::min(*total, own.total);
            if (free != nullptr) *free = std::min(*free, detail::minus_or_zero(own.total, own.used));
        });
    }
    status report_total(std::size_t* total, int device, auto driver_call) {
        return after(driver_call, [&](ledger::time) {
            if (const gpu_account* account = account_of(device)) *total = std::min(*total, account->limit);
        });
    }

    /// In a forked child: drops what the parent had, and any lock that one of its threads held.
    void forget_parent() {
        if (device_end_ > 0) new (this) limiter;
    }

    [[nodiscard]] static int current_device() {
        int device = no_device;
        return call<Vendor::get_device>(&device) == success ? device : no_device;
    }

private:
    [[nodiscard]] static bool counts() { return !in_driver && is_counting(); }

    [[nodiscard]] gpu_account* account_of(int device) {
        if (!ledger::is_device(device)) return nullptr;
        std::atomic<gpu_account*>& known = accounts_[static_cast<std::size_t>(device)];
        if (known == nullptr) known = account_on(Vendor::name_of(device).data(), device);
        for (int end = device_end_; end <= device && !device_end_.compare_exchange_weak(end, device + 1);) {
        }
        return known;
    }

    [[nodiscard]] static bool is_capturing(handle stream) {
        int capturing = 0;
        return stream > legacy_stream && call<Vendor::is_capturing>(stream, &capturing) == success && capturing != 0;
    }
    /// The current device stands in where the driver is too old to be asked.
    [[nodiscard]] static int device_of_stream(handle stream) {
        int device = no_device;
        return stream > per_thread_stream && call<Vendor::get_stream_device>(stream, &device) == success
                   ? device
                   : current_device();
    }

    /// Counts `bytes`, if the process and its rank's account have room.
    [[nodiscard]] bool reserve(int device, std::size_t bytes, bool pooled) {
        gpu_account& account = *account_of(device);
        if (!ledger_.reserve(device, bytes, account.limit)) return false;
        if (account.cover(ledger_.used(device), pooled, false)) return true;
        ledger_.refund(device, bytes);
        return false;
    }
    status refuse(int device, std::size_t bytes, handle* made) {
        if (made != nullptr) *made = 0;
        account_of(device)->refuse(bytes, ledger_.used(device));
        return Vendor::refuse();
    }
    /// Brings the accounts in line with the ledger.
    void settle(bool pooled) {
        for (int device = 0; device < device_end_; ++device)
            if (gpu_account* account = accounts_[static_cast<std::size_t>(device)]) {
                account->lower(ledger_.used(device), pooled);
                static_cast<void>(account->cover(ledger_.used(device), false, true));
            }
    }

    /// Counts what the driver keeps for graphs. Gives what does not fit, unless it `must` be counted.
    std::size_t count_graphs(int device, bool must) {
        constexpr int reserved_now = 2;
        std::uint64_t bytes = 0;
        if (account_of(device) == nullptr) return 0;
        const std::lock_guard locked{graphs_mutex_};
        without_disturbing_captures<Vendor>([&] { call<Vendor::graph_memory>(device, reserved_now, &bytes); });
        std::size_t& counted = graph_bytes_[static_cast<std::size_t>(device)];
        if (bytes == counted) return 0;
        has_graph_memory_ = true;
        if (bytes < counted) ledger_.refund(device, counted - bytes);
        if (bytes > counted &&
            !(must ? ledger_.reserve(device, bytes - counted, SIZE_MAX) : reserve(device, bytes - counted, false)))
            return bytes - counted;
        counted = bytes;
        settle(false);
        trim_pools(device);
        return 0;
    }
    void trim_graphs(int device) {
        without_disturbing_captures<Vendor>([&] { call<Vendor::trim_graph_memory>(device); });
        count_graphs(device, true);
    }
    void trim_pools(int device) {
        pools_.trim(device, ledger_.pooled(device),
                    detail::minus_or_zero(account_of(device)->limit, ledger_.used(device)));
    }

    /// The driver grows the stacks by itself for a kernel that needs more.
    void count_stacks(int device) {
        constexpr int stack_size = 0;
        std::size_t value = 0;
        if (account_of(device) == nullptr) return;
        without_disturbing_captures<Vendor>([&] { call<Vendor::get_limit>(&value, stack_size); });
        const handle context = Vendor::current_context();
        const allocation stacks{kind::overhead, context, device, Vendor::overhead_of(stack_size, value, device),
                                context};
        if (stacks.bytes != ledger_.bytes_of(stacks.type, stacks.key)) ledger_.resize(stacks);
    }

    /// A pool reuses what it keeps, so pools are trimmed after an allocation from one, and before any other.
    status charge(allocation wanted, handle* made, auto driver_call) {
        const int device = wanted.device;
        if (made == nullptr || wanted.bytes == 0 || account_of(device) == nullptr) return driver_call();
        if (!reserve(device, wanted.bytes, wanted.pooled)) {
            if (has_graph_memory_) trim_graphs(device);
            if (!has_graph_memory_ || !reserve(device, wanted.bytes, wanted.pooled))
                return refuse(device, wanted.bytes, made);
        }
        if (!wanted.pooled) trim_pools(device);
        if (const status result = driver_call(); result != success) {
            ledger_.refund(device, wanted.bytes);
            settle(false);
            return result;
        }
        wanted.key = *made;
        ledger_.add(wanted);
        if (wanted.pooled) trim_pools(device);
        return success;
    }

    /// Makes the call, and if it succeeds tells `record` when it began.
    status after(auto driver_call, auto record) {
        const bool counted = counts();
        const ledger::time before = ledger_.now();
        const status result = driver_call();
        if (result == success && counted) record(before);
        return result;
    }

    ledger ledger_;
    pool_list<Vendor> pools_;
    std::array<std::atomic<gpu_account*>, ledger::most_devices> accounts_{};
    std::atomic<int> device_end_{0}; ///< past the last of `accounts_` in use
    std::atomic<bool> has_graph_memory_{false};
    mutex graphs_mutex_;
    std::array<std::size_t, ledger::most_devices> graph_bytes_{};
};

} // namespace affinity::enforce
