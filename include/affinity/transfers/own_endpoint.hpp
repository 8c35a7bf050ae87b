#pragma once

#include <affinity/all.hpp>
#include <affinity/transfers/pairing.hpp>

// Asks the runtime about this rank's end of an exchange.
namespace AFFINITY_NAMESPACE::detail {

template <class Visit>
void for_each_buffer(const traffic& with, Visit visit) {
    for (const std::vector<message>* list : {&with.sends, &with.receives})
        for (const message& next : *list)
            if (next.bytes > 0) visit(next);
}

/// The index of the one device that the buffers are on; nothing where all messages are empty.
template <backend Backend>
[[nodiscard]] std::optional<int> device_of_buffers(const device_context<Backend>& gpu,
                                                   const std::map<int, traffic>& peers) {
    std::vector<const std::byte*> ends;
    for (const auto& [peer, with] : peers)
        for_each_buffer(with, [&](const message& next) {
            ends.insert(ends.end(), {next.data, next.data + next.bytes - 1});
        });
    if (ends.empty()) return std::nullopt;
    if (!gpu.has_device())
        throw usage_error{"this rank has no GPU, so it can exchange no bytes. Let it take part with empty lists."};

    const lane<Backend> here = gpu.acquire();
    std::optional<int> ordinal;
    for (const std::byte* address : ends) {
        const pointer_home home = gpu.runtime().home_of(address);
        if (home.where == pointer_home::kind::host_only)
            throw usage_error{formatted("a buffer starts or ends at {}, which is not device memory. Check its size, "
                                        "and send host memory with MPI itself.",
                                        static_cast<const void*>(address))};
        if (home.where != pointer_home::kind::device) continue;
        if (ordinal.value_or(home.ordinal) != home.ordinal)
            throw usage_error{
                formatted("the buffers are on GPUs {} and {}. Make an exchange for each GPU.", *ordinal, home.ordinal)};
        ordinal = home.ordinal;
    }
    for (int index = 0; index < gpu.device_count(); ++index)
        if (ordinal.value_or(gpu.ordinal()) == gpu.ordinal(index)) return index;
    throw usage_error{formatted("the buffers are on GPU {}, which is not one of this rank's. Take them from a lane.",
                                ordinal.value_or(0))};
}

/// `index` is the device that the rank exchanges on, if any.
template <backend Backend>
[[nodiscard]] endpoint own_endpoint(const device_context<Backend>& gpu, int rank, std::optional<int> index) {
    endpoint own{{.rank = rank}};
    backend_adapter<Backend> backend{gpu.runtime()}; // a copy, since listing the devices may change it
    name_node(backend.node(), own.record);
    if (!index) return own;
    const lane<Backend> here = gpu.acquire(*index);
    own.record.devices = backend.devices();
    own.record.bound = {here.ordinal()};
    for (const device_info& other : own.record.devices)
        if (gpu.runtime().can_access_peer(here.ordinal(), other.ordinal)) own.reachable.push_back(other.ordinal);
    return own;
}

} // namespace AFFINITY_NAMESPACE::detail
