#pragma once

#include <affinity/backends/simulator/hardware.hpp>
#include <affinity/backends/simulator/stream.hpp>
#include <affinity/core/system/node_reader.hpp>

namespace AFFINITY_NAMESPACE::detail {

[[noreturn]] inline void refuse_simulated(std::string_view call, std::string_view cause) {
    throw backend_error{formatted("simulated {} failed: {}.", call, cause)};
}

/// From `allocate`, from `allocate_pinned`, or the program's own and given to `pin`.
enum class simulated_memory { device, pinned, registered };

/// The state of one simulated rank's GPU runtime. All but `current` and the constant members need `mutex`.
class simulated_process {
public:
    struct allocation {
        std::size_t bytes;
        simulated_memory kind;
        int ordinal;
    };
    template <class Object>
    using objects = std::map<const void*, std::unique_ptr<Object>>;

    simulated_process(std::shared_ptr<simulated_hardware> machine, std::size_t rank)
        : hardware{std::move(machine)}, record{hardware->ranks[rank]}, rank_{rank}, contexts_(record.devices.size()) {}
    ~simulated_process() {
        streams.clear();                    // work that nobody waited for never runs
        if (::getpid() != creator_) return; // after a fork, the shared counters are the parent's to change
        for (const device_info& device : record.devices) destroy_context(device.ordinal);
    }

    [[nodiscard]] std::optional<int> current() const {
        if (const simulated_thread_state own = threads->own(); own.has_device) return own.ordinal;
        return hardware->behaviour.threads_start_on_device_0 ? std::optional{0} : std::nullopt;
    }

    /// Under HIP's rule, choosing a device creates no context.
    void set_current(std::optional<int> device) {
        if (device) static_cast<void>(entry(*device));
        if (device && !hardware->behaviour.threads_start_on_device_0) create_context(*device);
        threads->exchange(&simulated_thread_state::ordinal, device.value_or(0));
        threads->exchange(&simulated_thread_state::has_device, device.has_value());
    }

    /// The device that a call acts on. As in the real runtimes, a thread that chose none makes a context on device 0.
    int use_current_device() {
        const int ordinal = current().value_or(0);
        create_context(ordinal);
        set_current(ordinal);
        return ordinal;
    }

    void destroy_context(int ordinal) {
        context& state = contexts_[entry(ordinal)];
        if (!state.exists) return;
        const auto is_here = [&](const auto& next) { return next.second->ordinal == ordinal; };
        std::erase_if(streams, is_here);
        std::erase_if(events, is_here);
        std::erase_if(graphs, is_here);
        for (auto next = allocations.begin(); next != allocations.end();)
            if (const auto& [pointer, block] = *next++; block.ordinal == ordinal) release(pointer);
        usage(ordinal).used_bytes -= state.used_bytes;
        --usage(ordinal).contexts;
        state = {.incarnation = state.incarnation + 1};
    }

    [[nodiscard]] bool has_context(int ordinal) const { return contexts_[entry(ordinal)].exists; }
    [[nodiscard]] std::uint64_t incarnation(int ordinal) const { return contexts_[entry(ordinal)].incarnation; }
    [[nodiscard]] std::size_t used_bytes(int ordinal) const { return contexts_[entry(ordinal)].used_bytes; }
    [[nodiscard]] shared_usage::counters& usage(int ordinal) const { return (*hardware->usage)[physical(ordinal)]; }
    [[nodiscard]] std::size_t free_bytes(int ordinal) const {
        return minus_or_zero(hardware->devices[physical(ordinal)].free_bytes, usage(ordinal).used_bytes);
    }

    /// Sets `used_bytes` and `processes` as NVML would: what the snapshot says of others, and the simulated processes.
    void read_usage(device_info& device) const {
        const shared_usage::counters& all = usage(device.ordinal);
        // A snapshot's free memory may lack only the contexts of the job that saved it.
        const std::size_t lacking =
            minus_or_zero(device.total_bytes, hardware->devices[physical(device.ordinal)].free_bytes);
        if (device.integrated || (record.measured && !device.used_bytes && all.contexts == 0)) return;
        const std::size_t typed =
            device.used_bytes.value_or(!record.measured && lacking > device.total_bytes / 8 ? lacking : 0);
        device.used_bytes = std::min(typed + all.used_bytes, device.total_bytes);
        const std::size_t own = used_bytes(device.ordinal);
        if (has_context(device.ordinal)) device.processes.push_back({.pid = creator_, .bytes = own, .own = true});
        if (all.contexts > (has_context(device.ordinal) ? 1 : 0))
            device.processes.push_back({.bytes = minus_or_zero(all.used_bytes, own)});
    }

