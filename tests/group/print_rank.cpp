// A program with no MPI calls, for launchers to start. Prints one line on where it was placed.

#include <affinity/all.hpp>

#if defined(AFFINITY_WITH_CUDA)
using backend = affinity::cuda;
#else
/// The simulator's two GPUs on the real host, so that the real host name and boot id decide what is one node.
struct backend : affinity::simulated {
    using simulated::record;
    void record() const = delete;
};
#endif

int main() {
    try {
        const affinity::device_context<backend> gpu;
        fmt::print("rank {} of {} on GPU {} shared by {}\n", gpu.local_rank(), gpu.local_size(), gpu.ordinal(),
                   gpu.sharing_count());
    } catch (const affinity::error& failure) {
        fmt::print(stderr, "{}\n", failure.what());
        return 1;
    }
}
