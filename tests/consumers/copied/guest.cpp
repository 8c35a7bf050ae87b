#include "objects.hpp"
#include "own_handle.hpp"

lane_view guest_acquires(const void* gpu) {
    const auto lane = static_cast<const context*>(gpu)->acquire();
    return {lane.stream(), lane.blas(), lane.handle<own_handle>()};
}

void* guest_allocates(const void* gpu, std::size_t bytes) {
    return static_cast<const context*>(gpu)->acquire().allocate(bytes);
}
