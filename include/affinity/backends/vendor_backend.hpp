#pragma once

#include <affinity/backends/reset_detector.hpp>

#include <pthread.h>

#include <memory>

namespace AFFINITY_NAMESPACE::detail {

/// The `backend` of any runtime that is shaped like CUDA's. `Api` only names that runtime's calls, and says how it
/// identifies devices and binds threads.
template <class Api>
class vendor_backend {
public:
    using binding = typename Api::binding;
    using stream_type = typename Api::stream_type;
    using event_type = typename Api::event_type;
    using graph_type = typename Api::graph_type;
    static constexpr std::string_view name = Api::name;

    [[nodiscard]] std::vector<device_info> devices() {
        int count = 0;
        if (const auto status = Api::device_count(&count); status != Api::success) {
            clear_error<Api>(status);
            throw_no_device({Api::prefix, "GetDeviceCount", static_cast<int>(status), Api::describe(status)});
        }
        api_.load();
        std::vector<device_info> listed;
        for (int ordinal = 0; ordinal < count; ++ordinal) listed.push_back(describe(ordinal));
        return listed;
    }

    binding open(int ordinal) const {
        check_call<Api>(Api::set_device(ordinal), "SetDevice", busy_device_advice);
        // CUDA 11 and HIP make the context only at the first call that needs it.
        check_call<Api>(Api::free(nullptr), "Free", busy_device_advice);
        return api_.current();
    }
    static void reset_device() { check(Api::reset_device(), "DeviceReset"); }
    /// The first call for a device must not run beside another call on this object.
    [[nodiscard]] std::uint64_t incarnation(binding device) const {
        if (const auto id = api_.context_id(device)) return *id;
        for (const auto& detector : detectors_)
            if (detector->device == device) return detector->saw_reset() ? 0 : 1;
        detectors_.push_back(std::make_shared<reset_detector<Api>>(api_, device));
        return 1;
    }
    [[nodiscard]] binding current() const { return api_.current(); }
    [[nodiscard]] std::optional<int> current_ordinal() const {
        if (current() == binding{}) return std::nullopt;
        int ordinal = 0;
        check(Api::get_device(&ordinal), "GetDevice");
        return ordinal;
    }
    void make_current(binding device) const { api_.make_current(device); }
    static void synchronize_device() { check(Api::synchronize_device(), "DeviceSynchronize"); }

    [[nodiscard]] static std::size_t free_memory() {
        std::size_t free = 0;
        std::size_t total = 0;
        check(Api::memory_info(&free, &total), "MemGetInfo");
        return free;
    }
    [[nodiscard]] static void* allocate(std::size_t bytes) {
        void* pointer = nullptr;
        return succeeded(Api::malloc(&pointer, bytes), Api::device_full, "Malloc") ? pointer : nullptr;
    }
    static void deallocate(void* pointer) { check(Api::free(pointer), "Free"); }
    [[nodiscard]] static pointer_home home_of(const void* pointer) {
        typename Api::pointer_attributes attributes{};
        // Some runtimes call a plain host pointer an invalid value.
        if (succeeded(Api::attributes_of(&attributes, pointer), Api::invalid_value, "PointerGetAttributes") &&
            Api::kind_of(attributes) != pointer_home::kind::host_only)
            return {Api::kind_of(attributes), attributes.device};
        int ordinal = 0, uses_pageable = 0;
        check(Api::get_device(&ordinal), "GetDevice");
        clear_error<Api>(Api::attribute_of(&uses_pageable, Api::pageable_attribute, ordinal));
        return {.is_addressable = uses_pageable != 0};
    }
    static void copy(void* to, const void* from, std::size_t bytes, stream_type stream) {
        check(Api::copy(to, from, bytes, stream), "MemcpyAsync");
    }
    static void fill(void* to, std::byte value, std::size_t bytes, stream_type stream) {
        check(Api::fill(to, static_cast<int>(value), bytes, stream), "MemsetAsync");
    }

    [[nodiscard]] static stream_type create_stream(bool blocking) {
        stream_type stream{};
        check(Api::create_stream(&stream, blocking ? 0 : Api::non_blocking), "StreamCreateWithFlags");
        return stream;
    }
    static void destroy_stream(stream_type stream) { check(Api::destroy_stream(stream), "StreamDestroy"); }
    static void synchronize_stream(stream_type stream) { check(Api::synchronize_stream(stream), "StreamSynchronize"); }
    [[nodiscard]] static bool is_per_thread(stream_type stream) { return Api::is_per_thread(stream); }
    [[nodiscard]] std::optional<int> device_of(stream_type stream) const { return api_.device_of(stream); }
    [[nodiscard]] std::optional<std::uint64_t> stream_id(stream_type stream) const { return api_.stream_id(stream); }
    /// Makes a stream usable again after a capture has failed, where the runtime does not.
    static void repair([[maybe_unused]] stream_type stream) {
        if constexpr (repairs_streams<Api>) Api::repair(stream);
    }

    [[nodiscard]] static event_type create_event() {
        event_type event{};
        check(Api::create_event(&event, Api::without_timing), "EventCreateWithFlags");
        return event;
    }
    static void destroy_event(event_type event) { check(Api::destroy_event(event), "EventDestroy"); }
    static void record(event_type event, stream_type stream) { check(Api::record(event, stream), "EventRecord"); }
    static void wait(stream_type stream, event_type event) { check(Api::wait(stream, event, 0), "StreamWaitEvent"); }
    [[nodiscard]] static bool is_done(event_type event) {
        return succeeded(Api::query_event(event), Api::not_ready, "EventQuery");
    }
    static void synchronize_event(event_type event) { check(Api::synchronize_event(event), "EventSynchronize"); }

