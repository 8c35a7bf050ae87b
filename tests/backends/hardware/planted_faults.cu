// Faults for compute-sanitizer to find in the checking mode. usage: planted_faults none|overrun|freed

#include <affinity/all.hpp>

#include <cstdio>
#include <string_view>

__global__ void write_element(double* values, int index) { values[index] = 1; }

int main(int argc, char** argv) try {
    constexpr int count = 128; // whole units of the pool, so that the next block could start right after
    const std::string_view fault = argc > 1 ? argv[1] : "none";
    const affinity::device_context<affinity::cuda> gpu{affinity::single_process{}, {.check = true}};
    const auto lane = gpu.acquire();
    auto block = lane.make_buffer<double>(count);
    const auto neighbour = lane.make_buffer<double>(count);
    double* const values = block.data();
    if (fault == "freed") block.reset();
    write_element<<<1, 1, 0, lane.stream()>>>(values, fault == "overrun" ? count : count - 1);
    return cudaStreamSynchronize(lane.stream()) == cudaSuccess ? 0 : 1;
} catch (const affinity::no_device&) {
    std::puts("skipped: there is no GPU");
    return 77;
}
