#include "assumed_contexts.hpp"
#include "binding.hpp"
#include "exports.hpp"
#include "launch_account.hpp"
#include "live.hpp"
#include "live_rank.hpp"
#include "original_process.hpp"

#include <affinity/core/group/local_group.hpp>
#include <affinity/core/system/nvml.hpp>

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
    rank_launch(detail::channel& link, detail::any_backend& runtime, invocation call, process_state& original,
                std::optional<launch_account>& account)
        : link_{link}, runtime_{runtime}, call_{std::move(call)}, original_{original}, account_{account}, steps_{
                                                                                                              link,
                                                                                                              runtime,
                                                                                                              state_} {
        state_.program = call_.operands.front();
    }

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
            refuse_sanitizer();
            if (!call_.picks) call_.picks = usual_picks(call_, variables());
            if (!call_.log.empty()) call_.log = checked_log(call_.log);
            topology_ = topology_for(call_);
            // Start-up would print the map before the ranks have their cores, NICs and MIG slices.
            reports_ = detail::resolved(settings, variables()).report;
            prints_map_ =
                reports_ && (topology_ || variables().find("CUDA_VISIBLE_DEVICES").value_or("").starts_with("MIG-"));
            if (prints_map_) ::unsetenv("AFFINITY_REPORT");
        });
        const std::vector<detail::any_device> opened = steps_.start(
            settings,
            [&](rank_record& record) { complete_record(record, topology_, call_.bind || call_.topology_file.empty()); },
            [&](const detail::node_plan& plan) {
                return call_.bind ? plan_host_of(plan, *topology_, call_).claimed_cpus : std::vector<std::string>{};
            });
        steps_.together([&] {
            for (const detail::any_device& device : opened) {
                device.bind();
                device.runtime.reset_device();
            }
        });
    }

    /// It would wait for ever for the context that this process makes, once the program has taken its place.
    void refuse_sanitizer() const {
        if (call_.simulate.empty() && variables().has("NV_SANITIZER_INJECTION_PORT_BASE"))
            throw bad_option{"compute-sanitizer cannot follow `affinity exec` into its program. Put it after the "
                             "command: affinity exec -- compute-sanitizer PROGRAM"};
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
        const std::size_t picked = number_read_by(*call_.picks, node, rank, variables());
        // Such a driver shows a process only one MIG slice.
        const bool shows_several = detail::unlisted_mig_slices(state_.own).empty();
        const std::vector<std::size_t> spares =
            shows_several && keeps_spares() ? deal_spares(node)[rank] : std::vector<std::size_t>{};
        const bool spares_follow = call_.picks == program_picks::zero;
        const device_order order = order_devices(node.records[rank], node.ranks[rank],
                                                 std::span{spares}.first(spares_follow ? spares.size() : 0),
                                                 shows_several && shows_peers(call_), picked);
        append(gpu_exports(node, rank, order, call_, runtime_.name() == "HIP" ? mask_rules::hip : mask_rules::cuda,
                           variables()));
        choice_warning_ = choice_warning(call_, picks_are_stated_, order, rank, variables());

        std::vector<detail::assignment> gpus = state_.mine().assignments;
        for (const detail::assignment& spare : budget_spares(node, rank, spares)) gpus.push_back(spare);
        open_account(gpus);
        if (is_counted()) export_counting(gpus, order);
    }

    [[nodiscard]] bool is_counted() const { return call_.enforce || state_.settings.report_peak || !call_.log.empty(); }

    /// `gpus` are the rank's own, and then its spares, which matter only to the preloaded library.
    void open_account(std::span<const detail::assignment> gpus) {
        const std::size_t own = state_.mine().assignments.size();
        std::vector<detail::claim_slot> slots;
        for (const detail::assignment& given : gpus.first(is_counted() ? gpus.size() : own)) {
            detail::claim_slot& slot = slots.emplace_back(slot_for(state_.plan, state_.local_rank, given, state_.job));
            slot.kind = slots.size() <= own ? detail::claim_kind::launch : detail::claim_kind::spare;
            slot.terms.process = 0;
            slot.is_counted = is_counted() ? 1 : 0;
            slot.reports_peak = state_.settings.report_peak ? 1 : 0;
            call_.log.copy(slot.log.data(), slot.log.size() - 1);
            if (call_.bind) store_cpus(slot, host_.claimed_cpus[state_.local_rank]);
        }
        exports_.push_back(account_.emplace(state_.claims_path, std::move(slots)).variable());
    }

    /// A GPU that is only a peer's gets the least of the rank's limits.
    void export_counting(std::span<const detail::assignment> gpus, const device_order& order) {
        std::size_t least = gpus.empty() ? 0 : SIZE_MAX;
        for (const detail::assignment& given : state_.mine().assignments)
            least = std::min(least, given.entitled.limit_bytes);
        std::string list;
        for (const device_info& shown : order.shown) {
            const auto own =
                std::find_if(gpus.begin(), gpus.end(), [&](auto& given) { return given.ordinal == shown.ordinal; });
            const std::string name =
                runtime_.name() == "HIP" ? detail::canonical_pci(shown.pci) : detail::canonical_uuid(shown.uuid);
            detail::append_item(
                list, ",",
                fmt::format("{}={}={}", name.find_first_of(",=") == name.npos ? name : "",
                            own != gpus.end() ? own->entitled.limit_bytes : least,
                            own != gpus.end() ? account_->place_of(static_cast<std::size_t>(own - gpus.begin())) : ""));
        }
        exports_.push_back({"AFFINITY_COUNTED_GPUS", list});
        if (call_.enforce) exports_.push_back({"AFFINITY_ENFORCED_BYTES", std::to_string(least)});
        for (const enforce::variable& next :
             enforce::variables_for(own_library("libaffinity_enforce.so"), variables().find("LD_PRELOAD").value_or(""),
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
    invocation call_;
    const bool picks_are_stated_ = call_.picks.has_value();
    process_state& original_;
    std::optional<launch_account>& account_;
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
std::vector<exported> prepare_rank(const invocation& call, process_state& original,
                                   std::optional<launch_account>& account) {
    local_group ranks;
    auto link = connect(ranks, options{});
    return with_backend(link, call, {.context_bytes = detail::assumed_context_bytes},
                        [&](auto runtime, const options& settings) {
                            detail::backend_adapter erased{runtime};
                            return rank_launch{link, erased, call, original, account}.prepare(settings);
                        });
}

} // namespace

exit_status exec(const invocation& call) {
    export_settings(call);
    process_state original;
    std::optional<launch_account> account;
    const std::vector<exported> exports = prepare_rank(call, original, account);
    original.keep(account->descriptor());
    const int cause = original.replace_process(call.operands, exports);
    present_failure(error{fmt::format("cannot run {}: {}. Check its name, its permissions and PATH.",
                                      detail::in_quotes(call.operands.front()), detail::errno_text(cause))},
                    call);
    return cause == ENOENT || cause == ENOTDIR ? not_found : cannot_run;
}

} // namespace affinity::command
