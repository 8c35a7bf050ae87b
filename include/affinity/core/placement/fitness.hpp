#pragma once

#include <affinity/core/placement/claimed_devices.hpp>

// Works out what others hold on each GPU of a node, and which GPUs to pass over.
namespace AFFINITY_NAMESPACE::detail {

/// What one rank's context is taken to cost where free memory was not read with all contexts alive.
inline constexpr std::size_t assumed_context_bytes = 600 * mib;
/// More than a driver or a display keeps on an idle GPU.
inline constexpr std::size_t evident_process_bytes = 256 * mib;

[[nodiscard]] inline bool is_mig_slice(const device_info& device) {
    return device.uuid.starts_with("MIG-") || device.name.find(" MIG ") != std::string::npos;
}

/// A whole GPU of at most 8 GiB, with at most 30% of the memory of the node's largest. The runtimes do not say what a
/// card is for, and a little over a quarter allows for the memory that the driver reserves.
[[nodiscard]] inline bool is_display_card(const device_info& device, std::size_t largest_discrete_bytes) {
    return device.total_bytes <= std::min(8 * gib, largest_discrete_bytes / 10 * 3) && !is_mig_slice(device) &&
           !device.partition;
}

/// Whether the scheduler lets the rank use its GPU `ordinal`.
[[nodiscard]] inline bool is_granted(const rank_record& record, int ordinal) {
    return record.granted.empty() || is_among(ordinal, record.granted);
}

/// What all of a node's ranks read of one GPU before placement.
struct usage_readings {
    std::optional<std::size_t> used_bytes{}; ///< the largest reading, so that all ranks agree
    std::vector<gpu_process> processes{};
    bool has_free_bytes = false;
    bool has_bound_rank = false;
    std::size_t job_bytes = 0; ///< the job's own part of what `free_bytes` lacks

