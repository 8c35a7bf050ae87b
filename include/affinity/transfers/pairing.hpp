#pragma once

#include <affinity/api/finding.hpp>
#include <affinity/core/placement/identity.hpp>
#include <affinity/core/placement/wire.hpp>
#include <affinity/transfers/messages.hpp>

// Whether two ranks share a GPU or a node, and what blocks direct transfers between them.
namespace AFFINITY_NAMESPACE::detail {

enum class pair_kind { same_device, same_node, other_node };
inline constexpr std::array pair_kinds{pair_kind::same_device, pair_kind::same_node, pair_kind::other_node};

[[nodiscard]] constexpr std::string_view pair_kind_name(pair_kind kind) {
    return kind == pair_kind::same_device ? "same device" : kind == pair_kind::same_node ? "same node" : "other node";
}

/// One end of a pair.
struct endpoint {
    rank_record record{};         ///< `bound` holds the device that it exchanges on, if it has one
    std::vector<int> reachable{}; ///< the ordinals to which that device has peer access
    bool exportable = true;       ///< all of its buffers for the other end can be opened by another process
};

/// What a rank tells each of its peers.
struct handshake {
    endpoint from{};
    traffic messages{};
};

template <maybe_const<handshake> Handshake, class Visit>
void for_each_field(Handshake& sent, Visit&& visit) {
    visit("record", sent.from.record);
    visit("reachable", sent.from.reachable);
    visit("exportable", sent.from.exportable);
    visit("sends", sent.messages.sends);
    visit("receives", sent.messages.receives);
}

/// Why a pair on one node cannot copy from device to device. Some MPIs abort there instead of staging.
enum class blocker { peer_hidden, no_peer_access, not_exportable };
inline constexpr std::array blockers{blocker::peer_hidden, blocker::no_peer_access, blocker::not_exportable};

struct pairing {
    pair_kind kind = pair_kind::other_node;
    std::array<bool, blockers.size()> blocked_by{};

    [[nodiscard]] bool is_blocked() const { return blocked_by != decltype(blocked_by){}; }
};

/// Both ends have a device, and get the same result.
[[nodiscard]] inline pairing pair_up(const endpoint& one, const endpoint& other) {
    if (node_key(one.record) != node_key(other.record)) return {};
    const std::array ends = one.record.rank < other.record.rank ? std::array{&one, &other} : std::array{&other, &one};
    const node_devices node = identify(std::array{ends[0]->record, ends[1]->record});
    const auto device_of = [&](std::size_t end) {
        const rank_record& record = ends.at(end)->record;
        return node.of_entry[end].at(entry_of(record, record.bound.at(0)).value());
    };
    pairing result{device_of(0) == device_of(1) ? pair_kind::same_device : pair_kind::same_node};
    const auto block = [&](blocker cause) { result.blocked_by.at(static_cast<std::size_t>(cause)) = true; };
    for (std::size_t end = 0; end < ends.size(); ++end) {
        const endpoint& here = *ends.at(end);
        if (!here.exportable) block(blocker::not_exportable);
        if (result.kind == pair_kind::same_device) continue;
        const std::vector<std::size_t>& visible = node.of_entry[end];
        const auto seen = std::find(visible.begin(), visible.end(), device_of(1 - end));
        if (seen == visible.end()) {
            block(blocker::peer_hidden);
            continue;
        }
        const int ordinal = here.record.devices[static_cast<std::size_t>(seen - visible.begin())].ordinal;
        if (std::count(here.reachable.begin(), here.reachable.end(), ordinal) == 0) block(blocker::no_peer_access);
    }
    return result;
}

} // namespace AFFINITY_NAMESPACE::detail
