#include "live.hpp"
#include "live_rank.hpp"

#include <affinity/core/group/local_group.hpp>

#if defined(AFFINITY_WITH_MPI)
#include "mpi_session.hpp"
#include "transfers_report.hpp"
#endif

namespace affinity::command {
namespace {

/// Collective. Gives the first rank the cores and NICs that `exec` would give each rank of the channel.
std::vector<host_entry> gather_host_entries(detail::channel& link, const detail::node_state& state,
                                            const std::optional<topology>& node, const invocation& call) {
    detail::agreement ranks{link};
    const auto own_entry = [&] {
        std::vector<host_entry> entries;
        if (node) entries = entries_of(plan_host_of(state.plan, *node, call), *node);
        return detail::encode(entries.empty() ? host_entry{} : entries[state.local_rank]);
    };
    const detail::gathered_texts texts{ranks, link.receives(0) ? link.size() : 0, own_entry,
                                       [&](auto mine, auto all) { link.gather(mine, all, 0); }};
    std::vector<host_entry> entries;
    ranks.run([&] {
        for (std::size_t rank = 0; rank < texts.size(); ++rank)
            entries.push_back(detail::decode<host_entry>(texts[rank]));
    });
    return entries;
}

/// `entries` are in the order of the job's records.
detail::job_plan plan_of(snapshot job, std::span<const host_entry> entries) {
    std::map<int, const host_entry*> of_rank;
    for (std::size_t index = 0; index < entries.size(); ++index) of_rank[job.ranks[index].rank] = &entries[index];
    return with_host_plans(detail::plan_job(std::move(job)), [&](const detail::node_plan& node) {
        std::vector<host_entry> on_node;
        for (const rank_record& record : node.records) on_node.push_back(*of_rank.at(record.rank));
        return on_node;
    });
}

exit_status show_map(detail::channel& link, detail::any_backend& runtime, const options& settings,
                     const invocation& call) {
    detail::node_state state;
    detail::startup steps{link, runtime, state};
    std::optional<topology> node;
    steps.together([&] { node = topology_for(call); });
    const auto opened =
        steps.start(settings, [&](rank_record& record) { complete_record(record, node, call.topology_file.empty()); });
    const std::vector<host_entry> entries = gather_host_entries(link, state, node, call);
    std::array<std::int64_t, 1> negated_status{};
    steps.gather(0, [&](snapshot job) {
        negated_status[0] = -present(plan_of(std::move(job), entries), call, steps.file_for_node(""));
    });
    link.minimum(negated_status);
    return static_cast<exit_status>(-negated_status[0]);
}

/// Calls `afterwards(runtime, settings)` if the plan is valid. All ranks give the same status, and only the first
/// prints.
template <group Group, class Afterwards>
exit_status show_in(Group ranks, const invocation& call, Afterwards afterwards) {
    auto link = connect(ranks, options{});
    try {
        return with_backend(link, call, {.context_bytes = 0}, [&](auto runtime, const options& settings) {
            detail::backend_adapter erased{runtime};
            const exit_status status = show_map(link, erased, settings, call);
            if (status == valid_plan) afterwards(runtime, settings);
            return status;
        });
    } catch (const group_error&) {
        throw; // the ranks cannot communicate, so each prints its own error
    } catch (const error& failure) {
        if (link.rank() == 0) present_failure(failure, call);
        detail::agreement{link}.run([] {}); // a launcher may end the job at its first failed rank
        return status_of(failure);
    }
}

#if defined(AFFINITY_WITH_MPI)
/// Nothing if this process has no MPI job to join.
std::optional<exit_status> show_with_mpi(const invocation& call) {
    const auto variables = detail::environment::of_process();
    const options meeting = detail::meeting_options({}, variables);
    if (call.no_mpi || !can_join_mpi(mpi_session::family, variables, meeting)) return std::nullopt;
    const mpi_session session;
    if (!mpi_session::has_joined(variables, meeting)) return std::nullopt;
    const mpi_group world{MPI_COMM_WORLD};
    return show_in(world, call, [&]<class Backend>(const Backend& runtime, const options& settings) {
        if (!call.transfers) return;
        for (const char* done : {"AFFINITY_REPORT", "AFFINITY_SNAPSHOT"}) ::unsetenv(done);
        const std::string text = measure_transfers(device_context<Backend>{world, settings, runtime}, MPI_COMM_WORLD);
        auto link = connect(world, settings);
        const bool output_is_taken = call.json || call.svg == "-" || call.save == "-";
        detail::agreement{link}.run(
            [&] { output_is_taken ? static_cast<void>(std::fputs(text.c_str(), stderr)) : print(text); });
    });
}
#else
std::optional<exit_status> show_with_mpi(const invocation& /*call*/) { return std::nullopt; }
#endif

} // namespace

exit_status show(const invocation& call) {
    export_settings(call);
    if (const std::optional<exit_status> status = show_with_mpi(call)) return *status;
    if (call.transfers)
        throw bad_option{"--transfers needs MPI. Build affinity with the job's MPI, and start it with that MPI's "
                         "launcher, without --no-mpi."};
    return show_in(local_group{}, call, [](const auto& /*runtime*/, const options& /*settings*/) {});
}

std::string build_description() {
    std::string_view vendor = "none";
    std::string_view mpi = "none";
#if defined(AFFINITY_WITH_CUDA) || defined(AFFINITY_WITH_HIP)
    vendor = default_backend::name;
#endif
#if defined(AFFINITY_WITH_MPI)
    mpi = mpi_session::family == mpi_family::open_mpi ? "Open MPI" : "MPICH family";
#endif
    return fmt::format("GPU backend: {}; MPI: {}; hwloc: {}", vendor, mpi, hwloc_version());
}

} // namespace affinity::command
