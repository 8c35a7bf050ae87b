#include <affinity/all.hpp>
#include <hip/hip_runtime.h>

__global__ void number(int* values) { values[threadIdx.x] = static_cast<int>(threadIdx.x); }

int main() {
    const affinity::device_context<affinity::hip> gpu;
    const auto lane = gpu.acquire();
    const auto values = lane.make_buffer<int>(64);
    number<<<1, 64, 0, lane.stream()>>>(values.data());
    return lane.blas() == nullptr;
}