    void add(const rank_record& record, const device_info& entry, bool read_with_context) {
        used_bytes = std::max(used_bytes, entry.used_bytes);
        processes.insert(processes.end(), entry.processes.begin(), entry.processes.end());
        has_bound_rank |= is_among(entry.ordinal, record.bound);
        if (record.measured || !entry.free_bytes || entry.limit_bytes > 0) return;
        has_free_bytes = true;
        job_bytes += entry.held_bytes + (read_with_context ? assumed_context_bytes : 0);
    }
};

/// Separates the job's own processes from the others. Several ranks may have listed one process.
inline void attribute_usage(physical_device& device, usage_readings& readings) {
    std::vector<gpu_process>& listed = readings.processes;
    sort_by(listed, [](const gpu_process& each) {
        return std::tuple{each.pid, !each.own, ~each.bytes, each.name.empty()};
    });
    for (std::size_t index = 0; index < listed.size(); ++index) {
        const gpu_process& next = listed[index];
        device.has_own_process |= next.own;
        if (next.own) {
            device.own_bytes = std::min(device.own_bytes + next.bytes, device.total_bytes);
        } else if (index == 0 || listed[index - 1].pid != next.pid) {
            device.other_processes.push_back(next);
        }
    }
    sort_by(device.other_processes, [](const gpu_process& each) { return ~each.bytes; });
    device.usage_was_read = readings.used_bytes.has_value();
    if (readings.used_bytes) {
        device.others_bytes = minus_or_zero(*readings.used_bytes, device.own_bytes);
    } else if (readings.has_free_bytes && !readings.has_bound_rank) { // a bound rank may have allocated on its own
        device.others_bytes = minus_or_zero(device.total_bytes, device.free_bytes + readings.job_bytes);
    }
}

inline void merge_usage(node_plan& plan) {
    std::vector<usage_readings> readings(plan.hardware.devices.size());
    // Ranks that exchange nothing cannot agree on a reading, and would take each other for other processes.
    const bool agreed = plan.records.size() == 1 || !plan.records.front().estimated;
    for (std::size_t rank = 0; agreed && rank < plan.records.size(); ++rank) {
        const rank_record& record = plan.records[rank];
        // Release 1.0.0 read only the GPUs that the rank had a context on.
        const bool with_context = std::any_of(record.devices.begin(), record.devices.end(),
                                              [](const device_info& entry) { return !entry.free_bytes; });
        for (std::size_t entry = 0; entry < record.devices.size(); ++entry)
            readings[plan.hardware.of_entry[rank][entry]].add(record, record.devices[entry], with_context);
    }
    for (std::size_t device = 0; device < readings.size(); ++device)
        attribute_usage(plan.hardware.devices[device], readings[device]);
}

/// Sets `memory_steps`, and passes over a GPU with under a quarter free where another has twice as much. Both follow
/// from ratios, so a small change in a reading never leads to a far worse GPU.
inline void compare_free_memory(std::span<physical_device> devices) {
    // A GPU that was not read counts as equal to the emptiest that was.
    std::optional<double> least_used;
    bool all_have_processes = true;
    const auto has_process = [](const physical_device& device) {
        return device.usage_was_read && device.others_bytes >= evident_process_bytes;
    };
    for (const physical_device& device : devices) {
        if (!device.is_fit() || !device.others_bytes) continue;
        const double used = static_cast<double>(*device.others_bytes) /
                            static_cast<double>(std::max<std::size_t>(device.total_bytes, 1));
        least_used = std::min(least_used.value_or(1), used);
        all_have_processes &= has_process(device);
    }
    const auto free_on = [&](const physical_device& device) {
        return minus_or_zero(device.total_bytes,
                             device.others_bytes.value_or(scaled(device.total_bytes, least_used.value_or(0))));
    };
    std::size_t most_free = 0;
    for (const physical_device& device : devices)
        if (device.is_fit()) most_free = std::max(most_free, free_on(device));
    for (physical_device& device : devices) {
        constexpr int most_steps = 30;
        const std::size_t free_bytes = free_on(device);
        for (std::size_t level = most_free / 8 * 7; level > free_bytes && device.memory_steps < most_steps;
             level = level / 8 * 7)
            ++device.memory_steps;
        if (has_process(device) && !all_have_processes) ++device.memory_steps;
        if (device.unfit == unfitness::none && 4 * free_bytes < device.total_bytes && most_free > 2 * free_bytes)
            device.unfit = unfitness::full;
    }
}

/// Sets each GPU's `usable`, what others hold on it, and why it is unfit.
inline void assess_devices(node_plan& plan) {
    std::vector<physical_device>& devices = plan.hardware.devices;
    for (std::size_t rank = 0; rank < plan.records.size(); ++rank)
        for (std::size_t entry = 0; entry < plan.records[rank].devices.size(); ++entry) {
            physical_device& device = devices[plan.hardware.of_entry[rank][entry]];
            device.usable |=
                !device.prohibited && is_granted(plan.records[rank], plan.records[rank].devices[entry].ordinal);
        }
    merge_usage(plan);
    count_claims(plan);
    // Under `exec --enforce` the GPUs are chosen already, and each reports the budget as its size.
    if (plan.node_options().any_gpu || plan.records.front().enforced) return;

    std::size_t largest_discrete = 0;
    for (const physical_device& device : devices)
        if (device.usable && !plan.is_integrated(device))
            largest_discrete = std::max(largest_discrete, device.total_bytes);
    for (physical_device& device : devices) {
        if (device.exclusive && !device.other_processes.empty() && !device.has_own_process) {
            device.unfit = unfitness::taken;
        } else if (plan.is_integrated(device)) {
            if (largest_discrete > 0) device.unfit = unfitness::integrated;
        } else if (is_display_card(plan.first_entry(device), largest_discrete)) {
            device.unfit = unfitness::display_card;
        }
    }
    compare_free_memory(devices);
}

} // namespace AFFINITY_NAMESPACE::detail
