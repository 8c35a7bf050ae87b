#pragma once

// For C++11 to 17 and for compilers that are too old: using the C++ interface gives one error that says what to do.

namespace affinity {
inline namespace before_cxx20 {

struct cuda;
struct hip;
struct simulated;
struct default_backend;

template <class Backend>
struct device_context {
    static_assert(sizeof(Backend*) == 0,
                  "affinity::device_context needs C++20 (-std=c++20), and g++ 10, clang 14, nvcc 12 or later. "
                  "Older compilers and standards can call the C interface (the affinity_ functions).");
};

} // namespace before_cxx20
} // namespace affinity
