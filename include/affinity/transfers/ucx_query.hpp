#pragma once

#include <affinity/api/version.hpp>

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

namespace AFFINITY_NAMESPACE::detail {

/// The kinds of memory that the UCX in this process can move, as bits by `ucs_memory_type_t`. The answer comes from a
/// context of our own, so it follows how UCX was built, UCX_TLS and UCX's configuration files. Nothing where UCX is not
/// loaded, or is too old to say. `prefix` is what the MPI passes to `ucp_config_read`, or null.
[[nodiscard]] inline std::optional<std::uint64_t> query_ucx_memory_types(const char* prefix) {
    // The starts of `ucp_params_t` and `ucp_context_attr_t`. UCX touches only the fields that the mask names.
    struct parameters {
        std::uint64_t field_mask = 1; // the features
        std::uint64_t features = 1;   // tag matching
        std::array<std::uint64_t, 30> unused{};
    };
    struct attributes {
        std::uint64_t field_mask = 4; // the memory types
        std::size_t request_size = 0;
        int thread_mode = 0;
        std::uint64_t memory_types = 0;
    };
    // Open MPI loads UCX privately. Without a handle, a UCX that was linked statically may still be found.
    const std::unique_ptr<void, int (*)(void*)> library{::dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD), ::dlclose};
    const auto find = [&](const char* name) { return ::dlsym(library ? library.get() : RTLD_DEFAULT, name); };
    const auto get_version = reinterpret_cast<void (*)(unsigned*, unsigned*, unsigned*)>(find("ucp_get_version"));
    const auto read_config =
        reinterpret_cast<signed char (*)(const char*, const char*, void**)>(find("ucp_config_read"));
    const auto release_config = reinterpret_cast<void (*)(void*)>(find("ucp_config_release"));
    const auto init = reinterpret_cast<signed char (*)(unsigned, unsigned, const parameters*, void*, void**)>(
        find("ucp_init_version"));
    const auto query = reinterpret_cast<signed char (*)(void*, attributes*)>(find("ucp_context_query"));
    const auto clean_up = reinterpret_cast<void (*)(void*)>(find("ucp_cleanup"));
    void* config = nullptr;
    if (!get_version || !read_config || !release_config || !init || !query || !clean_up ||
        read_config(prefix, nullptr, &config) != 0)
        return std::nullopt;

    std::array<unsigned, 3> version{};
    get_version(&version[0], &version[1], &version[2]);
    const parameters wanted{};
    attributes answer;
    void* context = nullptr;
    if (init(version[0], version[1], &wanted, config, &context) == 0) {
        query(context, &answer);
        clean_up(context);
    }
    release_config(config);
    // Every UCX moves host memory, so no bit at all means no answer.
    return answer.memory_types != 0 ? std::optional{answer.memory_types} : std::nullopt;
}

} // namespace AFFINITY_NAMESPACE::detail
