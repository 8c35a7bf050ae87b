#pragma once

#include <affinity/api/version.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

// How the core reaches a group's ranks.
namespace AFFINITY_NAMESPACE::detail {

/// A rank's place in its job, which may have more ranks than the channel.
struct membership {
    int job_rank = 0;
    bool whole_job = true;  ///< false where the channel spans one node of several
    bool partial = false;   ///< other ranks of the node may be outside the group
    bool estimated = false; ///< the node's other ranks are known only from the launcher's variables
};

/// The collectives that start-up needs. None allocates, so a rank that is out of memory still takes part.
class channel {
public:
    channel(int rank, int size) : member{.job_rank = rank}, rank_{rank}, size_{size} {}
    channel(const channel&) = delete;
    channel& operator=(const channel&) = delete;

    [[nodiscard]] int rank() const { return rank_; }
    [[nodiscard]] int size() const { return size_; }

    static constexpr std::size_t most_values = 32;

    /// Replaces each of at most `most_values` values by its least on any rank.
    virtual void minimum(std::span<std::int64_t> values) = 0;
    virtual void broadcast(std::span<std::byte> bytes, int root) = 0;
    /// How many lower ranks pass true.
    [[nodiscard]] virtual int count_before(bool counts) = 0;
    /// Picks the neighbours: at least the ranks that pass the same hash. Gives their number.
    [[nodiscard]] virtual int find_neighbours(std::uint64_t node_hash) = 0;
    virtual void gather_neighbours(std::span<const std::byte> mine, std::span<std::byte> all) = 0;
    /// Whether `gather` fills `all` on this rank.
    [[nodiscard]] virtual bool receives(int root) const = 0;
    virtual void gather(std::span<const std::byte> mine, std::span<std::byte> all, int root) = 0;

    membership member;

protected:
    ~channel() = default;

private:
    int rank_;
    int size_;
};

/// A transport with one operation: an all-gather of equally many bytes from each rank.
class all_gatherer {
public:
    AFFINITY_CORE all_gatherer(int own_rank, int ranks);
    virtual ~all_gatherer() = default;

    virtual void all_gather(std::span<const std::byte> mine, std::span<std::byte> all) = 0;

    static constexpr std::size_t scratch_piece = channel::most_values * sizeof(std::int64_t);
    const int rank;
    const int size;
    std::vector<std::byte> scratch; ///< a piece for each rank, so that the channel need not allocate
};

/// A channel made of all-gathers. With no transport it has one rank.
class gathering_channel final : public channel {
public:
    AFFINITY_CORE gathering_channel(all_gatherer* transport, const membership& joined);

    AFFINITY_CORE void minimum(std::span<std::int64_t> values) override;
    AFFINITY_CORE void broadcast(std::span<std::byte> bytes, int root) override;
    AFFINITY_CORE int count_before(bool counts) override;
    int find_neighbours(std::uint64_t /*node_hash*/) override { return size(); }
    AFFINITY_CORE void gather_neighbours(std::span<const std::byte> mine, std::span<std::byte> all) override;
    [[nodiscard]] bool receives(int /*root*/) const override { return true; }
    AFFINITY_CORE void gather(std::span<const std::byte> mine, std::span<std::byte> all, int root) override;

private:
    AFFINITY_CORE std::span<const std::byte> gather_small(std::span<const std::byte> mine);

    all_gatherer* transport_;
};

} // namespace AFFINITY_NAMESPACE::detail
