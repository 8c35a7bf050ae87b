#pragma once

#include <affinity/adapters/mpi_header.hpp>
#include <affinity/api/error.hpp>
#include <affinity/api/group.hpp>

#include <climits>

namespace AFFINITY_NAMESPACE {
namespace detail {

/// Reached only where the communicator's error handler returns; by default MPI aborts.
inline void check_mpi(int status, const char* call) {
    if (status == MPI_SUCCESS) return;
    std::string text(MPI_MAX_ERROR_STRING, '\0');
    int length = 0;
    MPI_Error_string(status, text.data(), &length);
    throw group_error{std::string{call} + " failed: " + text.c_str()};
}

[[nodiscard]] inline bool mpi_is_running() {
    int started = 0;
    int finished = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&finished);
    return started != 0 && finished == 0;
}

/// Uses only collectives, which cannot be confused with the program's messages on the same communicator.
class mpi_channel final : public channel {
public:
    mpi_channel(MPI_Comm communicator, int rank, int size) : channel{rank, size}, job_{communicator} {
        int world_size = size;
        if (mpi_is_running()) MPI_Comm_size(MPI_COMM_WORLD, &world_size); // a local query: nothing is sent on it
        member.partial = size < world_size;
    }
    mpi_channel(const mpi_channel&) = delete;
    mpi_channel& operator=(const mpi_channel&) = delete;
    ~mpi_channel() {
        if (node_ != MPI_COMM_NULL) MPI_Comm_free(&node_);
    }

    void minimum(std::span<std::int64_t> values) override {
        check_mpi(MPI_Allreduce(MPI_IN_PLACE, values.data(), count(values), MPI_INT64_T, MPI_MIN, job_),
                  "MPI_Allreduce");
    }
    void broadcast(std::span<std::byte> bytes, int root) override {
        check_mpi(MPI_Bcast(bytes.data(), count(bytes), MPI_BYTE, root, job_), "MPI_Bcast");
    }
    int count_before(bool counts) override {
        const int mine = counts ? 1 : 0;
        int with_mine = 0;
        check_mpi(MPI_Scan(&mine, &with_mine, 1, MPI_INT, MPI_SUM, job_), "MPI_Scan");
        return with_mine - mine;
    }
    /// Not `MPI_COMM_TYPE_SHARED`, which splits containers and sometimes gives singletons.
    int find_neighbours(std::uint64_t node_hash) override {
        int neighbours = 0;
        check_mpi(MPI_Comm_split(job_, static_cast<int>(node_hash % INT_MAX), rank(), &node_), "MPI_Comm_split");
        check_mpi(MPI_Comm_size(node_, &neighbours), "MPI_Comm_size");
        return neighbours;
    }
    void gather_neighbours(std::span<const std::byte> mine, std::span<std::byte> all) override {
        check_mpi(MPI_Allgather(mine.data(), count(mine), MPI_BYTE, all.data(), count(mine), MPI_BYTE, node_),
                  "MPI_Allgather");
    }
    [[nodiscard]] bool receives(int root) const override { return rank() == root; }
    void gather(std::span<const std::byte> mine, std::span<std::byte> all, int root) override {
        check_mpi(MPI_Gather(mine.data(), count(mine), MPI_BYTE, all.data(), count(mine), MPI_BYTE, root, job_),
                  "MPI_Gather");
    }

private:
    template <class T>
    [[nodiscard]] static int count(std::span<T> items) {
        return static_cast<int>(items.size());
    }

    MPI_Comm job_;
    MPI_Comm node_ = MPI_COMM_NULL;
};

} // namespace detail

/// The ranks of an intra-communicator, and the only one that is used. With less than the whole job in it, the sharing
/// count is a lower bound.
class mpi_group {
public:
    explicit mpi_group(MPI_Comm communicator) : communicator_{communicator} {}

    [[nodiscard]] MPI_Comm communicator() const { return communicator_; }

    friend detail::mpi_channel connect(const mpi_group& ranks, const options& /*settings*/) {
        if (!detail::mpi_is_running())
            throw usage_error{"an mpi_group works only between MPI_Init and MPI_Finalize. To choose the device before "
                              "MPI_Init, pass affinity::from_launcher{}."};
        int between_groups = 0;
        if (ranks.communicator_ != MPI_COMM_NULL) MPI_Comm_test_inter(ranks.communicator_, &between_groups);
        if (ranks.communicator_ == MPI_COMM_NULL || between_groups != 0)
            throw usage_error{"the communicator is MPI_COMM_NULL or an inter-communicator. Pass an intra-communicator "
                              "that this rank is in."};
        int rank = 0;
        int size = 0;
        detail::check_mpi(MPI_Comm_rank(ranks.communicator_, &rank), "MPI_Comm_rank");
        detail::check_mpi(MPI_Comm_size(ranks.communicator_, &size), "MPI_Comm_size");
        return {ranks.communicator_, rank, size};
    }

private:
    MPI_Comm communicator_;
};

} // namespace AFFINITY_NAMESPACE
