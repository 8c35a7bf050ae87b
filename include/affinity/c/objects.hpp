#pragma once

#include <affinity/adapters/switches.hpp>
#include <affinity/api/device_context.hpp>
#include <affinity/c/start.hpp>
#include <affinity/c/status.hpp>

#include <variant>

// The C interface's opaque types. They depend on the switches, so only one source file includes this header.
namespace AFFINITY_NAMESPACE::detail {

template <class... Backends>
struct backend_list {
    static constexpr bool has_vendor = sizeof...(Backends) > 1;
    using any_context = std::variant<device_context<Backends>...>;
    using any_lane = std::variant<lane<Backends>...>;
};

#if defined(AFFINITY_WITH_CUDA) || defined(AFFINITY_WITH_HIP)
using c_backends = backend_list<simulated, default_backend>;
#else
using c_backends = backend_list<simulated>;
#endif

} // namespace AFFINITY_NAMESPACE::detail

struct affinity_context {
    static constexpr const char* if_null = "the context is null. Create it first, and do not use it once destroyed.";
    std::optional<affinity::detail::c_backends::any_context> value;
};

struct affinity_lane {
    static constexpr const char* if_null =
        "the lane is null. Get it from a context first, and do not use it once released.";
    std::optional<affinity::detail::c_backends::any_lane> value;
};

namespace AFFINITY_NAMESPACE::detail {

template <class Object>
void require_object(const Object* object) {
    if (object == nullptr) throw usage_error{Object::if_null};
}

/// Calls `use` with the C++ context or lane behind `object`.
template <class Object, class Use>
[[nodiscard]] affinity_status with(Object* object, affinity_error* error, Use use) noexcept {
    return status_of(error, [&] {
        require_object(object);
        std::visit(use, *object->value);
    });
}

/// As `with`, and stores what `use` gives.
template <class Object, class Value, class Use>
[[nodiscard]] affinity_status with(Object* object, Value* output, affinity_error* error, Use use) noexcept {
    set_if_wanted(output, Value{});
    return with(object, error, [&](auto& inner) {
        require_argument(output, "the address for the result");
        *output = use(inner);
    });
}

/// As `with`, and writes the string that `use` gives as `snprintf` would.
template <class Use>
[[nodiscard]] affinity_status with_text(const affinity_context* context, char* text, std::size_t capacity,
                                        std::size_t* length, affinity_error* error, Use use) noexcept {
    set_if_wanted<std::size_t>(length, 0);
    if (capacity > 0) set_if_wanted(text, '\0');
    return with(context, error, [&](auto& gpu) {
        if (capacity > 0) require_argument(text, "the address for the text");
        const std::string whole = use(gpu);
        copy_terminated(whole, text, capacity);
        set_if_wanted(length, whole.size());
    });
}

[[nodiscard]] inline std::string_view label_or_none(const char* label) { return label != nullptr ? label : ""; }

/// The lane's own copy of the backend, since it may outlive its context.
template <backend Backend>
[[nodiscard]] const Backend& runtime_of(const lane<Backend>& own) {
    return typed_device<Backend>{core_access::device_of(own)}.runtime();
}

[[nodiscard]] inline affinity_memory_statistics to_c(const memory_statistics& pool) {
    return {pool.budget, pool.live,  pool.charged,     pool.held,    pool.peak_held,
            pool.chunks, pool.lanes, pool.peak_in_use, pool.handles, pool.graphs};
}

/// Calls `use` with the group that the C arguments name.
template <class Use>
static void with_group(int kind, [[maybe_unused]] int communicator, Use use) {
    switch (kind) {
    case AFFINITY_LOCAL_GROUP: return use(local_group{});
    case AFFINITY_SINGLE_PROCESS: return use(single_process{});
    case AFFINITY_FROM_LAUNCHER: return use(from_launcher{});
    case AFFINITY_MPI_GROUP: {
#if defined(AFFINITY_WITH_MPI)
        // Converting aborts while MPI is not running, and Open MPI gives a null pointer for an unknown handle.
        const MPI_Comm converted = mpi_is_running() ? MPI_Comm_f2c(communicator) : MPI_COMM_NULL;
        return use(mpi_group{converted == MPI_Comm{} ? MPI_COMM_NULL : converted});
#else
        throw usage_error{"AFFINITY_MPI_GROUP needs MPI. Define AFFINITY_WITH_MPI in the file that defines "
                          "AFFINITY_C_IMPLEMENTATION."};
#endif
    }
    default:
        throw usage_error{std::to_string(kind) +
                          " is not a group. Pass AFFINITY_LOCAL_GROUP, "
                          "AFFINITY_SINGLE_PROCESS, AFFINITY_FROM_LAUNCHER or AFFINITY_MPI_GROUP."};
    }
}

/// Collective.
template <group Group>
static void create_context(Group ranks, const char* option_text, affinity_context** output) {
    std::unique_ptr<affinity_context> made;
    c_options parsed = parse_c_options(option_text != nullptr ? option_text : "");
    parsed.keep_first_error([&] {
        require_argument(output, "the address for the context");
        if (parsed.simulated_gpus == 0 && !c_backends::has_vendor)
            throw usage_error{"no GPU vendor is switched on. Define AFFINITY_WITH_CUDA or AFFINITY_WITH_HIP in the "
                              "file that defines AFFINITY_C_IMPLEMENTATION, or pass the option simulated_gpus=N."};
        made = std::make_unique<affinity_context>();
    });
    const std::optional<simulated> simulator = [&] {
        auto link = connect(ranks, parsed.values);
        return agree_on_c_options(link, parsed);
    }();
    if (simulator) made->value.emplace(device_context<simulated>{ranks, parsed.values, *simulator});
#if defined(AFFINITY_WITH_CUDA) || defined(AFFINITY_WITH_HIP)
    if (!simulator) made->value.emplace(device_context<default_backend>{ranks, parsed.values});
#endif
    *output = made.release();
}

/// The handle of a library that may be switched off. `switches` ends the sentence that says how to switch it on.
template <template <class> class Library, backend Backend>
[[nodiscard]] static void* handle_of([[maybe_unused]] const lane<Backend>& own, [[maybe_unused]] const char* switches) {
    if constexpr (!handle_traits<Library<Backend>, Backend>) {
        throw usage_error{
            std::string{"that library is switched off. Compile the file that defines AFFINITY_C_IMPLEMENTATION with "} +
            switches};
    } else {
        return own.template handle<Library<Backend>>();
    }
}

} // namespace AFFINITY_NAMESPACE::detail
