#include "assumed_contexts.hpp"
#include "binding.hpp"
#include "exports.hpp"
#include "live.hpp"
#include "live_rank.hpp"
#include "original_process.hpp"

#include <affinity/core/group/local_group.hpp>
#include <affinity/core/system/nvml.hpp>
#include <enforce/preload.hpp>

namespace affinity::command {
namespace {

std::string warnings_text(const detail::node_plan& plan) {
    std::string text;
    for (const finding& found : plan.findings)
        if (found.level == severity::warning)
            text += fmt::format("affinity: {}: {}\n", detail::printable(plan.records.front().hostname, 64),
                                to_string(found));
    return text;
}

/// What `exec` does on one rank before it replaces itself with the program. Every step is collective.
class rank_launch {
public:
    rank_launch(detail::channel& link, detail::any_backend& runtime, const invocation& call, process_state& original)
        : link_{link}, runtime_{runtime}, call_{call}, original_{original}, steps_{link, runtime, state_} {}

    /// Leaves the thread bound, and gives the program's new variables.
    [[nodiscard]] std::vector<exported> prepare(const options& settings) {
        place_gpus(settings);
        steps_.together([&] {
            use_unlisted_mig_slices();
            if (topology_) {
                host_ = plan_host_of(state_.plan, *topology_, call_);
                record_host_plan(state_.plan, entries_of(host_, *topology_));
            }
            if (prints_map_ && state_.local_rank == 0)
                std::fputs(detail::report_text(detail::combine({state_.plan})).c_str(), stderr);
        });
        require_valid();
        steps_.together([&] {
            export_gpus();
            append(nic_exports(host_, state_.local_rank, variables()));
            if (call_.enforce) export_enforcement();
            original_.restore_cpus();
            if (call_.bind) bind();
        });
        print_warnings();
        return std::move(exports_);
    }

private:
    [[nodiscard]] const detail::environment& variables() const { return original_.variables(); }
    void append(const std::vector<exported>& more) { exports_.insert(exports_.end(), more.begin(), more.end()); }

    /// Measures with every rank's context alive, as the programs' will be, and returns once all are gone.
    void place_gpus(const options& settings) {
        steps_.together([&] {
            topology_ = topology_for(call_);
            // Start-up would print the map before the ranks have their cores, NICs and MIG slices.
            reports_ = detail::resolved(settings, variables()).report;
            prints_map_ =
                reports_ && (topology_ || variables().find("CUDA_VISIBLE_DEVICES").value_or("").starts_with("MIG-"));
            if (prints_map_) ::unsetenv("AFFINITY_REPORT");
        });
        const std::vector<detail::any_device> opened = steps_.start(settings, [&](rank_record& record) {
            complete_record(record, topology_, call_.bind || call_.topology_file.empty());
        });
        steps_.together([&] {
            for (const detail::any_device& device : opened) {
                device.bind();
                device.runtime.reset_device();
            }
        });
    }

    /// A driver that lists only one of the mask's MIG slices gives the program any of them, if its mask names no other.
    void use_unlisted_mig_slices() {
        std::optional<detail::nvml_session> nvml;
        state_.plan = plan_over_named_slices(std::move(state_.plan), [&](const std::string& uuid) {
            if (!nvml && call_.simulate.empty()) nvml.emplace();
            return nvml ? nvml->total_bytes(uuid) : std::nullopt;
        });
    }

    void require_valid() {
        try {
            steps_.require_valid();
        } catch (const bad_option& failure) { // options that cannot be met are no valid plan, as in `show` and `plan`
            throw no_device{failure.what()};
        }
        steps_.together([&] {
            for (const finding& found : state_.plan.findings)
                if (call_.strict && found.level == severity::warning)
                    throw no_device{"refused by --strict: " + to_string(found)};
        });
    }

