#include "job.hpp"

namespace transfers {
namespace {

/// "same node: peer_hidden", from two ranks' visible GPUs and the ordinals that they use.
std::string pairing_text(const affinity::snapshot& machine, std::array<int, 2> ordinals,
                         const std::vector<int>& first_reaches = {0, 1}, bool first_exports = true) {
    detail::endpoint first{machine.ranks[0], first_reaches, first_exports};
    detail::endpoint second{machine.ranks[1], {0, 1}};
    first.record.bound = {ordinals[0]};
    second.record.bound = {ordinals[1]};
    const detail::pairing pair = detail::pair_up(first, second);
    const detail::pairing mirrored = detail::pair_up(second, first);
    CHECK((pair.kind == mirrored.kind && pair.blocked_by == mirrored.blocked_by));
    std::string text{detail::pair_kind_name(pair.kind)};
    for (const detail::blocker cause : detail::blockers)
        if (pair.blocked_by.at(static_cast<std::size_t>(cause))) text += ": " + detail::blocker_finding(cause, 0).code;
    return text;
}

TEST_CASE("a pair's kind follows identities and boot ids, not ordinals and host names") {
    CHECK(pairing_text(same_device(), {0, 0}) == "same device");
    CHECK(pairing_text(support::node_seeing({{0, 1}, {1, 0}}), {0, 1}) == "same device");
    CHECK(pairing_text(support::node_seeing({{0, 1}, {1, 0}}), {0, 0}) == "same node");
    CHECK(pairing_text(last_elsewhere(same_device()), {0, 0}) == "other node");
    affinity::snapshot containers = same_node();
    containers.ranks[0].boot_id = containers.ranks[1].boot_id = "one kernel";
    containers.ranks[1].hostname = "container";
    CHECK(pairing_text(containers, {0, 1}) == "same node");
}

TEST_CASE("what blocks the direct path at one end is found at both") {
    CHECK(pairing_text(masked_node(), {0, 0}) == "same node: peer_hidden");
    CHECK(pairing_text(support::node_seeing({{0, 1}, {1}}), {0, 0}) == "same node: peer_hidden");
    CHECK(pairing_text(same_node(), {0, 1}, {}) == "same node: no_peer_access");
    CHECK(pairing_text(same_node(), {0, 1}, {1}) == "same node");
    CHECK(pairing_text(same_device(), {0, 0}, {}, false) == "same device: not_exportable");
    CHECK(pairing_text(last_elsewhere(masked_node()), {0, 0}, {}, false) == "other node");
}

} // namespace
} // namespace transfers
