#pragma once

/* The C interface, for C99, C++11 and Fortran's bind(C). One C++20 file of the program defines
   AFFINITY_C_IMPLEMENTATION and includes <affinity/all.hpp>; its switches choose the vendor and MPI.

   Each function is the C++ member of the same name, and has its contract. Inputs come first, then outputs, then
   `error`, which may be null and is written only on failure. A failed call leaves its outputs 0 or null.
   An `index` counts the rank's own devices from 0, and is not an ordinal. Later releases only add to this file. */

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct affinity_context affinity_context;
typedef struct affinity_lane affinity_lane;

typedef enum affinity_status {
    AFFINITY_SUCCESS = 0,
    AFFINITY_BAD_OPTION = 1,    /* an option or variable is malformed, or ranks disagree about one */
    AFFINITY_NO_DEVICE = 2,     /* there is no driver, no usable device, or too few */
    AFFINITY_BACKEND_ERROR = 3, /* the GPU runtime or a vendor library refused a call */
    AFFINITY_GROUP_ERROR = 4,   /* the ranks could not meet or exchange */
    AFFINITY_USAGE_ERROR = 5,   /* the program broke a contract, as by a null argument; nothing was changed */
    AFFINITY_WRONG_DEVICE = 6,  /* a thread or stream is not on the lane's device */
    AFFINITY_OUT_OF_MEMORY = 7, /* the request does not fit in the budget; the context stays usable */
    AFFINITY_OTHER_ERROR = 8    /* anything else, such as the host running out of memory */
} affinity_status;

/* The caller owns it, so threads never see each other's errors. */
typedef struct affinity_error {
    char message[1024]; /* the cause and the fix, ending in a null character */
} affinity_error;

/* One pool at one moment. The fields are bytes, but for the counts `chunks` and `lanes`. */
typedef struct affinity_memory_statistics {
    size_t budget;
    size_t live;    /* in blocks that the program or its graphs have */
    size_t charged; /* for handles and lanes, and by affinity_charge */
    size_t held;    /* taken from the driver */
    size_t peak_held;
    size_t chunks; /* the driver allocations that blocks are cut from */
    size_t lanes;
    size_t peak_in_use; /* the most that live + charged has been: exact for one lane, else an upper bound */
    size_t handles;     /* the part of `charged` that is for handles */
    size_t graphs;      /* the part of `live` that graphs own */
} affinity_memory_statistics;

/* The values of a `group` argument. */
enum {
    AFFINITY_LOCAL_GROUP = 0,    /* the launcher's ranks on this node, without MPI */
    AFFINITY_SINGLE_PROCESS = 1, /* this process alone, whatever started it */
    AFFINITY_FROM_LAUNCHER = 2,  /* no communication, so the sharing count is an estimate */
    AFFINITY_MPI_GROUP = 3       /* `communicator`, a Fortran handle from MPI_Comm_c2f; other groups ignore it */
};

/* Collective calls: a failure on one rank is the same status and message on all. */

/* `options` is null or name=value pairs between blanks, as in "gpu=0,1:2,3 cap='1.5 GiB'". Besides the options of the
   C++ interface, simulated_gpus=N chooses the simulator, with N GPUs of simulated_memory=SIZE (16 GiB) each. */
affinity_status affinity_create(int group, int communicator, const char* options, affinity_context** context,
                                affinity_error* error);
affinity_status affinity_exchange_budget(affinity_context* context, affinity_error* error);
/* The same, for a rank that expects to need `bytes` on each of its devices. The ranks may mix the two calls. */
affinity_status affinity_exchange_budget_for(affinity_context* context, size_t bytes, affinity_error* error);
/* `was_right` may be null. */
affinity_status affinity_exchange_to_verify(affinity_context* context, int group, int communicator, int* was_right,
                                            affinity_error* error);

/* Ending a context. Neither call is collective. */

/* Frees all GPU resources and reports errors. It fails, changing nothing, while lanes or blocks are in use. */
affinity_status affinity_close(affinity_context* context, affinity_error* error);
/* Frees the context, closed or not. Lanes that have not been released stay usable. Null is ignored. */
void affinity_destroy(affinity_context* context);

/* Placement. */

affinity_status affinity_local_rank(const affinity_context* context, int* rank, affinity_error* error);
affinity_status affinity_local_size(const affinity_context* context, int* size, affinity_error* error);
affinity_status affinity_device_count(const affinity_context* context, int* count, affinity_error* error);
affinity_status affinity_ordinal(const affinity_context* context, int index, int* ordinal, affinity_error* error);
affinity_status affinity_device_of_thread(const affinity_context* context, int thread, int* index,
                                          affinity_error* error);
affinity_status affinity_sharing_count(const affinity_context* context, int index, int* count, affinity_error* error);
affinity_status affinity_bind(const affinity_context* context, int index, affinity_error* error);
affinity_status affinity_synchronize(const affinity_context* context, affinity_error* error);
/* As snprintf: writes at most `capacity` bytes, the last of them null, and gives the whole length, unless `length` is
   null. With no capacity, `text` may be null. */
affinity_status affinity_report(const affinity_context* context, char* text, size_t capacity, size_t* length,
                                affinity_error* error);
