#pragma once

#include <affinity/api/group.hpp>
#include <affinity/core/system/launcher.hpp>

#include <cstring>

namespace AFFINITY_NAMESPACE::detail {

AFFINITY_CORE all_gatherer::all_gatherer(int own_rank, int ranks) : rank{own_rank}, size{ranks} {
    if (rank < 0 || rank >= size)
        throw usage_error{formatted("rank {} is not in a group of {}. Count ranks from 0.", rank, size)};
    scratch.resize(static_cast<std::size_t>(size) * scratch_piece);
}

AFFINITY_CORE gathering_channel::gathering_channel(all_gatherer* transport, const membership& joined)
    : channel{transport != nullptr ? transport->rank : 0, transport != nullptr ? transport->size : 1}, transport_{
                                                                                                           transport} {
    member = joined;
}

AFFINITY_CORE void gathering_channel::minimum(std::span<std::int64_t> values) {
    const std::span<const std::byte> all = gather_small(std::as_bytes(values));
    for (std::size_t index = 0; index * sizeof(std::int64_t) < all.size(); ++index) {
        std::int64_t value = 0;
        std::memcpy(&value, &all[index * sizeof value], sizeof value);
        values[index % values.size()] = std::min(values[index % values.size()], value);
    }
}

AFFINITY_CORE void gathering_channel::broadcast(std::span<std::byte> bytes, int root) {
    while (!bytes.empty()) {
        const std::span<std::byte> piece = bytes.first(std::min(bytes.size(), all_gatherer::scratch_piece));
        std::memmove(piece.data(), &gather_small(piece)[piece.size() * static_cast<std::size_t>(root)], piece.size());
        bytes = bytes.subspan(piece.size());
    }
}

AFFINITY_CORE int gathering_channel::count_before(bool counts) {
    const std::array mine{static_cast<std::byte>(counts)};
    const std::span<const std::byte> all = gather_small(mine);
    return static_cast<int>(std::count(all.begin(), all.begin() + rank(), std::byte{1}));
}

AFFINITY_CORE void gathering_channel::gather_neighbours(std::span<const std::byte> mine, std::span<std::byte> all) {
    if (transport_ != nullptr) return transport_->all_gather(mine, all);
    std::copy(mine.begin(), mine.end(), all.begin());
}

AFFINITY_CORE void gathering_channel::gather(std::span<const std::byte> mine, std::span<std::byte> all, int /*root*/) {
    gather_neighbours(mine, all);
}

AFFINITY_CORE std::span<const std::byte> gathering_channel::gather_small(std::span<const std::byte> mine) {
    if (transport_ == nullptr) return mine;
    const auto all = std::span{transport_->scratch}.first(mine.size() * static_cast<std::size_t>(size()));
    transport_->all_gather(mine, all);
    return all;
}

} // namespace AFFINITY_NAMESPACE::detail
