#pragma once

#include <affinity/api/finding.hpp>
#include <affinity/core/system/environment.hpp>
#include <affinity/detail/text_formatter.hpp>

namespace AFFINITY_NAMESPACE {

/// Whether an MPI takes pointers to device memory. A yes does not say that it moves them fast.
struct mpi_support {
    enum class answer { no, unknown, yes };

    answer takes_device_pointers = answer::unknown;
    std::string evidence{};
    std::optional<finding> obstacle{}; ///< what to change, unless the answer is yes
};

[[nodiscard]] inline std::string to_string(const mpi_support& support) {
    constexpr std::array names{"no", "unknown", "yes"};
    return detail::formatted("{} ({})", names.at(static_cast<std::size_t>(support.takes_device_pointers)),
                             support.evidence);
}

namespace detail {

enum class mpi_family { open_mpi_4, open_mpi_5, mpich, cray_mpich, mvapich_2, mvapich_3, mvapich_4, other };

struct mpi_identity {
    mpi_family family = mpi_family::other;
    std::string name{}; ///< with its version
};

/// Reads what `MPI_Get_library_version` gives.
[[nodiscard]] inline mpi_identity identify_mpi(std::string_view version) {
    version = trimmed(version);
    const auto number_after = [&](std::string_view words) {
        const std::string_view rest = version.substr(version.find(words) + words.size());
        const std::string_view number = rest.substr(std::min(rest.find_first_of("0123456789"), rest.size()));
        return printable(number.substr(0, number.find_first_of(", \t\r\n")), 24);
    };
    const auto major_after = [&](std::string_view words) {
        return parse_number<int>(split(number_after(words), '.').front()).value_or(0);
    };
    const auto named = [&](mpi_family family, std::string_view name) {
        return mpi_identity{family, formatted("{} {}", name, number_after(name))};
    };
    if (version.find("CRAY MPICH") != std::string_view::npos)
        return {mpi_family::cray_mpich, "Cray MPICH " + number_after("CRAY MPICH")};
    if (version.starts_with("Open MPI"))
        return named(major_after("Open MPI") >= 5 ? mpi_family::open_mpi_5 : mpi_family::open_mpi_4, "Open MPI");
    if (version.starts_with("MVAPICH2")) return named(mpi_family::mvapich_2, "MVAPICH2");
    if (version.starts_with("MVAPICH"))
        return named(major_after("MVAPICH") >= 4 ? mpi_family::mvapich_4 : mpi_family::mvapich_3, "MVAPICH");
    if (version.starts_with("MPICH")) return named(mpi_family::mpich, "MPICH");
    return {mpi_family::other, printable(trimmed(split(version, '\n').front()), 60)};
}

/// The names that the MPIs and UCX have for one vendor's GPUs.
struct vendor_names {
    std::string_view backend, open_mpi_call, mpich_call, open_mpi_built, cray_library, cray_module;
    std::string_view ucx_name;
    unsigned ucx_memory_type;
};

inline constexpr std::array vendor_names_table{
    vendor_names{"CUDA", "MPIX_Query_cuda_support", "MPIX_Query_cuda_support", "opal_built_with_cuda_support",
                 "libmpi_gtl_cuda", "craype-accel-nvidia80", "cuda", 1},
    vendor_names{"HIP", "MPIX_Query_rocm_support", "MPIX_Query_hip_support", "opal_built_with_rocm_support",
                 "libmpi_gtl_hsa", "craype-accel-amd-gfx90a", "rocm", 3},
};

/// What can be asked of an MPI. Each question is asked only if needed: some are slow, and some MPIs lack them.
struct mpi_probe {
    /// The result of an `int name()` of the MPI library; nothing where it has none.
    [[nodiscard]] virtual std::optional<bool> call(std::string_view name) const = 0;
    /// One of its control variables; nothing where it has none.
    [[nodiscard]] virtual std::optional<bool> setting(std::string_view name) const = 0;
    /// One of the library's `bool` variables; nothing where it has none.
    [[nodiscard]] virtual std::optional<bool> exported_flag(std::string_view name) const = 0;
    [[nodiscard]] virtual bool has_loaded(std::string_view library) const = 0;
    /// Open MPI's point-to-point layer, such as "ucx" or "ob1"; empty where it cannot be read.
    [[nodiscard]] virtual std::string open_mpi_pml() const = 0;
    /// As `query_ucx_memory_types`.
    [[nodiscard]] virtual std::optional<std::uint64_t> ucx_memory_types(const char* prefix) const = 0;

    std::string version;
    environment variables;

protected:
    ~mpi_probe() = default;
};

/// Decides whether one MPI takes pointers to one vendor's memory.
class support_rules {
public:
    support_rules(const mpi_probe& probe, const vendor_names& vendor)
        : probe_{probe}, vendor_{vendor}, mpi_{identify_mpi(probe.version)} {}

