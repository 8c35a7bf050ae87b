#include "checks.h"

#include <stdio.h>
#include <stdlib.h>

affinity_error why;

void check_that(int holds, const char* condition, const char* file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    exit(EXIT_FAILURE);
}

void check_status(affinity_status given, affinity_status expected, const char* words, const char* call,
                  const char* file, int line) {
    const int holds = given == expected && strstr(why.message, words) != NULL;
    if (!holds)
        fprintf(stderr, "expected status %d with \"%s\", but got %d with \"%s\"\n", (int)expected, words, (int)given,
                given == AFFINITY_SUCCESS ? "" : why.message);
    check_that(holds, call, file, line);
}

affinity_context* alone(const char* options) {
    affinity_context* gpu = NULL;
    WORKS(affinity_create(AFFINITY_SINGLE_PROCESS, 0, options, &gpu, &why));
    return gpu;
}

void finish(affinity_context* gpu) {
    WORKS(affinity_close(gpu, &why));
    affinity_destroy(gpu);
}

int count_of(affinity_status (*query)(const affinity_context*, int*, affinity_error*), const affinity_context* gpu) {
    int count = -1;
    WORKS(query(gpu, &count, &why));
    return count;
}

int number_of(affinity_status (*query)(const affinity_context*, int, int*, affinity_error*),
              const affinity_context* gpu, int index) {
    int number = -1;
    WORKS(query(gpu, index, &number, &why));
    return number;
}

size_t bytes_of(affinity_status (*query)(const affinity_context*, int, size_t*, affinity_error*),
                const affinity_context* gpu, int index) {
    size_t bytes = 1;
    WORKS(query(gpu, index, &bytes, &why));
    return bytes;
}

void* stream_of(const affinity_lane* lane) {
    void* stream = NULL;
    WORKS(affinity_lane_stream(lane, &stream, &why));
    CHECK(stream != NULL);
    return stream;
}
