#include "launch_account.hpp"
#include "live.hpp"
#include "live_rank.hpp"
#include "node_usage.hpp"

namespace affinity::command {
namespace {

/// Makes no context. A process that sees no GPU, as in a login shell beside a job, still shows the claims.
std::string read_node(detail::any_backend& runtime, const invocation& call) {
    const auto variables = detail::environment::of_process();
    rank_record node;
    runtime.node().name(node);
    try {
        node.devices = runtime.node().list_devices(runtime, true);
    } catch (const no_device&) {
    }
    const std::string path = runtime.node().claims_path(detail::meeting_options({}, variables), variables);
    const detail::claim_file file{path.c_str()};
    if (file.fault() != 0 && file.fault() != ENOENT)
        throw error{fmt::format("cannot read the claims in {}: {}. Remove that file.", detail::in_quotes(path),
                                detail::errno_text(file.fault()))};
    settle_ended_launches(file);
    std::vector<live_claim> claims;
    detail::activity_judge judge;
    const std::size_t own_node = detail::claim_key(detail::node_key(node));
    file.for_each_slot([&](std::size_t index, detail::claim_slot& slot) {
        if (slot.node != own_node || !file.is_live(index, slot)) return;
        if (const detail::claim_activity activity = judge.of(slot); activity != detail::claim_activity::ended)
            claims.push_back({slot, activity == detail::claim_activity::active});
    });
    const std::vector<gpu_usage> gpus = node_usage(node, claims);
    return call.json ? usage_json(node.hostname, gpus) : usage_text(node.hostname, gpus);
}

} // namespace

exit_status top(const invocation& call) {
    export_settings(call);
    const bool refreshes =
        !call.json && ::isatty(STDOUT_FILENO) != 0 && detail::environment::of_process().find("TERM") != "dumb";
    detail::gathering_channel alone{nullptr, {.whole_job = false}};
    return with_backend(alone, call, {.shared_by_launch = false}, [&](auto runtime, const options& /*settings*/) {
        detail::backend_adapter erased{runtime};
        for (;; ::sleep(1)) {
            print((refreshes ? "\x1b[H\x1b[2J" : "") + read_node(erased, call));
            if (!refreshes) return valid_plan;
        }
    });
}

} // namespace affinity::command