    /// An MPI's own yes does not cover the UCX under it, which crashes on a device pointer that it cannot take.
    [[nodiscard]] mpi_support verdict() const {
        mpi_support claim = claim_of_mpi();
        if (claim.takes_device_pointers != answer::yes || !sends_through_ucx()) return claim;
        const std::optional<std::uint64_t> types = probe_.ucx_memory_types(is_open_mpi() ? "MPI" : nullptr);
        const std::string_view other_layer = is_open_mpi() ? " Or do without UCX: --mca pml ob1." : "";
        if (!types)
            return unconfirmed("it sends through a UCX that does not say which memory it can move",
                               formatted("Use UCX 1.10 or later.{}", other_layer));
        if ((*types >> vendor_.ucx_memory_type & 1U) == 0)
            return switched_off(formatted("it sends through a UCX that cannot move {} memory", vendor_.backend),
                                formatted("If UCX_TLS is set, add {0}_copy and {0}_ipc to it; otherwise use a UCX "
                                          "that was built --with-{0}.{1}",
                                          vendor_.ucx_name, other_layer));
        claim.evidence += formatted(", and its UCX moves {} memory", vendor_.backend);
        return claim;
    }

private:
    using answer = mpi_support::answer;

    static constexpr std::string_view open_mpi_switch = "opal_cuda_support";
    static constexpr std::string_view open_mpi_fix =
        "Run with --mca opal_cuda_support 1. An openmpi-mca-params.conf may be what turns it off.";
    static constexpr std::string_view mpich_protocol = "MPIR_CVAR_CH4_IPC_GPU_READ_WRITE_PROTOCOL";

    [[nodiscard]] bool is_open_mpi() const {
        return mpi_.family == mpi_family::open_mpi_4 || mpi_.family == mpi_family::open_mpi_5;
    }

    /// Where the MPI does not say, a UCX that is loaded is taken to be in use.
    [[nodiscard]] bool sends_through_ucx() const {
        if (is_open_mpi()) {
            const std::string pml = probe_.open_mpi_pml();
            return pml == "ucx" || (pml != "ob1" && pml != "cm" && probe_.has_loaded("libucp"));
        }
        // The MPICH family names its device, as in "Device: ch4:ofi", and lists each network module that it may select.
        const std::size_t line = probe_.version.find("Device");
        if (line == std::string::npos) return probe_.has_loaded("libucp");
        return split(std::string_view{probe_.version}.substr(line), '\n').front().find("ucx") != std::string::npos;
    }

    [[nodiscard]] mpi_support claim_of_mpi() const {
        switch (mpi_.family) {
        case mpi_family::open_mpi_4: return open_mpi_4();
        case mpi_family::open_mpi_5: return open_mpi_5();
        case mpi_family::mpich: return mpich("MPIR_CVAR_ENABLE_GPU");
        case mpi_family::mvapich_4:
            return mpich(probe_.variables.has("MVP_ENABLE_GPU") ? "MVP_ENABLE_GPU" : "MPIR_CVAR_ENABLE_GPU");
        case mpi_family::mvapich_2: return old_mvapich("MV2_USE_CUDA");
        case mpi_family::mvapich_3: return old_mvapich("MVP_USE_CUDA");
        case mpi_family::cray_mpich: return cray_mpich();
        default: return unknown("affinity knows no way to ask it");
        }
    }

    /// Its call only tells how it was built.
    [[nodiscard]] mpi_support open_mpi_4() const {
        if (!is_cuda()) return unknown("it has no call that tells");
        const std::optional<bool> built = probe_.call(vendor_.open_mpi_call);
        if (built != true) return denied(vendor_.open_mpi_call, built);
        const std::optional<bool> on = probe_.setting(open_mpi_switch);
        if (!on) return unknown("it was built with CUDA, but opal_cuda_support cannot be read");
        return *on ? yes("it was built with CUDA, and opal_cuda_support is 1")
                   : switched_off("it was built with CUDA, but opal_cuda_support is 0", open_mpi_fix);
    }

    [[nodiscard]] mpi_support open_mpi_5() const {
        const std::optional<bool> says = probe_.call(vendor_.open_mpi_call);
        if (says == true) return yes(formatted("{}() is 1", vendor_.open_mpi_call));
        if (!says || probe_.exported_flag(vendor_.open_mpi_built) != true) return denied(vendor_.open_mpi_call, says);
        if (is_cuda() && probe_.setting(open_mpi_switch) == false)
            return switched_off("it was built with CUDA, but opal_cuda_support is 0", open_mpi_fix);
        return switched_off(formatted("it was built with {}, but {}() is 0", vendor_.backend, vendor_.open_mpi_call),
                            "Let each rank see its GPU at MPI_Init, and leave the MCA parameter accelerator unset.");
    }

    /// MPICH reads a mask with `atoi`. That appears harmless only under its default protocol, `read`.
    [[nodiscard]] bool misreads_mask() const {
        const std::string masks = visibility_masks(probe_.variables);
        return lower_case(trimmed(probe_.variables.find(mpich_protocol).value_or("read"))) != "read" &&
               (masks.find("GPU-") != std::string::npos || masks.find("MIG-") != std::string::npos);
    }

