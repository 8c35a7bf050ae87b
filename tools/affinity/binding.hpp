#pragma once

#include <affinity/core/system/node.hpp>

#include <linux/mempolicy.h>
#include <sys/syscall.h>

#include <climits>

// Binds the calling thread, and so the program that replaces it and all of that program's threads.
namespace affinity::command {

/// Throws unless the thread then has exactly these CPUs: the kernel silently leaves out those of other cgroups.
inline void bind_to_cpus(const std::vector<int>& cpus) {
    std::array<cpu_set_t, detail::most_cpus / CPU_SETSIZE> mask{};
    for (const int cpu : cpus) CPU_SET_S(static_cast<std::size_t>(cpu), sizeof mask, mask.data());
    const int refusal = ::sched_setaffinity(0, sizeof mask, mask.data()) == 0 ? 0 : errno;
    if (refusal == 0 && detail::allowed_cpus() == cpus) return;
    throw error{
        fmt::format("the kernel refuses to bind the rank to CPUs {}: {}. Check that the topology is this node's "
                    "and that the job may use those CPUs, or leave out --bind.",
                    detail::number_ranges(cpus),
                    refusal != 0 ? detail::errno_text(refusal)
                                 : "it allows only " + detail::number_ranges(detail::allowed_cpus()))};
}

/// Leaves a policy that the launcher or numactl has set. Gives `errno` if the kernel refuses, and otherwise 0.
[[nodiscard]] inline int prefer_memory_of(int numa) {
    constexpr std::size_t word_bits = sizeof(unsigned long) * CHAR_BIT;
    if (int mode = MPOL_DEFAULT;
        ::syscall(SYS_get_mempolicy, &mode, nullptr, 0UL, nullptr, 0UL) == 0 && mode != MPOL_DEFAULT)
        return 0;
    std::array<unsigned long, 1024 / word_bits> nodes{};
    const auto node = static_cast<std::size_t>(numa);
    if (node / word_bits >= nodes.size()) return EINVAL;
    nodes[node / word_bits] = 1UL << node % word_bits;
    return ::syscall(SYS_set_mempolicy, MPOL_PREFERRED, nodes.data(), nodes.size() * word_bits + 1) == 0 ? 0 : errno;
}

} // namespace affinity::command
