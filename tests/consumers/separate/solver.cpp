#include <affinity/all.hpp>

#if defined(FMT_FORMAT_H_) || defined(FMT_HEADER_ONLY)
#error "the front must include only fmt's light header"
#endif

std::size_t bytes_in_use_while_solving(const affinity::device_context<affinity::simulated>& gpu) {
    const auto lane = gpu.acquire();
    const auto values = lane.make_buffer<double>(1024);
    return gpu.budget() - gpu.available();
}

std::size_t solve_alone() {
    return bytes_in_use_while_solving(affinity::device_context<affinity::simulated>{affinity::single_process{}});
}
