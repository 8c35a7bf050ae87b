#include "spy.hpp"

#include <mpi.h>

#include <thread>

namespace spy {
namespace {

bool note_pointer(const void* data) {
    const bool on_device = runtime && runtime->home_of(data).where == affinity::detail::pointer_home::kind::device;
    seen.device_pointers += on_device ? 1 : 0;
    return on_device;
}

void note_send(const void* data, int bytes) {
    const bool on_device = note_pointer(data);
    seen.messages += bytes > 0 ? 1 : 0;
    seen.host_bytes += on_device ? 0 : static_cast<std::size_t>(bytes);
    time += on_device ? device_message_cost : 1000;
}

} // namespace
} // namespace spy

int MPI_Isend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm ranks, MPI_Request* request) {
    spy::note_send(data, count);
    return PMPI_Isend(data, count, type, to, tag, ranks, request);
}
int MPI_Issend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm ranks, MPI_Request* request) {
    spy::note_send(data, count);
    return PMPI_Issend(data, count, type, to, tag, ranks, request);
}
int MPI_Send(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm ranks) {
    spy::note_send(data, count);
    return PMPI_Send(data, count, type, to, tag, ranks);
}
int MPI_Irecv(void* data, int count, MPI_Datatype type, int from, int tag, MPI_Comm ranks, MPI_Request* request) {
    spy::note_pointer(data);
    return PMPI_Irecv(data, count, type, from, tag, ranks, request);
}
int MPI_Recv(void* data, int count, MPI_Datatype type, int from, int tag, MPI_Comm ranks, MPI_Status* status) {
    spy::note_pointer(data);
    return PMPI_Recv(data, count, type, from, tag, ranks, status);
}

// This one also gives up the core while it waits, which MPICH's own does not.
int MPI_Allreduce(const void* from, void* to, int count, MPI_Datatype type, MPI_Op operation, MPI_Comm ranks) {
    spy::note_pointer(from);
    spy::note_pointer(to);
    MPI_Request request{};
    int status = PMPI_Iallreduce(from, to, count, type, operation, ranks, &request);
    for (int done = 0; status == MPI_SUCCESS && done == 0; std::this_thread::yield())
        status = PMPI_Test(&request, &done, MPI_STATUS_IGNORE);
    return status;
}
