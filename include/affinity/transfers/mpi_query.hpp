#pragma once

#include <affinity/adapters/mpi.hpp>
#include <affinity/api/backend.hpp>
#include <affinity/core/system/file.hpp>
#include <affinity/transfers/mpi_support.hpp>
#include <affinity/transfers/ucx_query.hpp>

#include <dlfcn.h>

#include <cstring>

namespace AFFINITY_NAMESPACE {
namespace detail {

/// Asks the MPI that is running, which need not be the one whose headers the program was built with.
class running_mpi : public mpi_probe {
public:
    running_mpi() {
        std::array<char, MPI_MAX_LIBRARY_VERSION_STRING + 1> text{};
        int length = 0;
        check_mpi(MPI_Get_library_version(text.data(), &length), "MPI_Get_library_version");
        version = text.data();
        variables = environment::of_process();
    }

    [[nodiscard]] std::optional<bool> call(std::string_view name) const override {
        void* const function = ::dlsym(RTLD_DEFAULT, std::string{name}.c_str());
        if (function == nullptr) return std::nullopt;
        return reinterpret_cast<int (*)()>(function)() != 0;
    }

    /// Through the tool interface, since the environment does not show what a configuration file sets.
    [[nodiscard]] std::optional<bool> setting(std::string_view name) const override {
        const std::string terminated{name};
        int threading = 0;
        MPI_Query_thread(&threading); // some MPIs apply the tool interface's level to the whole library
        if (MPI_T_init_thread(threading, &threading) != MPI_SUCCESS) return std::nullopt;
        std::optional<bool> result;
        int index = 0;
        int count = 0;
        MPI_T_cvar_handle handle{};
        if (MPI_T_cvar_get_index(terminated.c_str(), &index) == MPI_SUCCESS &&
            MPI_T_cvar_handle_alloc(index, nullptr, &handle, &count) == MPI_SUCCESS) {
            std::uint64_t value = 0; // wide enough for a flag of any type
            if (count == 1 && MPI_T_cvar_read(handle, &value) == MPI_SUCCESS) result = value != 0;
            MPI_T_cvar_handle_free(&handle);
        }
        MPI_T_finalize();
        return result;
    }

    [[nodiscard]] std::optional<bool> exported_flag(std::string_view name) const override {
        const void* const flag = ::dlsym(RTLD_DEFAULT, std::string{name}.c_str());
        return flag != nullptr ? std::optional{*static_cast<const bool*>(flag)} : std::nullopt;
    }

    /// No parameter says which one was selected, so this reads the start of its `mca_base_component_t`.
    [[nodiscard]] std::string open_mpi_pml() const override {
        struct {
            std::array<int, 3> version;
            std::array<char, 16> project;
            std::array<int, 3> project_version;
            std::array<char, 32> framework;
            std::array<int, 3> framework_version;
            std::array<char, 64> name;
        } component{};
        if (const void* selected = ::dlsym(RTLD_DEFAULT, "mca_pml_base_selected_component"))
            std::memcpy(&component, selected, sizeof component);
        component.framework.back() = component.name.back() = '\0';
        return std::string_view{component.framework.data()} == "pml" ? component.name.data() : "";
    }

    [[nodiscard]] std::optional<std::uint64_t> ucx_memory_types(const char* prefix) const override {
        return query_ucx_memory_types(prefix);
    }

    [[nodiscard]] bool has_loaded(std::string_view library) const override {
        return read_small_file("/proc/self/maps").value_or("").find(library) != std::string::npos;
    }
};

} // namespace detail

/// Whether this rank's MPI takes pointers to `Backend`'s device memory. It is local, and hands MPI no pointer.
template <backend Backend>
[[nodiscard]] mpi_support query_mpi_support() {
    if (!detail::mpi_is_running())
        throw usage_error{"MPI can be asked about GPU support only between MPI_Init and MPI_Finalize. Ask there."};
    // `MPI_Init` has settled the answer, and Open MPI loads all of its components to read one setting.
    static const mpi_support settled = detail::decide_support(detail::running_mpi{}, Backend::name);
    return settled;
}

} // namespace AFFINITY_NAMESPACE
