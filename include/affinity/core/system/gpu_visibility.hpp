#pragma once

#include <affinity/core/system/launcher.hpp>

#include <bit>

// Which of a node's ranks see the same GPUs, as far as the launcher's variables say. `from_launcher` cannot ask them.
namespace AFFINITY_NAMESPACE::detail {

struct gpu_visibility {
    std::vector<int> set_of_rank{}; ///< by local rank: equal numbers see the same GPUs, and different ones share none
    bool known = false;             ///< otherwise this rank's set has as many ranks as it could have
};

/// Slurm's binding of tasks to GPUs, as in `--gpu-bind=KIND:ARGUMENT`.
struct slurm_binding {
    std::string kind{};
    std::string argument{};
};

/// What follows "gpu:" or "gpu=" in a list of resources such as "gres/gpu:per_task:1+gres/nic:closest".
[[nodiscard]] inline std::string_view gpu_entry(std::string_view list, char separator) {
    for (std::string_view entry : split(list, separator)) {
        if (entry.starts_with("gres/") || entry.starts_with("gres:")) entry.remove_prefix(5);
        if (entry.starts_with("gpu:") || entry.starts_with("gpu=")) return entry.substr(4);
    }
    return {};
}

/// The binding in force is in SLURMD_TRES_BIND. The other variables are only what sbatch or salloc were asked for.
[[nodiscard]] inline slurm_binding read_slurm_binding(const environment& variables) {
    const auto binding = [](std::string_view text) {
        if (text.starts_with("verbose,")) text.remove_prefix(8);
        const std::size_t colon = std::min(text.find(':'), text.size());
        return slurm_binding{lower_case(text.substr(0, colon)),
                             lower_case(text.substr(std::min(colon + 1, text.size())))};
    };
    const auto value = [&](std::string_view name) { return trimmed(variables.find(name).value_or("")); };
    for (const std::string_view text :
         {gpu_entry(value("SLURMD_TRES_BIND"), '+'), gpu_entry(value("SLURM_TRES_BIND"), '+'), value("SLURM_GPU_BIND")})
        if (!text.empty()) return binding(text);
    for (const std::string_view request : {value("SLURM_GPUS_PER_TASK"), gpu_entry(value("SLURM_TRES_PER_TASK"), ',')})
        if (!request.empty()) // a type may come first, as in "a100:2"
            return {"per_task", std::string{request.substr(request.find_last_of(":=") + 1)}};
    for (const std::string_view tasks : {value("SLURM_NTASKS_PER_GPU"), value("SLURM_NTASKS_PER_TRES")})
        if (!tasks.empty()) return {"single", std::string{tasks}};
    return {};
}

/// Each rank's GPUs as bits, from a repeating list such as "0*2,1" or "0x3,0xc". Empty for text of another shape.
[[nodiscard]] inline std::vector<std::uint64_t> slurm_masks(std::string_view list, bool of_indices, std::size_t ranks) {
    std::vector<std::uint64_t> masks;
    for (const std::string_view item : split(list, ',')) {
        const std::vector<std::string_view> parts = split(item, '*');
        const bool hex = parts.front().starts_with("0x");
        const std::string_view digits = parts.front().substr(hex ? 2 : 0);
        std::uint64_t value = 0;
        const auto read = std::from_chars(digits.data(), digits.data() + digits.size(), value, hex ? 16 : 10);
        const auto repeats = parts.size() == 1 ? 1 : parse_number<std::size_t>(parts.back()).value_or(0);
        if (read.ec != std::errc{} || repeats == 0 || (of_indices && value >= 64)) return {};
        masks.insert(masks.end(), std::min(repeats, ranks - masks.size()),
                     of_indices ? std::uint64_t{1} << value : value);
    }
    for (std::size_t next = 0; masks.size() < ranks; ++next) masks.push_back(masks[next]);
    return masks;
}

/// Puts the ranks in sets of `size`, and `rank` in one that is full.
[[nodiscard]] inline std::vector<int> sets_of_size(int size, int rank, int ranks) {
    const int remainder = ranks % size;
    const int shift = rank >= ranks - remainder ? size - remainder : 0;
    std::vector<int> sets;
    for (int other = 0; other < ranks; ++other) sets.push_back((other + shift) / size);
    return sets;
}

/// Nothing where the binding does not explain what this rank sees, as when a wrapper has changed the mask.
[[nodiscard]] inline std::optional<gpu_visibility> slurm_visibility(const slurm_binding& binding, int rank, int ranks,
                                                                    int visible, std::optional<int> gpus_on_node) {
    const int count = parse_number<int>(binding.argument).value_or(0);
    if (binding.kind == "per_task" && count > 0 && visible == count &&
        gpus_on_node.value_or(INT32_MAX) / count >= ranks)
        return gpu_visibility{sets_of_size(1, rank, ranks), true};
    if (binding.kind == "single" && count > 0 && count <= most_local_ranks && visible == 1) {
        // Each GPU takes `count` tasks, and more once all are full. Which of them stay short depends on the tasks'
        // CPUs.
        const int slots = count * std::clamp(gpus_on_node.value_or((ranks + count - 1) / count), 1, ranks);
        const int most = std::min(count * ((ranks + slots - 1) / slots), ranks);
        return gpu_visibility{sets_of_size(most, rank, ranks), most == 1 || ranks % slots == 0};
    }
    if (!binding.kind.starts_with("map") && !binding.kind.starts_with("mask")) return std::nullopt;
    const auto masks = slurm_masks(binding.argument, binding.kind.starts_with("map"), static_cast<std::size_t>(ranks));
    const std::uint64_t own = masks.empty() ? 0 : masks[static_cast<std::size_t>(rank)];
    gpu_visibility seen{.known = true};
    std::uint64_t named = 0;
    for (const std::uint64_t mask : masks) {
        if (mask != own && (mask & own) != 0) return std::nullopt;
        seen.set_of_rank.push_back(std::countr_zero(mask));
        named |= mask;
    }
    // A task that is bound to a GPU outside the step gets the step's first GPU instead.
    if (own == 0 || std::popcount(own) != visible || std::popcount(named) > gpus_on_node.value_or(64))
        return std::nullopt;
    return seen;
}

/// Where the launcher does not say, all ranks are taken to see this rank's `visible_devices`.
[[nodiscard]] inline gpu_visibility launcher_visibility(const environment& variables, const launch& found,
                                                        std::size_t visible_devices) {
    const int ranks = required_local_size(found);
    const int rank = found.local_rank.value_or(0);
    const int visible = static_cast<int>(visible_devices);
    // A rank that shares nothing and sees too few GPUs for all has its own and its spares.
    if (found.exec_sharers > 0 && (visible == 1 || (found.exec_sharers == 1 && visible < ranks)))
        return {sets_of_size(std::min(found.exec_sharers, ranks), rank, ranks), true};
    if (found.numbering == local_numbering::virtual_ranks) return {sets_of_size(1, rank, ranks), true};
    const std::vector<int> one_set = sets_of_size(ranks, rank, ranks);
    const auto gpus_on_node = number_if_any(variables, "SLURM_GPUS_ON_NODE");
    if (gpus_on_node && visible >= *gpus_on_node) return {one_set, true};
    if (found.is_by("slurm"))
        if (auto seen = slurm_visibility(read_slurm_binding(variables), rank, ranks, visible, gpus_on_node))
            return *seen;
    // Only a scheduler can hide GPUs without a mask, and a framework's launcher gives all its workers the same mask.
    const launcher_kind kind = found.by != nullptr ? found.by->kind : launcher_kind::script;
    return {one_set, ranks == 1 || (kind != launcher_kind::scheduler && visibility_masks(variables).empty()) ||
                         (kind == launcher_kind::framework && visible > 1)};
}

} // namespace AFFINITY_NAMESPACE::detail
