#include "live.hpp"
#include "live_rank.hpp"
#include "mpi_launch.hpp"
#include "mpi_module.hpp"

#include <affinity/core/group/local_group.hpp>

#include <dlfcn.h>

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
    state.program = "affinity show";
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

/// Calls `afterwards` if the plan is valid. All ranks give the same status, and only the first prints.
exit_status show_in(detail::channel& link, const invocation& call, const std::function<void()>& afterwards) {
    try {
        const exit_status status =
            with_backend(link, call, {.context_bytes = 0}, [&](auto runtime, const options& settings) {
                detail::backend_adapter erased{runtime};
                return show_map(link, erased, settings, call);
            });
        if (status == valid_plan) afterwards();
        return status;
    } catch (const group_error&) {
        throw; // the ranks cannot communicate, so each prints its own error
    } catch (const error& failure) {
        if (link.rank() == 0) present_failure(failure, call);
        detail::agreement{link}.run([] {}); // a launcher may end the job at its first failed rank
        return status_of(failure);
    }
}

/// Null where it was not built, or cannot be loaded; in the second case `fault` says why.
const mpi_module* load_mpi_module(std::string& fault) {
    void* library = nullptr;
    // Global, since MPIs load parts of their own that expect it.
    detail::attempt([&] {
        library = ::dlopen(own_library(mpi_module::file).c_str(), RTLD_NOW | RTLD_GLOBAL);
        if (library == nullptr) fault = detail::printable(::dlerror(), 300);
    });
    return library != nullptr ? static_cast<const mpi_module*>(::dlsym(library, mpi_module::symbol)) : nullptr;
}

/// Nothing if this process has no MPI job to join.
std::optional<exit_status> show_with_mpi(const invocation& call) {
    const auto variables = detail::environment::of_process();
    const options meeting = detail::meeting_options({}, variables);
    if (call.no_mpi || (!can_join_mpi(mpi_family::open_mpi, variables, meeting) &&
                        !can_join_mpi(mpi_family::mpich, variables, meeting)))
        return std::nullopt;
    std::string fault;
    if (const mpi_module* module = load_mpi_module(fault)) return module->show(call, {show_in, print});
    if (!fault.empty() && detail::launch_of_process(variables, meeting).world_rank.value_or(0) == 0)
        std::fprintf(stderr, "affinity: the build's MPI is absent (%s), so each node prints its own map.\n",
                     fault.c_str());
    return std::nullopt;
}

} // namespace

exit_status show(const invocation& call) {
    export_settings(call);
    if (const std::optional<exit_status> status = show_with_mpi(call)) return *status;
    if (call.transfers)
        throw bad_option{"--transfers needs MPI. Build affinity with the job's MPI, and start it with that MPI's "
                         "launcher, without --no-mpi."};
    local_group ranks;
    auto link = connect(ranks, options{});
    return show_in(link, call, [] {});
}

std::string build_description() {
    std::string_view vendor = "none";
#if defined(AFFINITY_WITH_CUDA) || defined(AFFINITY_WITH_HIP)
    vendor = default_backend::name;
#endif
    std::string fault;
    const mpi_module* module = load_mpi_module(fault);
    const std::string_view mpi = module != nullptr ? module->family : fault.empty() ? "none" : "absent";
    return fmt::format("GPU backend: {}; MPI: {}; hwloc: {}", vendor, mpi, hwloc_version());
}

} // namespace affinity::command
