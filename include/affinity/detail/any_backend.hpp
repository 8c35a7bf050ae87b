#pragma once

#include <affinity/api/backend.hpp>
#include <affinity/api/snapshot.hpp>

#include <memory>
#include <optional>

namespace AFFINITY_NAMESPACE::detail {

/// A stream, event, graph or binding of any backend. All zeros is the default stream.
struct opaque {
    std::uint64_t low = 0;
    std::uint64_t high = 0;

    bool operator==(const opaque&) const = default;
};

template <class T>
[[nodiscard]] opaque to_opaque(T value) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): T is usually a pointer
    constexpr std::size_t bytes = sizeof(T);
    static_assert(std::is_trivially_copyable_v<T> && bytes <= sizeof(opaque),
                  "a backend's streams, events, graphs and bindings must be plain values of at most 16 bytes");
    opaque erased;
    __builtin_memcpy(static_cast<void*>(&erased), &value, bytes);
    return erased;
}
template <class T>
[[nodiscard]] T from_opaque(const opaque& erased) {
    T value{};
    __builtin_memcpy(static_cast<void*>(&value), &erased, sizeof(T)); // NOLINT(bugprone-sizeof-expression)
    return value;
}

class node_reader;
/// Reads the machine that the process runs on.
[[nodiscard]] AFFINITY_CORE const node_reader& this_node();
/// Fills in the host name and the boot id.
AFFINITY_CORE void name_node(const node_reader& node, rank_record& record);

/// How the core reaches a backend. The members are those of the `backend` concept.
class any_backend {
public:
    virtual ~any_backend() = default;

    [[nodiscard]] virtual std::unique_ptr<any_backend> clone() const = 0;
    [[nodiscard]] virtual std::string_view name() const = 0;
    [[nodiscard]] virtual const node_reader& node() const = 0;
    [[nodiscard]] virtual std::unique_ptr<memory_tool> attach_memory_tool() const = 0;

    [[nodiscard]] virtual std::vector<device_info> devices() = 0;
    [[nodiscard]] virtual opaque open(int ordinal) const = 0;
    virtual void reset_device() const = 0;
    [[nodiscard]] virtual std::uint64_t incarnation(opaque binding) const = 0;
    [[nodiscard]] virtual std::optional<opaque> current() const = 0;
    [[nodiscard]] virtual bool is_current(opaque binding) const = 0;
    [[nodiscard]] virtual std::optional<int> current_ordinal() const = 0;
    virtual void make_current(opaque binding) const = 0;
    virtual void synchronize_device() const = 0;

    [[nodiscard]] virtual std::size_t free_memory() const = 0;
    [[nodiscard]] virtual void* allocate(std::size_t bytes) const = 0;
    virtual void deallocate(void* pointer) const = 0;
    [[nodiscard]] virtual pointer_home home_of(const void* pointer) const = 0;
    virtual void fill(void* to, std::byte value, std::size_t bytes, opaque stream) const = 0;

    [[nodiscard]] virtual opaque create_stream(bool blocking) const = 0;
    virtual void destroy_stream(opaque stream) const = 0;
    virtual void synchronize_stream(opaque stream) const = 0;
    [[nodiscard]] virtual bool is_capturing(opaque stream) const = 0;
    [[nodiscard]] virtual bool is_per_thread(opaque stream) const = 0;
    [[nodiscard]] virtual std::optional<int> device_of(opaque stream) const = 0;
    [[nodiscard]] virtual std::optional<std::uint64_t> stream_id(opaque stream) const = 0;

    [[nodiscard]] virtual opaque create_event() const = 0;
    virtual void destroy_event(opaque event) const = 0;
    virtual void record(opaque event, opaque stream) const = 0;
    virtual void wait(opaque stream, opaque event) const = 0;
    [[nodiscard]] virtual bool is_done(opaque event) const = 0;
    virtual void synchronize_event(opaque event) const = 0;

    [[nodiscard]] virtual std::optional<std::uint64_t> capture_id(opaque stream) const = 0;
    virtual void retain_in_capture(opaque stream, std::shared_ptr<void> owner) const = 0;
    [[nodiscard]] virtual int relax_capture() const = 0;
    virtual void restore_capture(int mode) const = 0;
    virtual void begin_capture(opaque stream) const = 0;
    [[nodiscard]] virtual opaque end_capture(opaque stream) const = 0;
    virtual void launch(opaque graph, opaque stream) const = 0;
    virtual void destroy_graph(opaque graph) const = 0;
    [[nodiscard]] virtual void* allocate_pinned(std::size_t bytes) const = 0;
    virtual void deallocate_pinned(void* pointer) const = 0;
};

