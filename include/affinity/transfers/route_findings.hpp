#pragma once

#include <affinity/transfers/pairing.hpp>

// The findings of an exchange. Where a finding names a rank, that is the lowest one affected.
namespace AFFINITY_NAMESPACE::detail {

/// The best times of one short exchange by each route, on the slowest rank.
struct route_trial {
    std::int64_t direct_nanoseconds = 0;
    std::int64_t staged_nanoseconds = 0;

    [[nodiscard]] bool direct_wins() const { return direct_nanoseconds <= staged_nanoseconds; }
};

[[nodiscard]] inline finding blocker_finding(blocker cause, int rank) {
    if (cause == blocker::peer_hidden)
        return {"peer_hidden",
                severity::note,
                {rank},
                "a mask or cgroup hides a peer's GPU on the same node, which blocks direct transfers.",
                "Show every rank all of the node's GPUs (Slurm: --gpus-per-node with --gpu-bind=none, not "
                "--gpus-per-task; unset CUDA_VISIBLE_DEVICES and the like)."};
    if (cause == blocker::no_peer_access)
        return {"no_peer_access",
                severity::note,
                {rank},
                "two GPUs of one node have no peer access to each other, which blocks direct transfers.",
                "Put ranks that exchange much on linked GPUs with AFFINITY_GPU (see nvidia-smi topo -p2p r, or "
                "rocm-smi --showtopo). MIG and PCIe ACS can also turn peer access off."};
    return {"not_exportable",
            severity::warning,
            {rank},
            "a buffer cannot be exported to another process, which blocks direct transfers within a node.",
            "Take it from a lane, or from cudaMalloc or hipMalloc, not from managed, host or stream-ordered "
            "(cudaMallocAsync) memory."};
}

[[nodiscard]] inline finding support_differs_finding(int rank) {
    return {"mpi_support_differs",
            severity::warning,
            {rank},
            "MPI takes device pointers on some ranks but not on all, so it is given none.",
            "Give all ranks the same MPI settings, and print query_mpi_support() on the rank named."};
}

[[nodiscard]] inline finding unshared_finding(int rank) {
    return {"staging_not_shared",
            severity::warning,
            {rank},
            "ranks on one node cannot map each other's pinned memory, so staged bytes go through MPI, which is slower.",
            "Run a node's ranks as one user and in one PID namespace (Docker: --pid=host; Apptainer: no --pid or "
            "--containall)."};
}

[[nodiscard]] inline finding unmeasured_finding(pair_kind kind, int rank) {
    return {"route_not_measured",
            severity::note,
            {rank},
            formatted("the pool has no room to time the routes ({}), so transfers are staged.", pair_kind_name(kind)),
            "Make the exchange before filling the pool, or pass route::direct."};
}

[[nodiscard]] inline finding slow_direct_finding(pair_kind kind, const route_trial& trial) {
    const double ratio = static_cast<double>(trial.direct_nanoseconds) /
                         static_cast<double>(std::max<std::int64_t>(trial.staged_nanoseconds, 1));
    // Where the two are close, either is fine, and MPI may well be doing its best.
    return {"direct_is_slower",
            ratio >= 2 ? severity::warning : severity::note,
            {},
            formatted("MPI takes device pointers, but \"direct\" is slower than staging ({}): it takes {:.1f} times "
                      "as long, so transfers are staged.",
                      pair_kind_name(kind), ratio),
            "MPI may be copying through the host itself. Choose its GPU transport (Open MPI: --mca pml ucx --mca "
            "pml_ucx_tls any --mca pml_ucx_devices any; UCX_TLS, if set, needs cuda_ipc or rocm_ipc)."};
}

} // namespace AFFINITY_NAMESPACE::detail