    void export_gpus() {
        const detail::node_plan& node = state_.plan;
        const std::size_t rank = state_.local_rank;
        const std::size_t picked = number_read_by(call_.picks.value_or(program_picks::zero), node, rank, variables());
        const bool with_peers = shows_peers(call_) && detail::unlisted_mig_slices(state_.own).empty();
        const device_order order = order_devices(node.records[rank], node.ranks[rank], with_peers, picked);
        append(gpu_exports(node, rank, order, call_, runtime_.name() == "HIP" ? mask_rules::hip : mask_rules::cuda,
                           variables()));
        choice_warning_ = choice_warning(call_, order, rank, variables());
    }

    void export_enforcement() {
        const auto library =
            enforce::find_library(std::filesystem::read_symlink("/proc/self/exe"), AFFINITY_ENFORCE_DIRECTORY);
        for (const enforce::variable& next :
             enforce::variables_for(library, least_budget(state_.mine()), variables().find("LD_PRELOAD").value_or(""),
                                    variables().find("LD_LIBRARY_PATH").value_or("")))
            exports_.push_back({next.name, next.value});
    }

    /// On several NUMA nodes, the kernel's default of the node that first touches a page is the near memory already.
    void bind() {
        const rank_cores& given = host_.cores[state_.local_rank];
        bind_to_cpus(given.cpus);
        if (!user_has_set(variables(), "OMP_NUM_THREADS"))
            exports_.push_back({"OMP_NUM_THREADS",
                                std::to_string(state_.settings.threads > 0 ? state_.settings.threads : given.cores)});
        const std::optional<int> numa = locality_of(*topology_, given.cpus).numa;
        if (!detail::is_among(numa, topology_->allowed_numa)) return;
        if (const int refusal = prefer_memory_of(*numa); refusal != 0 && topology_->allowed_numa.size() > 1)
            memory_warning_ =
                fmt::format("the kernel refuses to prefer the memory of NUMA node {}: {}. Pages go to the "
                            "node that first touches them.\n  fix: In a container, allow set_mempolicy "
                            "(Docker: --cap-add SYS_NICE).",
                            *numa, detail::errno_text(refusal));
    }

    /// The plan's warnings come from the node's first rank, and each other kind from the first rank that has it.
    void print_warnings() {
        const std::array own{&choice_warning_, &memory_warning_};
        std::array<std::int64_t, own.size()> first{};
        for (std::size_t kind = 0; kind < own.size(); ++kind)
            first[kind] = own[kind]->empty() ? link_.size() : link_.rank();
        link_.minimum(first);
        steps_.together([&] {
            std::string text = state_.local_rank == 0 && !reports_ ? warnings_text(state_.plan) : "";
            for (std::size_t kind = 0; kind < own.size(); ++kind)
                if (first[kind] == link_.rank())
                    text += fmt::format("affinity: {}: warning: {}\n", detail::printable(state_.own.hostname, 64),
                                        *own[kind]);
            std::fputs(text.c_str(), stderr);
        });
    }

    detail::channel& link_;
    detail::any_backend& runtime_;
    const invocation& call_;
    process_state& original_;
    detail::node_state state_;
    detail::startup steps_;
    std::optional<topology> topology_;
    host_plan host_;
    bool reports_ = false; ///< a map is printed, which has the plan's warnings
    bool prints_map_ = false;
    std::vector<exported> exports_;
    std::string choice_warning_, memory_warning_;
};

/// The meeting and a simulated machine end here, since nothing can clean up after the process is replaced.
std::vector<exported> prepare_rank(const invocation& call, process_state& original) {
    local_group ranks;
    auto link = connect(ranks, options{});
    return with_backend(link, call, {.context_bytes = detail::assumed_context_bytes},
                        [&](auto runtime, const options& settings) {
                            detail::backend_adapter erased{runtime};
                            return rank_launch{link, erased, call, original}.prepare(settings);
                        });
}

} // namespace

exit_status exec(const invocation& call) {
    export_settings(call);
    process_state original;
    const int cause = original.replace_process(call.operands, prepare_rank(call, original));
    present_failure(error{fmt::format("cannot run {}: {}. Check its name, its permissions and PATH.",
                                      detail::in_quotes(call.operands.front()), detail::errno_text(cause))},
                    call);
    return cause == ENOENT || cause == ENOTDIR ? not_found : cannot_run;
}

} // namespace affinity::command