template <backend Backend>
class backend_adapter final : public any_backend {
    using binding_type = typename Backend::binding;
    using stream_type = typename Backend::stream_type;
    using event_type = typename Backend::event_type;
    using graph_type = typename Backend::graph_type;

public:
    explicit backend_adapter(Backend given) : runtime{std::move(given)} {}

    std::unique_ptr<any_backend> clone() const override {
        return std::unique_ptr<any_backend>{new backend_adapter{runtime}};
    }
    std::string_view name() const override { return Backend::name; }
    const node_reader& node() const override {
        if constexpr (requires(const Backend& backend) { backend.node(); }) return runtime.node();
        return this_node();
    }
    std::unique_ptr<memory_tool> attach_memory_tool() const override { return memory_tool_of<Backend>::attach(); }

    std::vector<device_info> devices() override { return runtime.devices(); }
    opaque open(int ordinal) const override { return to_opaque(runtime.open(ordinal)); }
    void reset_device() const override { runtime.reset_device(); }
    std::uint64_t incarnation(opaque binding) const override { return runtime.incarnation(binding_of(binding)); }
    std::optional<opaque> current() const override {
        const binding_type binding = runtime.current();
        if (binding == binding_type{}) return std::nullopt;
        return to_opaque(binding);
    }
    bool is_current(opaque binding) const override { return runtime.current() == binding_of(binding); }
    std::optional<int> current_ordinal() const override { return runtime.current_ordinal(); }
    void make_current(opaque binding) const override { runtime.make_current(binding_of(binding)); }
    void synchronize_device() const override { runtime.synchronize_device(); }

    std::size_t free_memory() const override { return runtime.free_memory(); }
    void* allocate(std::size_t bytes) const override { return runtime.allocate(bytes); }
    void deallocate(void* pointer) const override { runtime.deallocate(pointer); }
    pointer_home home_of(const void* pointer) const override { return runtime.home_of(pointer); }
    void fill(void* to, std::byte value, std::size_t bytes, opaque stream) const override {
        runtime.fill(to, value, bytes, stream_of(stream));
    }

    opaque create_stream(bool blocking) const override { return to_opaque(runtime.create_stream(blocking)); }
    void destroy_stream(opaque stream) const override { runtime.destroy_stream(stream_of(stream)); }
    void synchronize_stream(opaque stream) const override { runtime.synchronize_stream(stream_of(stream)); }
    bool is_capturing(opaque stream) const override { return runtime.is_capturing(stream_of(stream)); }
    bool is_per_thread(opaque stream) const override { return runtime.is_per_thread(stream_of(stream)); }
    std::optional<int> device_of(opaque stream) const override { return runtime.device_of(stream_of(stream)); }
    std::optional<std::uint64_t> stream_id(opaque stream) const override {
        return runtime.stream_id(stream_of(stream));
    }

    opaque create_event() const override { return to_opaque(runtime.create_event()); }
    void destroy_event(opaque event) const override { runtime.destroy_event(event_of(event)); }
    void record(opaque event, opaque stream) const override { runtime.record(event_of(event), stream_of(stream)); }
    void wait(opaque stream, opaque event) const override { runtime.wait(stream_of(stream), event_of(event)); }
    bool is_done(opaque event) const override { return runtime.is_done(event_of(event)); }
    void synchronize_event(opaque event) const override { runtime.synchronize_event(event_of(event)); }

    std::optional<std::uint64_t> capture_id(opaque stream) const override {
        return runtime.capture_id(stream_of(stream));
    }
    void retain_in_capture(opaque stream, std::shared_ptr<void> owner) const override {
        runtime.retain_in_capture(stream_of(stream), std::move(owner));
    }
    int relax_capture() const override { return runtime.relax_capture(); }
    void restore_capture(int mode) const override { runtime.restore_capture(mode); }
    void begin_capture(opaque stream) const override { runtime.begin_capture(stream_of(stream)); }
    opaque end_capture(opaque stream) const override { return to_opaque(runtime.end_capture(stream_of(stream))); }
    void launch(opaque graph, opaque stream) const override {
        runtime.launch(from_opaque<graph_type>(graph), stream_of(stream));
    }
    void destroy_graph(opaque graph) const override { runtime.destroy_graph(from_opaque<graph_type>(graph)); }
    void* allocate_pinned(std::size_t bytes) const override { return runtime.allocate_pinned(bytes); }
    void deallocate_pinned(void* pointer) const override { runtime.deallocate_pinned(pointer); }

    Backend runtime;

private:
    static binding_type binding_of(const opaque& binding) { return from_opaque<binding_type>(binding); }
    static stream_type stream_of(const opaque& stream) { return from_opaque<stream_type>(stream); }
    static event_type event_of(const opaque& event) { return from_opaque<event_type>(event); }
};

} // namespace AFFINITY_NAMESPACE::detail
