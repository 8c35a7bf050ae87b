// affinity: the right GPU for every rank and thread, and a fair share of its memory.
//
// C++20 gets the whole library; C and older C++ get the C interface, which one C++20 file of the program compiles by
// defining AFFINITY_C_IMPLEMENTATION first. There is no guard, so that this works after a precompiled header too.

#include <affinity/c/declarations.h>

// g++ 10 gives C++20 as 201709. A compiler that is too old is treated like older C++, whose errors name the minimum.
#if defined(__cplusplus) && __cplusplus > 201703L && (defined(__clang__) ? __clang_major__ >= 14 : __GNUC__ >= 10)
#include <affinity/api/device_context.hpp>
#include <affinity/api/formatters.hpp>
#include <affinity/backends/simulator/simulated.hpp>
#if !defined(AFFINITY_SEPARATE_COMPILATION) || defined(AFFINITY_IMPLEMENTATION)
#include <affinity/backends/simulator/machine.hpp>
#include <affinity/c/option_text.hpp>
#include <affinity/core/core.hpp>
#endif

#include <affinity/adapters/switches.hpp>
#if defined(AFFINITY_C_IMPLEMENTATION)
#include <affinity/c/definitions.hpp>
#endif

#elif defined(AFFINITY_C_IMPLEMENTATION) || defined(AFFINITY_IMPLEMENTATION)
#error "The file that compiles affinity must be compiled as C++20 (-std=c++20), by g++ 10, clang 14 or later."
#elif defined(__cplusplus) && __cplusplus >= 201103L
#include <affinity/detail/older_cxx.hpp>
#endif
