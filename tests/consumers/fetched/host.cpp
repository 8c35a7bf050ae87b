#include <affinity/all.hpp>

#if defined(FMT_HEADER_ONLY)
#error "the host's compiled fmt was not used"
#endif

int main() {
    const affinity::device_context<affinity::simulated> gpu{affinity::single_process{}};
    const auto lane = gpu.acquire();
    const auto values = lane.make_buffer<double>(1024);
    fmt::print("{} bytes in use\n", gpu.budget() - gpu.available());
}
