#include "objects.hpp"
#include "own_handle.hpp"

std::string owner_shares_a_context() {
    context gpu{affinity::single_process{}};
    {
        const auto lane = gpu.acquire();
        const lane_view guest = guest_acquires(&gpu);
        if (guest.stream != lane.stream()) return "a nested acquire() gave another lane";
        if (guest.blas != lane.blas()) return "the BLAS handle was made twice";
        if (guest.own_handle != lane.handle<own_handle>()) return "the program's own handle was made twice";
        lane.deallocate(guest_allocates(&gpu, 1000), 1000);
    }
    try {
        guest_allocates(&gpu, gpu.budget() + 1);
        return "the budget was not shared";
    } catch (const affinity::out_of_memory& refusal) {
        if (refusal.budget != gpu.budget()) return "the error lost its figures";
    }
    gpu.close();
    return "";
}

std::string owner_reports() {
    const context gpu{affinity::single_process{}};
    return gpu.report();
}
