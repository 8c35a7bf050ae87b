#include <affinity/all.hpp>

#include <stdio.h>

int main(void) {
    affinity_context* gpu = NULL;
    affinity_error error;
    size_t budget = 0;
    if (affinity_create(AFFINITY_SINGLE_PROCESS, 0, "simulated_gpus=1 cap=64MiB", &gpu, &error) ||
        affinity_budget(gpu, 0, &budget, &error)) {
        puts(error.message);
        return 1;
    }
    printf("budget %zu\n", budget);
    affinity_destroy(gpu);
    return 0;
}
