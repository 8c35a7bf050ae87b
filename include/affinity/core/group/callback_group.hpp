#pragma once

#include <affinity/core/group/gathering_channel.hpp>
#include <affinity/detail/thread.hpp>

namespace AFFINITY_NAMESPACE {

AFFINITY_CORE detail::gathering_channel connect(const callback_group& ranks, const options& /*settings*/) {
    return {ranks.transport_.get(), {.job_rank = ranks.transport_->rank}};
}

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

AFFINITY_CORE std::vector<callback_group> make_thread_groups(int size) {
    std::vector<callback_group> groups;
    const auto exchange = std::make_shared<thread_exchange>(static_cast<std::size_t>(std::max(size, 0)));
    for (int rank = 0; rank < size; ++rank)
        groups.emplace_back(rank, size, [exchange, rank](std::span<const std::byte> mine, std::span<std::byte> all) {
            exchange->all_gather(static_cast<std::size_t>(rank), mine, all);
        });
    return groups;
}

} // namespace detail
} // namespace AFFINITY_NAMESPACE
