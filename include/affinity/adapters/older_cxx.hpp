#pragma once

// For C++11 to 17: just enough of the names for their use to give one error that says what to do.

namespace affinity {
inline namespace before_cxx20 {

struct cuda;
struct hip;
struct simulated;
struct default_backend;

template <class Backend>
struct device_context {
    static_assert(sizeof(Backend*) == 0, "affinity::device_context needs C++20. Compile this file with -std=c++20, or "
                                         "call the C interface (the affinity_ functions).");
};

} // namespace before_cxx20
} // namespace affinity
