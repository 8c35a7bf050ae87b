#include <affinity/all.hpp>

#include <iostream>
#include <memory>

static_assert(__cplusplus == 201402L, "the host keeps its own standard");

int main() {
    affinity_context* made = nullptr;
    affinity_create(AFFINITY_SINGLE_PROCESS, 0, "simulated_gpus=1 cap=64MiB", &made, nullptr);
    const std::unique_ptr<affinity_context, void (*)(affinity_context*)> gpu{made, affinity_destroy};
    void* block = nullptr;
    std::size_t available = 0;
    if (affinity_allocate(gpu.get(), 0, 1 << 20, &block, nullptr) != AFFINITY_SUCCESS) return 1;
    affinity_available(gpu.get(), 0, &available, nullptr);
    std::cout << "available " << available << '\n';
    return affinity_deallocate(gpu.get(), block, nullptr);
}
