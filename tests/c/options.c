#include "checks.h"

#include <stdlib.h>

static size_t budget_with(const char* options) {
    affinity_context* gpu = alone(options);
    const size_t bytes = bytes_of(affinity_budget, gpu, 0);
    finish(gpu);
    return bytes;
}

static void options_read_the_same_however_they_are_typed(void) {
    CHECK(budget_with("simulated_gpus=1 cap=1536M") == 1536 * MIB);
    CHECK(budget_with("\xEF\xBB\xBF  Simulated-GPUs='1'\r\n\tCAP=\"1.5 GiB\"\r\n") == 1536 * MIB);
    CHECK(budget_with("gpu= cap=1G simulated_gpus=1 weights='' cap='1.5 GiB'") == 1536 * MIB);
}

static void the_simulated_gpus_have_the_size_asked_for(void) {
    const size_t context_cost = 512 * MIB;
    CHECK(budget_with("simulated_gpus=1 headroom=0") == 16 * GIB - context_cost);
    CHECK(budget_with("simulated_gpus=1 headroom=0 simulated_memory=80GiB") == 80 * GIB - context_cost);
}

static void a_variable_overrides_the_text(void) {
    CHECK(setenv("AFFINITY_CAP", "2GiB", 1) == 0);
    CHECK(budget_with("simulated_gpus=1 cap=1GiB") == 2 * GIB);
    CHECK(unsetenv("AFFINITY_CAP") == 0);
}

static void the_first_mistake_is_named(void) {
    static const char* const mistakes[][2] = {
        {"hedroom=1G cap=x", "Did you mean headroom?"},
        {"simulated_gpu=2", "Did you mean simulated_gpus?"},
        {"cap=lots", "option cap=\"lots\""},
        {"cap = 1G", "\"cap\" in the options is not a name=value pair"},
        {"cap=2 GiB", "\"GiB\" in the options"},
        {"=1", "not a name=value pair"},
        {"cap='1 GiB threads=2", "quotes do not match"},
        {"cap='1G'x", "quotes do not match"},
        {"cap='", "quotes do not match"},
        {"cap=1G,threads=2", "option cap="},
        {"simulated_gpus=0", "from 1 to 64"},
        {"simulated_gpus=", "from 1 to 64"},
        {"simulated_gpus=1 simulated_memory=50%", "a size over 0"},
        {"simulated_memory=1G", "needs simulated_gpus"},
        {"\x1b[2J=1", "\\x1b[2"},
    };
    for (size_t next = 0; next < sizeof mistakes / sizeof *mistakes; ++next) {
        affinity_context* gpu = NULL;
        FAILS(affinity_create(AFFINITY_SINGLE_PROCESS, 0, mistakes[next][0], &gpu, &why), AFFINITY_BAD_OPTION,
              mistakes[next][1]);
    }
}

static void the_simulator_is_never_a_fallback(void) {
    affinity_context* gpu = NULL;
    char report[4096];
    const affinity_status status = affinity_create(AFFINITY_SINGLE_PROCESS, 0, NULL, &gpu, &why);
#if defined(AFFINITY_WITH_CUDA) || defined(AFFINITY_WITH_HIP)
    CHECK(status == AFFINITY_SUCCESS || status == AFFINITY_NO_DEVICE);
#else
    FAILS(status, AFFINITY_USAGE_ERROR, "Define AFFINITY_WITH_CUDA");
#endif
    if (status != AFFINITY_SUCCESS) return;
    WORKS(affinity_report(gpu, report, sizeof report, NULL, &why));
    CHECK(strstr(report, "simulated") == NULL);
    finish(gpu);
}

static void threads_follow_an_explicit_choice(void) {
    affinity_context* gpu = alone("simulated_gpus=4 gpu=3,3,1");
    CHECK(count_of(affinity_device_count, gpu) == 2);
    CHECK(number_of(affinity_ordinal, gpu, 0) == 1 && number_of(affinity_ordinal, gpu, 1) == 3);
    for (int thread = 0; thread < 6; ++thread)
        CHECK(number_of(affinity_device_of_thread, gpu, thread) == (thread % 3 == 2 ? 0 : 1));
    finish(gpu);
}

static void a_short_report_is_cut_and_ended(void) {
    affinity_context* gpu = alone("simulated_gpus=1");
    char whole[4096];
    char start[] = "############";
    size_t length = 0;
    WORKS(affinity_report(gpu, NULL, 0, &length, &why));
    WORKS(affinity_report(gpu, whole, sizeof whole, NULL, &why));
    CHECK(strlen(whole) == length && strstr(whole, "simulated") != NULL);
    WORKS(affinity_report(gpu, start, 5, &length, &why));
    CHECK(strlen(whole) == length && strlen(start) == 4 && strncmp(start, whole, 4) == 0 && start[5] == '#');
    finish(gpu);
}

void test_options(void) {
    options_read_the_same_however_they_are_typed();
    the_simulated_gpus_have_the_size_asked_for();
    a_variable_overrides_the_text();
    the_first_mistake_is_named();
    the_simulator_is_never_a_fallback();
    threads_follow_an_explicit_choice();
    a_short_report_is_cut_and_ended();
}
