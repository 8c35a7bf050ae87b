#pragma once

#define AFFINITY_VERSION_MAJOR 1
#define AFFINITY_VERSION_MINOR 2
#define AFFINITY_VERSION_PATCH 0

// Marks a function that the front declares and the core defines.
#if defined(AFFINITY_SEPARATE_COMPILATION)
#define AFFINITY_CORE
#else
#define AFFINITY_CORE inline
#endif

// Each release has its own symbols, so two vendored copies in one program do not collide.
#define AFFINITY_NAMESPACE affinity::inline v1_2_0
