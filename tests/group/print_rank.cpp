// A program with no MPI calls, for launchers to start. Prints one line on where it was placed.

#include "support/machines.hpp"

#if defined(AFFINITY_WITH_CUDA)
using backend = affinity::cuda;
#else
/// The simulator's two GPUs on the real host, so that the real host name and boot id decide what is one node.
struct backend : affinity::simulated {
    backend() : simulated{affinity::simulated_machine{visible_node()}.process(0)} {}
    using simulated::record;
    void record() const = delete;

    /// A mask that names one GPU hides the other, as a driver would.
    static affinity::snapshot visible_node() {
        const char* mask = std::getenv("CUDA_VISIBLE_DEVICES");
        const auto only = affinity::detail::parse_number<int>(mask != nullptr ? mask : "");
        return support::node_seeing({only ? std::vector{*only} : std::vector{0, 1}});
    }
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
