// A program with no MPI calls, for launchers to start. Prints one line on where it was placed.
// With any argument it starts `from_launcher`, and prints its estimate beside the count that the ranks then verify.

#include "support/machines.hpp"

#include <algorithm>

#if defined(AFFINITY_WITH_CUDA)
using backend = affinity::cuda;
#else
/// Simulated GPUs on the real host, so that the real host name and boot id decide what is one node.
struct backend : affinity::simulated {
    backend() : simulated{affinity::simulated_machine{visible_node()}.process(0)} {}
    void node() const = delete;

    /// The GPUs that the mask names by one digit each, as a driver would list them. With no mask there are two.
    static affinity::snapshot visible_node() {
        const char* mask = std::getenv("CUDA_VISIBLE_DEVICES");
        std::vector<int> numbers;
        for (const char digit : std::string_view{mask != nullptr ? mask : "0,1"})
            if (digit != ',') numbers.push_back(digit - '0');
        affinity::snapshot job = support::node_seeing({numbers});
        for (affinity::device_info& device : job.ranks[0].devices)
            device.pci.replace(0, 4, "00ff"); // no address of the host's own
        return job;
    }
};
#endif

namespace {

void print_placement() {
    const affinity::device_context<backend> gpu;
    fmt::print("rank {} of {} on GPU {} shared by {}\n", gpu.local_rank(), gpu.local_size(), gpu.ordinal(),
               gpu.sharing_count());
}

void print_estimate() {
    affinity::device_context<backend> gpu{affinity::from_launcher{}};
    const int estimate = gpu.sharing_count();
    const bool guessed = std::any_of(gpu.findings().begin(), gpu.findings().end(),
                                     [](const affinity::finding& found) { return found.code == "sharing_unknown"; });
    gpu.exchange_to_verify(affinity::local_group{});
    fmt::print("{} {}, verified {}\n", guessed ? "guessed" : "estimated", estimate, gpu.sharing_count());
}

} // namespace

int main(int count, char** /*arguments*/) {
    try {
        count > 1 ? print_estimate() : print_placement();
    } catch (const affinity::error& failure) {
        fmt::print(stderr, "{}\n", failure.what());
        return 1;
    }
}
