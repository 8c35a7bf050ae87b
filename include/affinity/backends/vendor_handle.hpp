#pragma once

#include <affinity/backends/untyped_value.hpp>
#include <affinity/backends/vendor_errors.hpp>

#include <array>

namespace AFFINITY_NAMESPACE::detail {

/// The handle traits of any library that is shaped like cuBLAS. `Library` names its calls, and `Api` its runtime's.
/// `Library::for_each_setting(handle, visit)` calls `visit(get, set)` for all else that a user can change.
template <class Library, class Api>
struct vendor_handle {
    using type = typename Library::handle;
    using stream_type = typename Api::stream_type;
    static constexpr std::string_view name = Library::name;

    template <class Backend>
    [[nodiscard]] static std::size_t charge_on(const Backend& /*runtime*/, int ordinal) {
        return handle_charge(Api::vendor, Library::kind, generation_of(ordinal));
    }
    [[nodiscard]] static bool spares_captures(int ordinal) {
        return handle_spares_captures(Api::vendor, Library::kind, generation_of(ordinal));
    }

    [[nodiscard]] static type create(stream_type stream) {
        type handle{};
        check(Library::create(&handle), "Create", "If the GPU is short of memory, raise AFFINITY_HEADROOM.");
        const auto status = Library::set_stream(handle, stream);
        if (status != Library::success) static_cast<void>(Library::destroy(handle));
        check(status, "SetStream");
        return handle;
    }
    static void destroy(type handle) { check(Library::destroy(handle), "Destroy"); }

    /// A new handle's settings are read, since environment variables and releases change the defaults.
    using settings = std::array<untyped_value, 12>;
    [[nodiscard]] static settings settings_of(type handle) noexcept {
        settings found;
        auto next = found.begin();
        Library::for_each_setting(handle, [&](auto get, auto /*set*/) { static_cast<void>(get(next++->out())); });
        return found;
    }
    static void reset(type handle, stream_type stream, const settings& original) {
        check(Library::set_stream(handle, stream), "SetStream"); // cuBLAS drops a user's workspace too
        auto next = original.begin();
        Library::for_each_setting(handle, [&](auto get, auto set) {
            const untyped_value wanted = *next++;
            untyped_value now;
            if (get(now.out()) == Library::success && now.bits != wanted.bits) check(set(wanted), "Set*");
        });
        if constexpr (requires { Library::drop_workspace(handle); })
            check(Library::drop_workspace(handle), "SetWorkspace");
    }

    [[nodiscard]] static stream_type stream_of(type handle) {
        stream_type stream{};
        check(Library::get_stream(handle, &stream), "GetStream");
        return stream;
    }

private:
    [[nodiscard]] static gpu_generation generation_of(int ordinal) {
        gpu_generation generation;
        check_call<Api>(Api::attribute_of(&generation.major, Api::major_attribute, ordinal), "DeviceGetAttribute");
        check_call<Api>(Api::attribute_of(&generation.minor, Api::minor_attribute, ordinal), "DeviceGetAttribute");
        return generation;
    }

    template <class Status>
    static void check(Status status, std::string_view call, std::string_view advice = {}) {
        if (status == Library::success) return;
        const char* description = nullptr;
        if constexpr (requires { Library::describe(status); }) description = Library::describe(status);
        throw_backend_error({Library::prefix, call, static_cast<int>(status), description}, advice);
    }
};

} // namespace AFFINITY_NAMESPACE::detail
