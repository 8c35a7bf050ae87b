#include "checks.h"

#include <stdio.h>

static int test_simulated(void) {
    test_options();
    test_errors();
    test_memory("simulated_gpus=1 cap=1GiB pinned_limit=64MiB", 64 * MIB);
    test_lanes();
    return 0;
}

int main(int count, char** arguments) {
    const char* part = count == 2 ? arguments[1] : "";
    if (strcmp(part, "simulated") == 0) return test_simulated();
#if defined(AFFINITY_WITH_MPI)
    if (strcmp(part, "ranks") == 0) return test_ranks();
#endif
#if defined(WITH_BLAS)
    if (strcmp(part, "gpu") == 0) return test_gpu();
#endif
    fputs("Name one part that this build has: simulated, ranks or gpu.\n", stderr);
    return 2;
}
