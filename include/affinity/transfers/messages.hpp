#pragma once

#include <affinity/api/error.hpp>
#include <affinity/core/placement/record_fields.hpp>
#include <affinity/core/text/sizes.hpp>

#include <map>

namespace AFFINITY_NAMESPACE {

/// Device memory to send. Between two ranks, messages match by tag, and those of one tag in the order listed.
struct outgoing {
    const void* data = nullptr;
    std::size_t bytes = 0;
    int to = 0; ///< a rank, or `MPI_PROC_NULL`
    int tag = 0;
};

/// Device memory to receive into. `bytes` must be exactly what is sent.
struct incoming {
    void* data = nullptr;
    std::size_t bytes = 0;
    int from = 0; ///< a rank, or `MPI_PROC_NULL`
    int tag = 0;
};

namespace detail {

/// Addresses on a device, which the host never reads through.
using device_range = std::span<std::byte>;

struct message {
    int tag = 0;
    std::size_t bytes = 0;
    std::byte* data = nullptr; ///< null in a peer's list
};

template <maybe_const<message> Message, class Visit>
void for_each_field(Message& listed, Visit&& visit) {
    visit("tag", listed.tag);
    visit("bytes", listed.bytes);
}

/// What a rank sends to one peer and receives from it, each in the order of matching.
struct traffic {
    std::vector<message> sends{}, receives{};
};

/// Throws where a receive buffer overlaps any other buffer: the result would depend on the route.
inline void require_disjoint(const std::map<int, traffic>& peers) {
    struct addresses {
        std::uintptr_t start, end;
        bool written;
    };
    std::vector<addresses> extents;
    for (const auto& [peer, with] : peers)
        for (const std::vector<message>* list : {&with.sends, &with.receives})
            for (const message& next : *list) {
                const auto start = reinterpret_cast<std::uintptr_t>(next.data);
                if (next.bytes > 0) extents.push_back({start, start + next.bytes, list == &with.receives});
            }
    std::sort(extents.begin(), extents.end(), [](const addresses& a, const addresses& b) { return a.start < b.start; });
    std::uintptr_t used_until = 0;
    std::uintptr_t written_until = 0;
    for (const addresses& next : extents) {
        if (next.start < (next.written ? used_until : written_until))
            throw usage_error{formatted("a receive buffer overlaps another buffer of the exchange, at {:#x}. Give "
                                        "each receive memory of its own.",
                                        next.start)};
        used_until = std::max(used_until, next.end);
        if (next.written) written_until = next.end;
    }
}

/// Checks one rank's lists and sorts them by peer. Messages for `null_rank` are left out.
[[nodiscard]] inline std::map<int, traffic>
sort_messages(std::span<const outgoing> sends, std::span<const incoming> receives, int ranks, int null_rank) {
    std::map<int, traffic> peers;
    const auto add = [&](std::vector<message> traffic::*list, int peer, const message& next) {
        const std::string_view kind = list == &traffic::sends ? "send" : "receive";
        if (peer == null_rank) return;
        if (peer < 0 || peer >= ranks)
            throw usage_error{formatted("a {} names rank {}, but the communicator has {}. Name one of those, or "
                                        "MPI_PROC_NULL for none.",
                                        kind, peer, counted(static_cast<std::size_t>(ranks), "rank"))};
        if (next.bytes > largest_size || (next.bytes > 0 && next.data == nullptr))
            throw usage_error{formatted("a {} for rank {} has {} bytes at {}. Look for a size that is negative, or a "
                                        "pointer that was never set.",
                                        kind, peer, next.bytes, static_cast<const void*>(next.data))};
        (peers[peer].*list).push_back(next);
    };
    for (const outgoing& next : sends)
        add(&traffic::sends, next.to, {next.tag, next.bytes, static_cast<std::byte*>(const_cast<void*>(next.data))});
    for (const incoming& next : receives)
        add(&traffic::receives, next.from, {next.tag, next.bytes, static_cast<std::byte*>(next.data)});
    const auto by_tag = [](const message& left, const message& right) { return left.tag < right.tag; };
    for (auto& [peer, with] : peers) {
        std::stable_sort(with.sends.begin(), with.sends.end(), by_tag);
        std::stable_sort(with.receives.begin(), with.receives.end(), by_tag);
    }
    require_disjoint(peers);
    return peers;
}

/// Throws unless each message that `sender` sends to `receiver` has a receive of its size, and the reverse.
inline void require_match(int sender, std::span<const message> sent, int receiver, std::span<const message> expected) {
    for (std::size_t index = 0; index < std::max(sent.size(), expected.size()); ++index) {
        if (index == expected.size() || (index < sent.size() && sent[index].tag < expected[index].tag))
            throw usage_error{formatted("rank {} sends {} with tag {} to rank {}, which has no receive for that "
                                        "message. List each message at both ends.",
                                        sender, counted(sent[index].bytes, "byte"), sent[index].tag, receiver)};
        if (index == sent.size() || expected[index].tag < sent[index].tag)
            throw usage_error{formatted("rank {} expects {} with tag {} from rank {}, which does not send that "
                                        "message. List each message at both ends.",
                                        receiver, counted(expected[index].bytes, "byte"), expected[index].tag, sender)};
        if (sent[index].bytes != expected[index].bytes)
            throw usage_error{formatted("rank {} sends {} with tag {} to rank {}, which expects {}. Give both ends "
                                        "the same size.",
                                        sender, counted(sent[index].bytes, "byte"), sent[index].tag, receiver,
                                        expected[index].bytes)};
    }
}

} // namespace detail
} // namespace AFFINITY_NAMESPACE
