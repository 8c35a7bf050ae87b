#pragma once

/* A minimal test harness for C. A failed check ends the program. */

#include <affinity/c/declarations.h>

#include <string.h>

#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define SKIPPED 77

#define CHECK(condition) check_that(condition, #condition, __FILE__, __LINE__)
/* `call` passes `&why` as its error. */
#define FAILS(call, status, words) check_status(call, status, words, #call, __FILE__, __LINE__)
#define WORKS(call) FAILS(call, AFFINITY_SUCCESS, "")

extern affinity_error why;

void check_that(int holds, const char* condition, const char* file, int line);
void check_status(affinity_status given, affinity_status expected, const char* words, const char* call,
                  const char* file, int line);

affinity_context* alone(const char* options);
/* Checks that nothing is still in use. */
void finish(affinity_context* gpu);

int count_of(affinity_status (*query)(const affinity_context*, int*, affinity_error*), const affinity_context* gpu);
int number_of(affinity_status (*query)(const affinity_context*, int, int*, affinity_error*),
              const affinity_context* gpu, int index);
size_t bytes_of(affinity_status (*query)(const affinity_context*, int, size_t*, affinity_error*),
                const affinity_context* gpu, int index);
void* stream_of(const affinity_lane* lane);

void test_options(void);
void test_errors(void);
/* On any backend: `options` give one device with a budget of 1 GiB, and 64 MiB of pinned memory. */
void test_memory(const char* options, size_t most_handle_bytes);
void test_lanes(void);
int test_ranks(void);
int test_gpu(void);
