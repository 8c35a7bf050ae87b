// `MPI_Init` with no launcher may set a launcher's variables. The process must still count as alone.

#include <affinity/core/system/launcher.hpp>

#include <mpi.h>

namespace {

bool is_alone() { return detect_launch(affinity::detail::environment::of_process(), {}).local_size == 1; }

} // namespace

int main(int count, char** arguments) {
    MPI_Init(&count, &arguments);
    const bool alone_meanwhile = is_alone();
    MPI_Finalize();
    return alone_meanwhile && is_alone() ? 0 : 1;
}
