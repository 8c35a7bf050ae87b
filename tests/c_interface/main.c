#include "checks.h"

#include <stdio.h>

size_t budget_from_fortran(void);

static int test_simulated(void) {
    test_options();
    test_errors();
    test_memory("simulated_gpus=1 cap=1GiB", 64 * MIB);
    test_lanes();
    return 0;
}

int main(int count, char** arguments) {
    const char* part = count == 2 ? arguments[1] : "";
    if (strcmp(part, "simulated") == 0) return test_simulated();
#if defined(AFFINITY_WITH_MPI)
    if (strcmp(part, "ranks") == 0) return test_ranks();
#endif
#if defined(AFFINITY_WITH_CUDA)
    if (strcmp(part, "cuda") == 0) return test_cuda();
#endif
#if defined(WITH_FORTRAN)
    if (strcmp(part, "fortran") == 0) {
        CHECK(budget_from_fortran() == 3 * GIB);
        return 0;
    }
#endif
    fputs("Name one part that this build has: simulated, ranks, cuda or fortran.\n", stderr);
    return 2;
}
