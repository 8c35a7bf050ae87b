#pragma once

#include <affinity/core/system/launcher_table.hpp>

// Which launcher started this process and what it says, as a function of the environment.
namespace AFFINITY_NAMESPACE::detail {

/// torchrun's `--virtual-local-rank` gives every worker LOCAL_RANK=0 and a mask of one GPU. Its first worker cannot
/// tell that from an ordinary launch on one GPU.
enum class local_numbering { as_given, perhaps_virtual, virtual_ranks };

/// What the launcher says about this process.
struct launch {
    const launcher* by = nullptr;    ///< null where there is none, or the options replace it
    std::optional<int> local_rank{}; ///< unknown in a meeting by name, where it is the order of arrival
    std::optional<int> local_size{};
    std::optional<int> world_rank{};
    std::optional<int> world_size{};
    std::string job{};          ///< the same for the ranks of one launch; may not tell two launches apart
    std::string source{};       ///< for the report: the launcher and the variable that gave the local rank
    bool job_is_unique = false; ///< `job` does tell launches apart
    bool partial = false;       ///< the job has more ranks on this node than `local_size`
    local_numbering numbering = local_numbering::as_given;
    int exec_sharers = 0; ///< the ranks on this rank's GPU, where `affinity exec` has counted them

    [[nodiscard]] bool is_by(std::string_view key) const { return by != nullptr && by->key == key; }
};

[[nodiscard]] inline bool matches(const launcher& row, const environment& variables) {
    return variables.has(row.local_rank) && (row.marker.empty() || variables.has(row.marker)) &&
           (row.applies == nullptr || row.applies(variables));
}

/// A variable that proves this process to be one of several.
[[nodiscard]] inline std::optional<std::string_view> variable_showing_several_ranks(const environment& variables) {
    for (const rank_variables& names : generic_rank_variables) {
        if (number_if_any(variables, names.size) > 1) return names.size;
        if (number_if_any(variables, names.rank) > 0) return names.rank;
    }
    return std::nullopt;
}

/// A variable that leaves it open whether this process is alone, where no row matches it. A rank 0 with no size
/// cannot tell one from many.
[[nodiscard]] inline std::optional<std::string_view> sign_of_unknown_launcher(const environment& variables) {
    if (const auto name = variable_showing_several_ranks(variables)) return name;
    // Open MPI 4's `MPI_Init` sets this, and PMIX_RANK, in a process that no launcher started.
    const bool singleton = variables.find("OMPI_MCA_ess") == "singleton";
    for (const rank_variables& names : generic_rank_variables) {
        const bool sized = variables.has(names.size);
        if (sized && number_if_any(variables, names.size) != 1) return names.size;
        if (variables.has(names.rank) && (number_if_any(variables, names.rank) != 0 || !(sized || singleton)))
            return names.rank;
    }
    // `affinity exec` has found sharers that this process has no means to meet.
    if (number_if_any(variables, "AFFINITY_SHARING_COUNT") > 1) return "AFFINITY_SHARING_COUNT";
    return std::nullopt;
}

[[noreturn]] inline void refuse_unknown_launcher(const environment& variables, std::string_view sign) {
    throw bad_option{formatted("{}={} suggests several ranks, but their launcher is unknown. Set AFFINITY_LOCAL_RANK "
                               "and AFFINITY_LOCAL_SIZE, pass an MPI communicator, or set AFFINITY_LAUNCHER=none if "
                               "this process is alone.",
                               sign, in_quotes(variables.find(sign).value_or("")))};
}

/// Null for "none".
[[nodiscard]] inline const launcher* named_launcher(const environment& variables, std::string_view name) {
    const std::string key = lower_case(name);
    if (key == "none") return nullptr;
    std::string keys;
    for (const launcher& row : launchers) {
        append_item(keys, ", ", row.key);
        if (row.key != key && lower_case(row.name) != key) continue;
        if (variables.has(row.local_rank)) return &row;
        throw bad_option{formatted("AFFINITY_LAUNCHER names {}, but {} is not set. Start the program with that "
                                   "launcher, or unset AFFINITY_LAUNCHER.",
                                   row.name, row.local_rank)};
    }
    throw bad_option{formatted("AFFINITY_LAUNCHER={}: no such launcher. Use {} or none.", in_quotes(name), keys)};
}

/// The one that `forced` names, or else the first in the table that matches this process. May be null.
[[nodiscard]] inline const launcher* find_launcher(const environment& variables, std::string_view forced) {
    if (!forced.empty()) return named_launcher(variables, forced);
    for (const launcher& row : launchers)
        if (matches(row, variables)) return &row;
    return nullptr;
}

/// A number, and the variable that it came from.
struct sourced_number {
    std::string_view name;
    std::optional<int> value;
};

/// A rank is below its size, with a `gap` of 1; a part is at most the whole, with a `gap` of 0.
inline void require_within(const sourced_number& low, const sourced_number& high, int gap, std::string_view what) {
    if (!low.value || !high.value || *low.value <= *high.value - gap) return;
    throw bad_option{formatted("{} gives {}, which is at odds with the {} of {} from {}. One of them is stale: unset "
                               "it, or name the right launcher in AFFINITY_LAUNCHER.",
                               low.name, *low.value, what, *high.value, high.name)};
}

[[nodiscard]] inline sourced_number local_size_from(const launcher& row, const environment& variables) {
    if (const auto size = launcher_number(variables, row.local_size, 1, most_local_ranks))
        return {row.local_size, size};
    if (const auto size = row.derive_local_size != nullptr ? row.derive_local_size(variables) : std::nullopt)
        return {row.size_hint, size};
    return {row.world_size, number_if_any(variables, row.world_size) == 1 ? std::optional{1} : std::nullopt};
}

/// Recovers the local rank from the global one. That needs each agent before this one to have as many workers.
inline void undo_virtual_local_rank(launch& found, const environment& variables) {
    const auto mask = variables.find("CUDA_VISIBLE_DEVICES");
    const int size = found.local_size.value_or(1);
    if (found.local_rank != 0 || size == 1 || !found.world_rank || !mask || mask->find(',') != mask->npos) return;
    found.numbering = local_numbering::perhaps_virtual;
    const int agents = number_if_any(variables, "GROUP_WORLD_SIZE").value_or(1);
    const int rank = *found.world_rank % size;
    if (rank == 0 || found.world_size != std::int64_t{agents} * size) return;
    found.numbering = local_numbering::virtual_ranks;
    found.local_rank = rank;
    found.source = "torchrun with virtual local ranks, local rank from RANK";
}

/// `given_size` stands in for the launcher's own.
[[nodiscard]] inline launch read_launcher(const launcher& row, const environment& variables,
                                          std::optional<int> given_size) {
    const auto read = [&](std::string_view name, int least, int most) {
        return sourced_number{name, launcher_number(variables, name, least, most)};
    };
    const sourced_number rank = read(row.local_rank, 0, most_local_ranks - 1);
    const sourced_number size =
        given_size ? sourced_number{"AFFINITY_LOCAL_SIZE", given_size} : local_size_from(row, variables);
    const sourced_number world_rank = read(row.world_rank, 0, INT32_MAX - most_local_ranks);
    const sourced_number world_size = read(row.world_size, 1, INT32_MAX);
    require_within(rank, size, 1, "local size");
    require_within(rank, world_size, 1, "job size");
    require_within(world_rank, world_size, 1, "job size");
    require_within(size, world_size, 0, "job size");
    launch found{&row, rank.value, size.value, world_rank.value, world_size.value};
    found.source = formatted("{}, local rank from {}", row.name, row.local_rank);
    for (const std::string_view name : row.job)
        if (const auto value = variables.find(name)) append_item(found.job, "/", *value);
    found.job_is_unique = row.job_is_unique && !found.job.empty();
    if (found.is_by("torchrun")) undo_virtual_local_rank(found, variables);
    return found;
}

/// The first launcher in the table says that this process is alone on its node. If that is wrong no meeting will show
/// it, so look for a launch of several ranks inside this one.
[[nodiscard]] inline launch find_nested_launch(launch alone, const environment& variables) {
    const launcher& outer = *alone.by;
    for (const launcher& row : launchers) {
        if (!matches(row, variables) || number_if_any(variables, row.local_size) <= 1) continue;
        if (row.kind == launcher_kind::script) return read_launcher(row, variables, std::nullopt);
        if (row.kind == launcher_kind::mpi && outer.kind == launcher_kind::mpi)
            throw bad_option{formatted("{} says that this process is alone on its node, but {}={} from {} says that "
                                       "it is not. Set AFFINITY_LAUNCHER to the one that started it: {} or {}.",
                                       outer.name, row.local_size, *number_if_any(variables, row.local_size), row.name,
                                       outer.key, row.key)};
    }
    if (outer.key == "slurm" && alone.world_size == 1) // nothing starts Slurm, so other variables are from inside
        if (const auto name = variable_showing_several_ranks(variables)) refuse_unknown_launcher(variables, *name);
    return alone;
}

/// Whether the options say enough to stand in for any launcher.
[[nodiscard]] inline bool gives_launch(const options& settings) {
    return settings.local_size && (settings.local_rank || !settings.meeting_name.empty());
}

/// The options give the local rank and size. A launcher that agrees on the size still tells the job from others.
[[nodiscard]] inline launch given_launch(const environment& variables, const options& settings) {
    require_within({"AFFINITY_LOCAL_RANK", settings.local_rank}, {"AFFINITY_LOCAL_SIZE", settings.local_size}, 1,
                   "local size");
    launch found;
    const launcher* row = settings.meeting_name.empty() ? find_launcher(variables, settings.launcher) : nullptr;
    try {
        if (row != nullptr &&
            local_size_from(*row, variables).value.value_or(*settings.local_size) == settings.local_size)
            found = read_launcher(*row, variables, settings.local_size);
    } catch (const bad_option&) { // the options are the way around a launcher that cannot be read
    }
    if (found.local_rank != settings.local_rank) found.world_rank.reset();
    found.local_rank = settings.local_rank;
    found.local_size = settings.local_size;
    found.numbering = local_numbering::as_given;
    found.source = settings.local_rank ? "local rank from AFFINITY_LOCAL_RANK" : "local rank by order of arrival";
    return found;
}

/// Reads the innermost launcher's variables, unless the options say otherwise. Never guesses a local rank.
/// A local rank with no size, as `affinity exec` leaves it to its program, overrides nothing.
[[nodiscard]] inline launch detect_launch(const environment& variables, const options& settings) {
    const bool named = !settings.meeting_name.empty();
    const bool automatic = settings.launcher.empty();
    if (gives_launch(settings)) return given_launch(variables, settings);
    if (const launcher* row = find_launcher(variables, settings.launcher)) {
        const launch found = read_launcher(*row, variables, settings.local_size);
        return automatic && !settings.local_size && found.local_size == 1 ? find_nested_launch(found, variables)
                                                                          : found;
    }
    if (const auto sign = sign_of_unknown_launcher(variables); sign && automatic)
        refuse_unknown_launcher(variables, *sign);
    if (named || settings.local_size > 1 || (automatic && settings.local_rank > 0))
        throw bad_option{"with no launcher, a meeting needs AFFINITY_LOCAL_SIZE, and either AFFINITY_MEETING_NAME or "
                         "AFFINITY_LOCAL_RANK. Set the one that is missing."};
    return {.local_rank = 0, .local_size = 1};
}

[[nodiscard]] inline int required_local_size(const launch& found) {
    if (found.local_size) return *found.local_size;
    throw bad_option{formatted("{} does not say how many ranks this node has. Set AFFINITY_LOCAL_SIZE, or pass an "
                               "MPI communicator.",
                               found.by->name)};
}

} // namespace AFFINITY_NAMESPACE::detail
