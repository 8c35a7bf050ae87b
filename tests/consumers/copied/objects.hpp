#pragma once

#include <string>

#define EXPORTED __attribute__((visibility("default")))

/// What one lane gives. `context` is always an `affinity::device_context<affinity::simulated>`.
struct lane_view {
    const void* stream;
    const void* blas;
    const void* own_handle;
};

EXPORTED lane_view guest_acquires(const void* context);
EXPORTED void* guest_allocates(const void* context, std::size_t bytes);

/// What went wrong, or nothing.
EXPORTED std::string owner_shares_a_context();
EXPORTED std::string owner_reports();
