#pragma once

#define AFFINITY_VERSION_MAJOR 1
#define AFFINITY_VERSION_MINOR 0
#define AFFINITY_VERSION_PATCH 0

// Each release has its own symbols, so two vendored copies in one program do not collide.
#define AFFINITY_NAMESPACE affinity::inline v1_0_0
