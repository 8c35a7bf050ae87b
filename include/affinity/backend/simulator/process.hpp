#pragma once

#include <affinity/backend/backend.hpp>
#include <affinity/backend/simulator/hardware.hpp>
#include <affinity/backend/simulator/stream.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// The GPU runtime of one simulated rank. All but `current` needs the lock that `enter` takes.
class simulated_process {
public:
    struct allocation {
        std::size_t bytes;
        pointer_home home;

        [[nodiscard]] bool is_on_device() const { return home.where == pointer_home::kind::device; }
    };

    simulated_process(std::shared_ptr<simulated_hardware> machine, std::size_t rank)
        : hardware{std::move(machine)}, record{hardware->ranks[rank]}, rank_{rank}, contexts_(record.devices.size()) {}
    simulated_process(const simulated_process&) = delete;
    simulated_process& operator=(const simulated_process&) = delete;
    ~simulated_process() {
        streams.clear();                    // work that nobody waited for never runs
        if (::getpid() != creator_) return; // the ledger's entries are the parent's
        for (const device_info& device : record.devices) destroy_context(device.ordinal);
    }

    /// Starts a call: counts it, and fails it if that was asked for.
    holding<spin_lock> enter(std::string_view call) {
        bool fails = false;
        {
            const holding locked{lock};
            ++calls;
            fails =
                (failing_call.empty() || failing_call == call) && calls_until_failure > 0 && --calls_until_failure == 0;
        }
        if (fails) refuse(call, "a failure was injected");
        return holding{lock};
    }

    [[noreturn]] static void refuse(std::string_view call, std::string_view cause) {
        throw backend_error{fmt::format("simulated {} failed: {}.", call, cause)};
    }

    [[nodiscard]] std::optional<int> current() const {
        if (const void* device = current_.get()) return static_cast<const device_info*>(device)->ordinal;
        return hardware->behaviour.threads_start_on_device_0 ? std::optional{0} : std::nullopt;
    }

    /// Under HIP's rule, choosing a device creates nothing.
    void set_current(int ordinal) {
        if (!hardware->behaviour.threads_start_on_device_0) create_context(ordinal);
        current_.set(&record.devices[entry(ordinal)]);
    }

    void unbind() { current_.set(nullptr); }

    /// The device that a call acts on. As in the real runtimes, a thread that chose none makes a context on device 0.
    int touch() {
        const int ordinal = current().value_or(0);
        create_context(ordinal);
        current_.set(&record.devices[entry(ordinal)]);
        return ordinal;
    }

    void destroy_context(int ordinal) {
        context& state = contexts_[entry(ordinal)];
        if (!state.exists) return;
        finish(ordinal, false);
        std::erase_if(streams, [&](const auto& next) { return next.second->ordinal == ordinal; });
        std::erase_if(events, [&](const auto& next) { return next.second->ordinal == ordinal; });
        std::erase_if(allocations, [&](const auto& next) {
            const bool here = next.second.home.ordinal == ordinal;
            if (here && next.second.is_on_device()) ::munmap(const_cast<void*>(next.first), next.second.bytes);
            return here;
        });
        account(ordinal).used_bytes -= state.used_bytes;
        --account(ordinal).contexts;
        state = {.incarnation = state.incarnation + 1};
    }

    [[nodiscard]] bool has_context(int ordinal) const { return contexts_[entry(ordinal)].exists; }
    [[nodiscard]] std::uint64_t incarnation(int ordinal) const { return contexts_[entry(ordinal)].incarnation; }
    [[nodiscard]] std::size_t used_bytes(int ordinal) const { return contexts_[entry(ordinal)].used_bytes; }
    [[nodiscard]] ledger::account& account(int ordinal) const { return (*hardware->accounts)[physical(ordinal)]; }
    [[nodiscard]] std::size_t free_bytes(int ordinal) const {
        return minus_or_zero(hardware->devices[physical(ordinal)].free_bytes, account(ordinal).used_bytes);
    }

