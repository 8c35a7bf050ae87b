#pragma once

#include <affinity/group/channel.hpp>
#include <affinity/system/thread.hpp>

#include <memory>

namespace AFFINITY_NAMESPACE {

/// Ranks joined by the program's own transport. `all_gather(mine, all)` is called on every rank with equally many
/// bytes, and fills `all` with each rank's in rank order. If it throws, it must do so on every rank.
class callback_group {
public:
    template <std::invocable<std::span<const std::byte>, std::span<std::byte>> AllGather>
    callback_group(int rank, int size, AllGather all_gather) {
        if (rank < 0 || rank >= size)
            throw usage_error{fmt::format("rank {} is not in a group of {}. Count ranks from 0.", rank, size)};
        transport_ = std::make_shared<transport<AllGather>>(rank, size, std::move(all_gather));
    }

    friend detail::gathering_channel connect(const callback_group& ranks, const options& /*wishes*/) {
        return {ranks.transport_.get(), {.job_rank = ranks.transport_->rank}};
    }

private:
    template <class AllGather>
    struct transport final : detail::all_gatherer {
        transport(int own_rank, int ranks, AllGather function)
            : all_gatherer{own_rank, ranks}, callback{std::move(function)} {}
        void all_gather(std::span<const std::byte> mine, std::span<std::byte> all) override { callback(mine, all); }

        AllGather callback;
    };

    std::shared_ptr<detail::all_gatherer> transport_;
};

namespace detail {

/// An all-gather among threads of one process.
class thread_exchange {
public:
    explicit thread_exchange(std::size_t size) : pieces_(size) {}

    void all_gather(std::size_t rank, std::span<const std::byte> mine, std::span<std::byte> all) {
        pieces_[rank] = mine;
        wait_for_all();
        bool alike = true;
        for (std::size_t other = 0; other < pieces_.size(); ++other) {
            alike = alike && pieces_[other].size() == mine.size();
            if (alike)
                std::copy(pieces_[other].begin(), pieces_[other].end(), all.subspan(other * mine.size()).begin());
        }
        wait_for_all();
        if (!alike) throw group_error{"the ranks are in different calls. Make collective calls in one order on all."};
    }

private:
    void wait_for_all() {
        const std::size_t everyone = (arrivals_++ / pieces_.size() + 1) * pieces_.size();
        for (unsigned attempt = 2048; arrivals_ < everyone; ++attempt) back_off(attempt);
    }

    std::vector<std::span<const std::byte>> pieces_;
    std::atomic<std::size_t> arrivals_{0};
};

} // namespace detail

/// A group for each of `size` threads that play ranks, as on the simulator.
template <std::integral Count>
[[nodiscard]] std::vector<callback_group> thread_groups(Count size) {
    std::vector<callback_group> groups;
    const auto exchange = std::make_shared<detail::thread_exchange>(static_cast<std::size_t>(std::max<Count>(size, 0)));
    for (Count rank = 0; rank < size; ++rank)
        groups.emplace_back(static_cast<int>(rank), static_cast<int>(size),
                            [exchange, rank](std::span<const std::byte> mine, std::span<std::byte> all) {
                                exchange->all_gather(static_cast<std::size_t>(rank), mine, all);
                            });
    return groups;
}

} // namespace AFFINITY_NAMESPACE