    /// Null when there is no room. Pages that are never touched cost nothing, so a laptop can play an 80 GiB device.
    [[nodiscard]] void* allocate(std::size_t bytes, simulated_memory kind) {
        const allocation block{bytes, kind, use_current_device()};
        if (bytes == 0 || !count_in(block)) return nullptr;
        void* memory =
            ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        try {
            if (memory == MAP_FAILED) throw std::bad_alloc{};
            allocations.emplace(memory, block);
        } catch (const std::bad_alloc&) {
            if (memory != MAP_FAILED) ::munmap(memory, bytes);
            count_out(block);
            throw;
        }
        return memory;
    }

    /// `pointer` is a key of `allocations`.
    void release(const void* pointer) {
        const allocation block = allocations.extract(pointer).mapped();
        if (block.kind == simulated_memory::registered) return;
        count_out(block);
        ::munmap(const_cast<void*>(pointer), block.bytes);
    }

    /// The allocation that `address` points into, or null.
    [[nodiscard]] const allocation* find(const void* address) const {
        auto after = allocations.upper_bound(address);
        if (after == allocations.begin()) return nullptr;
        --after;
        const auto offset = reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(after->first);
        return offset < after->second.bytes ? &after->second : nullptr;
    }

    /// Takes every stream out of a capture that the caller keeps alive.
    void stop_capturing(const simulated_capture& capture) {
        std::erase_if(capturing_streams, [&](simulated_stream* stream) {
            if (stream->capture.get() != &capture) return false;
            stream->capture.reset();
            stream->dependencies.clear();
            return true;
        });
    }

    const std::shared_ptr<simulated_hardware> hardware;
    const rank_record& record;
    /// In a launch, a real process that plays its rank twice is one rank, as two libraries in a program are.
    const recorded_node node{record, hardware->claims_path,
                             hardware->usage->is_shared() ? static_cast<std::uintptr_t>(record.rank)
                                                          : reinterpret_cast<std::uintptr_t>(this)};
    const std::shared_ptr<const simulated_threads> threads = std::make_shared<simulated_threads>();
    std::mutex mutex;
    std::map<const void*, allocation> allocations;
    objects<simulated_stream> streams;
    objects<simulated_event> events;
    objects<simulated_graph> graphs;
    objects<simulated_handle> handles; ///< a reset takes only their memory
    std::set<simulated_stream*> capturing_streams;
    std::uint64_t streams_made = 0;
    std::uint64_t captures_begun = 0;
    std::size_t calls = 0;
    std::size_t calls_from_callbacks = 0;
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
        refuse_simulated("call", formatted("there is no device {}", ordinal));
    }
    [[nodiscard]] std::size_t physical(int ordinal) const { return hardware->of_entry[rank_][entry(ordinal)]; }

    /// Counts a block against its device or the pinned limit, if it fits.
    [[nodiscard]] bool count_in(const allocation& block) {
        if (block.kind == simulated_memory::pinned) {
            if (block.bytes > hardware->behaviour.pinned_bytes - pinned_bytes_) return false;
            pinned_bytes_ += block.bytes;
            return true;
        }
        const std::size_t capacity = hardware->devices[physical(block.ordinal)].free_bytes;
        std::size_t used = usage(block.ordinal).used_bytes;
        do {
            if (block.bytes > minus_or_zero(capacity, used)) return false;
        } while (!usage(block.ordinal).used_bytes.compare_exchange_weak(used, used + block.bytes));
        contexts_[entry(block.ordinal)].used_bytes += block.bytes;
        return true;
    }
    void count_out(const allocation& block) {
        if (block.kind == simulated_memory::pinned) {
            pinned_bytes_ -= block.bytes;
            return;
        }
        usage(block.ordinal).used_bytes -= block.bytes;
        contexts_[entry(block.ordinal)].used_bytes -= block.bytes;
    }

    void create_context(int ordinal) {
        if (has_context(ordinal)) return;
        const physical_device& device = hardware->devices[physical(ordinal)];
        const bool busy = (usage(ordinal).contexts++ > 0 && device.exclusive) || device.prohibited;
        if (busy || !count_in({hardware->behaviour.context_bytes, simulated_memory::device, ordinal})) {
            --usage(ordinal).contexts;
            refuse_simulated("context creation",
                             formatted("device {} is {}", ordinal, busy ? "busy or unavailable" : "full"));
        }
        contexts_[entry(ordinal)].exists = true;
    }

    std::size_t rank_;
    std::vector<context> contexts_;
    std::size_t pinned_bytes_ = 0;
    pid_t creator_ = ::getpid();
};

} // namespace AFFINITY_NAMESPACE::detail