/* The device's UUID, written as affinity_report writes its text. It is empty if the device has none. */
affinity_status affinity_uuid(const affinity_context* context, int index, char* text, size_t capacity, size_t* length,
                              affinity_error* error);

/* Memory. */

affinity_status affinity_budget(const affinity_context* context, int index, size_t* bytes, affinity_error* error);
affinity_status affinity_available(const affinity_context* context, int index, size_t* bytes, affinity_error* error);
affinity_status affinity_largest_block(const affinity_context* context, int index, size_t* bytes,
                                       affinity_error* error);
affinity_status affinity_statistics(const affinity_context* context, int index, affinity_memory_statistics* statistics,
                                    affinity_error* error);
/* For the pinned host memory of the device's lanes, whose `budget` is their part of the option pinned_limit. */
affinity_status affinity_pinned_statistics(const affinity_context* context, int index,
                                           affinity_memory_statistics* statistics, affinity_error* error);
/* What holds the device's memory, written as affinity_report writes its text. */
affinity_status affinity_memory_report(const affinity_context* context, int index, char* text, size_t capacity,
                                       size_t* length, affinity_error* error);
/* The block is safe on every stream, as one from cudaMalloc is, and freeing it waits for the device. */
affinity_status affinity_allocate(const affinity_context* context, int index, size_t bytes, void** pointer,
                                  affinity_error* error);
/* A `label` names the block in memory reports. It is copied, and may be null. */
affinity_status affinity_allocate_labelled(const affinity_context* context, int index, size_t bytes, const char* label,
                                           void** pointer, affinity_error* error);
affinity_status affinity_deallocate(const affinity_context* context, void* pointer, affinity_error* error);
/* As cudaMallocAsync and cudaFreeAsync, on any stream of the rank's devices and from any thread. */
affinity_status affinity_allocate_async(const affinity_context* context, size_t bytes, void* stream, void** pointer,
                                        affinity_error* error);
affinity_status affinity_deallocate_async(const affinity_context* context, void* pointer, void* stream,
                                          affinity_error* error);
affinity_status affinity_charge(const affinity_context* context, int index, size_t bytes, affinity_error* error);
affinity_status affinity_refund(const affinity_context* context, int index, size_t bytes, affinity_error* error);
affinity_status affinity_trim(const affinity_context* context, affinity_error* error);

/* Lanes. Streams and handles have the vendor's types, such as cudaStream_t and cublasHandle_t. */

/* Keeps the calling thread on the device until that thread releases the lane. Release nested ones in reverse. */
affinity_status affinity_acquire(const affinity_context* context, int index, affinity_lane** lane,
                                 affinity_error* error);
/* A lane that the program keeps, and may use from any thread, one at a time. */
affinity_status affinity_make_lane(const affinity_context* context, int index, affinity_lane** lane,
                                   affinity_error* error);
/* As affinity_make_lane, on a stream of the program's, which must outlive the lane. */
affinity_status affinity_adopt_stream(const affinity_context* context, int index, void* stream, affinity_lane** lane,
                                      affinity_error* error);
/* Does not wait for the lane's work. Null is ignored. */
void affinity_release(affinity_lane* lane);

affinity_status affinity_lane_stream(const affinity_lane* lane, void** stream, affinity_error* error);
/* AFFINITY_USAGE_ERROR where the implementation was compiled without that library of the vendor's. */
affinity_status affinity_lane_blas(const affinity_lane* lane, void** handle, affinity_error* error);
affinity_status affinity_lane_solver(const affinity_lane* lane, void** handle, affinity_error* error);
affinity_status affinity_lane_sparse(const affinity_lane* lane, void** handle, affinity_error* error);
affinity_status affinity_lane_allocate(const affinity_lane* lane, size_t bytes, void** pointer, affinity_error* error);
affinity_status affinity_lane_allocate_labelled(const affinity_lane* lane, size_t bytes, const char* label,
                                                void** pointer, affinity_error* error);
affinity_status affinity_lane_deallocate(const affinity_lane* lane, void* pointer, size_t bytes, affinity_error* error);
/* Pinned host memory, which the host may use at once. `label` may be null. */
affinity_status affinity_lane_allocate_pinned(const affinity_lane* lane, size_t bytes, const char* label,
                                              void** pointer, affinity_error* error);
/* The block is reused only when the work that the lane has been given so far has ended. */
affinity_status affinity_lane_deallocate_pinned(const affinity_lane* lane, void* pointer, size_t bytes,
                                                affinity_error* error);
/* Queues a copy on the lane's stream, in any direction between host and device. */
affinity_status affinity_lane_copy(const affinity_lane* lane, void* to, const void* from, size_t bytes,
                                   affinity_error* error);
/* AFFINITY_WRONG_DEVICE unless the calling thread and the memory at `pointer`, which may be null, are on the lane's
   device. */
affinity_status affinity_lane_check(const affinity_lane* lane, const void* pointer, affinity_error* error);
affinity_status affinity_lane_wait(const affinity_lane* lane, const affinity_lane* other, affinity_error* error);
affinity_status affinity_lane_synchronize(const affinity_lane* lane, affinity_error* error);

#ifdef __cplusplus
}
#endif