    [[nodiscard]] mpi_support mpich(std::string_view variable) const {
        const std::optional<bool> says = probe_.call(vendor_.mpich_call);
        if (says == true && misreads_mask())
            return unconfirmed("it reads each UUID in the mask as GPU 0, and is set to write to its peers' GPUs",
                               formatted("Unset {}, or name the GPUs by number.", mpich_protocol));
        if (says == true) return yes(formatted("{}() is 1", vendor_.mpich_call));
        if (says && number_if_any(probe_.variables, variable) == 0) return variable_is_off(variable);
        return denied(vendor_.mpich_call, says);
    }

    /// Its call only tells how it was built.
    [[nodiscard]] mpi_support old_mvapich(std::string_view variable) const {
        if (!is_cuda()) return unknown("it has no call that tells");
        const std::optional<bool> built = probe_.call(vendor_.mpich_call);
        if (built != true) return denied(vendor_.mpich_call, built);
        if (number_if_any(probe_.variables, variable) != 1) return variable_is_off(variable);
        return yes(formatted("it was built with CUDA, and {} is 1", variable));
    }

    [[nodiscard]] mpi_support cray_mpich() const {
        constexpr std::string_view variable = "MPICH_GPU_SUPPORT_ENABLED";
        if (!probe_.has_loaded(vendor_.cray_library))
            return switched_off(formatted("{} is not loaded", vendor_.cray_library),
                                formatted("Link with the GPU's module loaded, such as {}, and set {}=1.",
                                          vendor_.cray_module, variable));
        if (number_if_any(probe_.variables, variable) != 1) return variable_is_off(variable);
        return yes(formatted("{} is loaded, and {} is 1", vendor_.cray_library, variable));
    }

    [[nodiscard]] bool is_cuda() const { return vendor_.backend == "CUDA"; }

    [[nodiscard]] mpi_support yes(std::string_view why) const {
        return {answer::yes, formatted("{}: {}", mpi_.name, why)};
    }
    [[nodiscard]] mpi_support blocked(answer given, std::string_view why, finding obstacle) const {
        std::string evidence = formatted("{}: {}", mpi_.name, why);
        obstacle.message += formatted(" ({}).", evidence);
        return {given, std::move(evidence), std::move(obstacle)};
    }
    [[nodiscard]] mpi_support unconfirmed(std::string_view why, std::string_view fix) const {
        return blocked(answer::unknown, why,
                       {.code = "mpi_support_unknown",
                        .message = "MPI cannot confirm that it takes device pointers, so it is given none",
                        .fix = std::string{fix}});
    }
    [[nodiscard]] mpi_support unknown(std::string_view why) const {
        return unconfirmed(why,
                           "For direct transfers, link dynamically to Open MPI 5, MPICH 4, MVAPICH 4 or Cray MPICH.");
    }
    [[nodiscard]] mpi_support denied(std::string_view call, std::optional<bool> result) const {
        if (!result) return unknown(formatted("it has no {}()", call));
        return blocked(answer::no, formatted("{}() is 0", call),
                       {.code = "mpi_not_gpu_aware",
                        .message = "MPI takes no device pointers",
                        .fix = formatted("For direct transfers, use an MPI that was built with {}.", vendor_.backend)});
    }
    [[nodiscard]] mpi_support switched_off(std::string_view why, std::string_view fix) const {
        return blocked(answer::no, why,
                       {.code = "mpi_support_off",
                        .level = severity::warning,
                        .message = "MPI's GPU support is switched off",
                        .fix = std::string{fix}});
    }
    [[nodiscard]] mpi_support variable_is_off(std::string_view variable) const {
        const auto value = probe_.variables.find(variable);
        return switched_off(formatted("{} is {}", variable, value ? in_quotes(*value) : "not set"),
                            formatted("Set {}=1.", variable));
    }

    const mpi_probe& probe_;
    const vendor_names& vendor_;
    mpi_identity mpi_;
};

/// `backend` is a backend's name. Simulated memory stands for device memory, of a kind that no MPI knows.
[[nodiscard]] inline mpi_support decide_support(const mpi_probe& probe, std::string_view backend) {
    for (const vendor_names& vendor : vendor_names_table)
        if (vendor.backend == backend) return support_rules{probe, vendor}.verdict();
    const std::string evidence = formatted("{}: it knows no {} GPUs", identify_mpi(probe.version).name, backend);
    return {mpi_support::answer::no, evidence,
            finding{.code = "mpi_not_gpu_aware",
                    .message = formatted("MPI takes no device pointers ({}).", evidence),
                    .fix = "For direct transfers, run on CUDA or HIP."}};
}

} // namespace detail
} // namespace AFFINITY_NAMESPACE

template <>
struct fmt::formatter<affinity::mpi_support> : affinity::detail::text_formatter<affinity::mpi_support> {};