    [[nodiscard]] static int relax_capture() { return exchange_capture_mode(Api::relaxed); }
    static void restore_capture(int mode) { exchange_capture_mode(static_cast<capture_mode>(mode)); }
    [[nodiscard]] bool is_capturing(stream_type stream) const { return api_.is_capturing(stream); }
    [[nodiscard]] std::optional<std::uint64_t> capture_id(stream_type stream) const { return api_.capture_id(stream); }
    void retain_in_capture(stream_type stream, std::shared_ptr<void> owner) const {
        auto kept = std::make_unique<std::shared_ptr<void>>(std::move(owner));
        const auto object = api_.create_user_object(kept.get(), release_on_new_thread);
        static_cast<void>(kept.release()); // NOLINT(bugprone-unused-return-value): the user object owns it
        api_.move_to_capture(object, stream);
    }
    static void begin_capture(stream_type stream) {
        check(Api::begin_capture(stream, Api::relaxed), "StreamBeginCapture");
    }
    [[nodiscard]] static graph_type end_capture(stream_type stream) {
        typename Api::captured_graph captured{};
        graph_type graph{};
        check(Api::end_capture(stream, &captured), "StreamEndCapture");
        const status_type instantiated = Api::instantiate(&graph, captured);
        clear_error<Api>(Api::destroy_captured(captured));
        check(instantiated, "GraphInstantiate");
        return graph;
    }
    static void launch(graph_type graph, stream_type stream) { check(Api::launch(graph, stream), "GraphLaunch"); }
    static void destroy_graph(graph_type graph) { check(Api::destroy_graph(graph), "GraphExecDestroy"); }

    [[nodiscard]] static void* allocate_pinned(std::size_t bytes) {
        void* pointer = nullptr;
        return succeeded(Api::malloc_pinned(&pointer, bytes), Api::device_full, Api::malloc_pinned_name) ? pointer
                                                                                                         : nullptr;
    }
    static void deallocate_pinned(void* pointer) { check(Api::free_pinned(pointer), Api::free_pinned_name); }
    static void pin(void* pointer, std::size_t bytes) {
        check(Api::pin(pointer, bytes, Api::portable), "HostRegister");
    }
    static void unpin(void* pointer) { check(Api::unpin(pointer), "HostUnregister"); }
    [[nodiscard]] static bool can_access_peer(int ordinal, int peer) {
        int can = 0;
        if (ordinal != peer) check(Api::can_access_peer(&can, ordinal, peer), "DeviceCanAccessPeer");
        return can != 0;
    }
    [[nodiscard]] static bool is_exportable(const void* pointer) {
        typename Api::ipc_handle handle{};
        const auto status = Api::export_memory(&handle, const_cast<void*>(pointer));
        clear_error<Api>(status);
        return status == Api::success;
    }

private:
    using status_type = typename Api::status;
    using capture_mode = std::remove_const_t<decltype(Api::relaxed)>;

    static void check(status_type status, std::string_view call) {
        check_call<Api>(status, call, status == Api::capture_invalidated ? Api::capture_advice : "");
    }

    /// False for the `expected` failure, and throws for any other.
    [[nodiscard]] static bool succeeded(status_type status, status_type expected, std::string_view call) {
        if (status != expected) check(status, call);
        clear_error<Api>(status);
        return status != expected;
    }

    /// The runtime's own thread may not call the runtime, and the owner's destructor may have to.
    static void release_on_new_thread(void* kept) {
        const auto release = [](void* owner) -> void* {
            delete static_cast<std::shared_ptr<void>*>(owner);
            return nullptr;
        };
        if (pthread_t thread{}; ::pthread_create(&thread, nullptr, release, kept) == 0) ::pthread_detach(thread);
    }

    static int exchange_capture_mode(capture_mode mode) {
        check(Api::exchange_capture_mode(&mode), "ThreadExchangeStreamCaptureMode");
        return static_cast<int>(mode);
    }

    [[nodiscard]] device_info describe(int ordinal) const {
        typename Api::properties properties{};
        char pci[32] = {};
        int mode = 0;
        check(Api::properties_of(&properties, ordinal), "GetDeviceProperties");
        check(Api::pci_of(pci, static_cast<int>(sizeof pci) - 1, ordinal), "DeviceGetPCIBusId");
        check(Api::attribute_of(&mode, Api::compute_mode_attribute, ordinal), "DeviceGetAttribute");
        device_info device{.ordinal = ordinal,
                           .pci = pci_address(pci),
                           .name = properties.name,
                           .total_bytes = properties.totalGlobalMem,
                           .mode = mode == Api::shared_mode       ? compute_mode::shared
                                   : mode == Api::prohibited_mode ? compute_mode::prohibited
                                                                  : compute_mode::exclusive,
                           .integrated = properties.integrated != 0};
        api_.identify(device);
        return device;
    }

    Api api_{};
    mutable std::vector<std::shared_ptr<const reset_detector<Api>>> detectors_;
};

} // namespace AFFINITY_NAMESPACE::detail
