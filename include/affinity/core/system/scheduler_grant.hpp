#pragma once

#include <affinity/core/system/environment.hpp>
#include <affinity/core/system/file.hpp>
#include <affinity/core/text/device_identity.hpp>

// The GPUs that a batch system gave this job, where it names them without setting a mask.
namespace AFFINITY_NAMESPACE::detail {

struct scheduler_grant {
    std::string source{};             ///< the variable that names them
    std::vector<int> indices{};       ///< among all of the node's GPUs, in PCI order
    std::vector<std::string> uuids{}; ///< canonical, and perhaps only their first digits
};

/// From a list such as "0 1", "gpu0 gpu1", "CUDA0, CUDA1" or "GPU-c4a646d7". Nothing if any entry is of another shape.
[[nodiscard]] inline std::optional<scheduler_grant> parse_grant(std::string_view source, std::string list) {
    scheduler_grant grant{std::string{source}};
    std::replace(list.begin(), list.end(), ' ', ',');
    for (const std::string_view piece : split(list, ',')) {
        const std::string entry = lower_case(trimmed(piece));
        if (entry.empty()) continue;
        const std::string uuid = canonical_uuid(entry);
        const auto index = parse_number<int>(entry.substr(entry.starts_with("gpu")    ? 3
                                                          : entry.starts_with("cuda") ? 4
                                                                                      : 0));
        if ((entry.starts_with("gpu-") || entry.starts_with("mig-")) && uuid.size() >= 8) {
            grant.uuids.push_back(uuid);
        } else if (index && *index >= 0) {
            grant.indices.push_back(*index);
        } else {
            return std::nullopt;
        }
    }
    return grant.indices.empty() && grant.uuids.empty() ? std::nullopt : std::optional{grant};
}

/// A scheduler may know a host with or without its domain.
[[nodiscard]] inline bool same_host(std::string_view one, std::string_view other) {
    return lower_case(split(trimmed(one), '.').front()) == lower_case(split(trimmed(other), '.').front());
}

/// Torque's file has a line such as "n1-gpu3" for each GPU of the job.
[[nodiscard]] inline std::string torque_gpus(std::string_view file, std::string_view hostname) {
    std::string list;
    for (const std::string_view line : split(file, '\n'))
        if (const auto mark = line.rfind("-gpu"); mark != line.npos && same_host(line.substr(0, mark), hostname))
            append_item(list, ",", line.substr(mark + 4));
    return list;
}

/// OAR's file has a line such as " host = 'n1' , gpudevice = '3' " for each core of the job.
[[nodiscard]] inline std::string oar_gpus(std::string_view file, std::string_view hostname) {
    std::string list;
    for (const std::string_view line : split(file, '\n')) {
        const auto property = [&](std::string_view name) {
            for (const std::string_view pair : split(line, ','))
                if (const auto parts = split(pair, '\'');
                    parts.size() == 3 && trimmed(split(parts[0], '=').front()) == name)
                    return parts[1];
            return std::string_view{};
        };
        if (same_host(property("network_address"), hostname) || same_host(property("host"), hostname))
            append_item(list, ",", property("gpudevice"));
    }
    return list;
}

/// Slurm sets no mask where gres.conf has `Flags=no_gpu_env`, or the job script has unset it.
[[nodiscard]] inline std::optional<scheduler_grant> slurm_grant(const environment& variables,
                                                                std::string_view hostname) {
    if (!same_host(variables.find("SLURMD_NODENAME").value_or(hostname), hostname)) return std::nullopt;
    const auto listed_in = [&](std::string_view name) {
        return parse_grant(name, std::string{variables.find(name).value_or("")});
    };
    // A task that is bound to some of the step's GPUs has only those in the step's list.
    if (auto step = listed_in("SLURM_STEP_GPUS");
        step &&
        std::cmp_greater_equal(step->indices.size(), number_if_any(variables, "SLURM_GPUS_ON_NODE").value_or(0)))
        return step;
    // Tasks on other nodes inherit the first node's list.
    return number_if_any(variables, "SLURM_NODEID").value_or(0) == 0 ? listed_in("SLURM_JOB_GPUS") : std::nullopt;
}

/// Nothing where a mask is set, or no scheduler names GPUs of this host.
[[nodiscard]] inline std::optional<scheduler_grant> read_scheduler_grant(const environment& variables,
                                                                         std::string_view hostname) {
    // Recent releases of HIP ignore GPU_DEVICE_ORDINAL, so it is only a grant.
    if (visibility_masks(variables).find("_VISIBLE_DEVICES=") != std::string::npos) return std::nullopt;
    for (const auto& [name, gpus_in] :
         {std::pair{"PBS_GPUFILE", &torque_gpus}, std::pair{"OAR_RESOURCE_PROPERTIES_FILE", &oar_gpus}})
        if (const auto path = variables.find(name))
            if (auto grant = parse_grant(name, gpus_in(read_small_file(std::string{*path}).value_or(""), hostname)))
                return grant;
    // HTCondor; Grid Engine's resource maps, under the names that sites give them; and its usual GPU prolog.
    for (const std::string_view name : {"_CONDOR_AssignedGPUs", "SGE_HGR_gpu", "SGE_HGR_GPU", "SGE_HGR_gpus",
                                        "SGE_HGR_ngpus", "SGE_HGR_gpu_card", "SGE_HGR_cuda", "SGE_GPU"})
        if (auto grant = parse_grant(name, std::string{variables.find(name).value_or("")})) return grant;
    if (auto grant = slurm_grant(variables, hostname)) return grant;
    return parse_grant("GPU_DEVICE_ORDINAL", std::string{variables.find("GPU_DEVICE_ORDINAL").value_or("")});
}

/// The granted devices' ordinals, ascending. Empty where the grant names one that is not `listed`: then the runtime
/// does not list the whole node, and the grant's numbers do not apply.
[[nodiscard]] inline std::vector<int> granted_ordinals(const scheduler_grant& grant,
                                                       std::span<const device_info> listed) {
    std::vector<std::pair<std::string, int>> by_pci;
    for (const device_info& device : listed) by_pci.emplace_back(canonical_pci(device.pci), device.ordinal);
    sort_by(by_pci);
    std::vector<int> ordinals;
    for (const int index : grant.indices) {
        if (std::cmp_greater_equal(index, by_pci.size())) return {};
        ordinals.push_back(by_pci[static_cast<std::size_t>(index)].second);
    }
    for (const std::string& uuid : grant.uuids) {
        const auto device = std::find_if(listed.begin(), listed.end(), [&](const device_info& next) {
            return canonical_uuid(next.uuid).starts_with(uuid);
        });
        if (device == listed.end()) return {};
        ordinals.push_back(device->ordinal);
    }
    return sorted_set(ordinals);
}

/// How many of Slurm's shards the job holds on this node. Other jobs may hold the rest of the same GPUs.
[[nodiscard]] inline int slurm_shards(const environment& variables) {
    return std::max(number_if_any(variables, "SLURM_SHARDS_ON_NODE").value_or(0), 0);
}

} // namespace AFFINITY_NAMESPACE::detail
