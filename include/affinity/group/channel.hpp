#pragma once

#include <affinity/system/launcher.hpp>

#include <cstring>

namespace AFFINITY_NAMESPACE {
namespace detail {

/// What a rank is to its job, beyond its place in a channel.
struct membership {
    int job_rank = 0;
    bool whole_job = true; ///< false where the channel spans one node of several
    bool partial = false;  ///< other ranks of the node may be outside the group
    bool estimated = false;
};

/// The collectives that start-up needs. None allocates, so a rank that is out of memory still takes part.
class channel {
public:
    channel(int rank, int size) : member{.job_rank = rank}, rank_{rank}, size_{size} {}
    channel(const channel&) = delete;
    channel& operator=(const channel&) = delete;

    [[nodiscard]] int rank() const { return rank_; }
    [[nodiscard]] int size() const { return size_; }

    /// Replaces each value, of at most 8, by its least on any rank.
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

/// Ranks that can do one thing together: give each other a piece of equal size.
class all_gatherer {
public:
    all_gatherer(int own_rank, int ranks)
        : rank{own_rank}, size{ranks}, scratch(static_cast<std::size_t>(ranks) * scratch_piece) {}
    all_gatherer(const all_gatherer&) = delete;
    all_gatherer& operator=(const all_gatherer&) = delete;
    virtual ~all_gatherer() = default;

    virtual void all_gather(std::span<const std::byte> mine, std::span<std::byte> all) = 0;

    static constexpr std::size_t scratch_piece = 256;
    const int rank;
    const int size;
    std::vector<std::byte> scratch;
};

/// A channel made of all-gathers. With no transport it is a lone rank.
class gathering_channel final : public channel {
public:
    gathering_channel(all_gatherer* transport, const membership& joined)
        : channel{transport != nullptr ? transport->rank : 0, transport != nullptr ? transport->size : 1},
          transport_{transport} {
        member = joined;
    }

    void minimum(std::span<std::int64_t> values) override {
        const std::span<const std::byte> all = gather_small(std::as_bytes(values));
        for (std::size_t index = 0; index * sizeof(std::int64_t) < all.size(); ++index) {
            std::int64_t value = 0;
            std::memcpy(&value, &all[index * sizeof value], sizeof value);
            values[index % values.size()] = std::min(values[index % values.size()], value);
        }
    }
    void broadcast(std::span<std::byte> bytes, int root) override {
        while (!bytes.empty()) {
            const std::span<std::byte> piece = bytes.first(std::min(bytes.size(), all_gatherer::scratch_piece));
            std::memmove(piece.data(), &gather_small(piece)[piece.size() * static_cast<std::size_t>(root)],
                         piece.size());
            bytes = bytes.subspan(piece.size());
        }
    }
    int count_before(bool counts) override {
        const std::array mine{static_cast<std::byte>(counts)};
        const std::span<const std::byte> all = gather_small(mine);
        return static_cast<int>(std::count(all.begin(), all.begin() + rank(), std::byte{1}));
    }
    int find_neighbours(std::uint64_t /*node_hash*/) override { return size(); }
    void gather_neighbours(std::span<const std::byte> mine, std::span<std::byte> all) override {
        if (transport_ != nullptr) return transport_->all_gather(mine, all);
        std::copy(mine.begin(), mine.end(), all.begin());
    }
    [[nodiscard]] bool receives(int /*root*/) const override { return true; }
    void gather(std::span<const std::byte> mine, std::span<std::byte> all, int /*root*/) override {
        gather_neighbours(mine, all);
    }

private:
    std::span<const std::byte> gather_small(std::span<const std::byte> mine) {
        if (transport_ == nullptr) return mine;
        const auto all = std::span{transport_->scratch}.first(mine.size() * static_cast<std::size_t>(size()));
        transport_->all_gather(mine, all);
        return all;
    }

    all_gatherer* transport_;
};

/// The options that say how ranks find each other. They are needed, and so read, before the ranks can agree.
[[nodiscard]] inline options meeting_options(options wishes, const environment& variables) {
    for (const option_entry& entry : option_table)
        if (entry.scope == option_scope::meeting) resolve_option(wishes, entry, variables);
    return wishes;
}

} // namespace detail

/// Ranks that can exchange records and agree: one of the library's groups. For a transport of your own, there is
/// `callback_group`.
template <class Group>
concept group = requires(Group& ranks, const options& wishes) {
    requires std::derived_from<decltype(connect(ranks, wishes)), detail::channel>;
    requires std::copy_constructible<Group>; // last: asked of a device_context, it would ask this concept again
};

} // namespace AFFINITY_NAMESPACE