    /// Null when the device is full. Pages that are never touched cost nothing, so a laptop can play an 80 GiB device.
    [[nodiscard]] void* allocate(std::size_t bytes) {
        const int ordinal = touch();
        if (bytes == 0 || !take(ordinal, bytes)) return nullptr;
        void* memory =
            ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        const pointer_home home{pointer_home::kind::device, ordinal};
        if (memory != MAP_FAILED && attempt([&] { allocations.insert({memory, {bytes, home}}); })) return memory;
        if (memory != MAP_FAILED) ::munmap(memory, bytes);
        give(ordinal, bytes);
        throw std::bad_alloc{};
    }
    void deallocate(void* pointer) {
        const auto found = allocations.find(pointer);
        if (found == allocations.end() || !found->second.is_on_device()) refuse("deallocate", "unknown pointer");
        finish(found->second.home.ordinal, false);
        give(found->second.home.ordinal, found->second.bytes);
        ::munmap(pointer, found->second.bytes);
        allocations.erase(found);
    }

    void finish(int ordinal, bool only_blocking) {
        for (const auto& [name, stream] : streams)
            if (stream->ordinal == ordinal && (stream->blocking || !only_blocking)) stream->finish();
    }

    /// The allocation that `address` points into, or null.
    [[nodiscard]] const std::pair<const void* const, allocation>* find(const void* address) const {
        auto after = allocations.upper_bound(address);
        if (after == allocations.begin()) return nullptr;
        --after;
        const auto offset = reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(after->first);
        return offset < after->second.bytes ? &*after : nullptr;
    }

    const std::shared_ptr<simulated_hardware> hardware;
    const rank_record& record;
    spin_lock lock;
    std::map<const void*, allocation> allocations;
    std::map<const void*, std::shared_ptr<simulated_stream>> streams;
    std::map<const void*, std::unique_ptr<simulated_event>> events;
    std::map<const void*, std::unique_ptr<simulated_blas_handle>> handles; ///< a reset takes only their memory
    std::size_t calls = 0;
    std::size_t calls_until_failure = 0;
    std::string failing_call;

private:
    struct context {
        bool exists = false;
        std::size_t used_bytes = 0;
        std::uint64_t incarnation = 1;
    };

    [[nodiscard]] std::size_t entry(int ordinal) const {
        if (const auto found = entry_of(record, ordinal)) return *found;
        refuse("call", fmt::format("there is no device {}", ordinal));
    }
    [[nodiscard]] std::size_t physical(int ordinal) const { return hardware->of_entry[rank_][entry(ordinal)]; }

    [[nodiscard]] bool take(int ordinal, std::size_t bytes) {
        const std::size_t capacity = hardware->devices[physical(ordinal)].free_bytes;
        std::size_t used = account(ordinal).used_bytes;
        do {
            if (bytes > minus_or_zero(capacity, used)) return false;
        } while (!account(ordinal).used_bytes.compare_exchange_weak(used, used + bytes));
        contexts_[entry(ordinal)].used_bytes += bytes;
        return true;
    }
    void give(int ordinal, std::size_t bytes) {
        account(ordinal).used_bytes -= bytes;
        contexts_[entry(ordinal)].used_bytes -= bytes;
    }

    void create_context(int ordinal) {
        if (has_context(ordinal)) return;
        const physical_device& device = hardware->devices[physical(ordinal)];
        const bool busy = (account(ordinal).contexts++ > 0 && device.exclusive) || device.prohibited;
        if (busy || !take(ordinal, hardware->behaviour.context_bytes)) {
            --account(ordinal).contexts;
            refuse("context creation", fmt::format("device {} is {}", ordinal, busy ? "busy or unavailable" : "full"));
        }
        contexts_[entry(ordinal)].exists = true;
    }

    std::size_t rank_;
    std::vector<context> contexts_;
    thread_slot current_;
    pid_t creator_ = ::getpid();
};

} // namespace AFFINITY_NAMESPACE::detail
