#pragma once

// Defines the functions of the C interface, so exactly one source file of a program includes it.

#include <affinity/c/objects.hpp>

// With C linkage these are the functions of declarations.h, whichever namespace defines them.
// NOLINTBEGIN(misc-definitions-in-headers)
namespace AFFINITY_NAMESPACE::detail {
extern "C" {

affinity_status affinity_create(int group, int communicator, const char* options, affinity_context** context,
                                affinity_error* error) {
    set_if_wanted<affinity_context*>(context, nullptr);
    return status_of(
        error, [&] { with_group(group, communicator, [&](auto ranks) { create_context(ranks, options, context); }); });
}

affinity_status affinity_exchange_budget(affinity_context* context, affinity_error* error) {
    return with(context, error, [](auto& gpu) { gpu.exchange_budget(); });
}

affinity_status affinity_exchange_budget_for(affinity_context* context, size_t bytes, affinity_error* error) {
    return with(context, error, [&](auto& gpu) { gpu.exchange_budget(bytes); });
}

affinity_status affinity_exchange_to_verify(affinity_context* context, int group, int communicator, int* was_right,
                                            affinity_error* error) {
    set_if_wanted(was_right, 0);
    return with(context, error, [&](auto& gpu) {
        with_group(group, communicator,
                   [&](auto ranks) { set_if_wanted(was_right, gpu.exchange_to_verify(ranks) ? 1 : 0); });
    });
}

affinity_status affinity_close(affinity_context* context, affinity_error* error) {
    return with(context, error, [](auto& gpu) { gpu.close(); });
}

void affinity_destroy(affinity_context* context) { delete context; }

affinity_status affinity_local_rank(const affinity_context* context, int* rank, affinity_error* error) {
    return with(context, rank, error, [](auto& gpu) { return gpu.local_rank(); });
}

affinity_status affinity_local_size(const affinity_context* context, int* size, affinity_error* error) {
    return with(context, size, error, [](auto& gpu) { return gpu.local_size(); });
}

affinity_status affinity_device_count(const affinity_context* context, int* count, affinity_error* error) {
    return with(context, count, error, [](auto& gpu) { return gpu.device_count(); });
}

affinity_status affinity_ordinal(const affinity_context* context, int index, int* ordinal, affinity_error* error) {
    return with(context, ordinal, error, [&](auto& gpu) { return gpu.ordinal(index); });
}

affinity_status affinity_device_of_thread(const affinity_context* context, int thread, int* index,
                                          affinity_error* error) {
    return with(context, index, error, [&](auto& gpu) { return gpu.device_of_thread(thread); });
}

affinity_status affinity_sharing_count(const affinity_context* context, int index, int* count, affinity_error* error) {
    return with(context, count, error, [&](auto& gpu) { return gpu.sharing_count(index); });
}

affinity_status affinity_bind(const affinity_context* context, int index, affinity_error* error) {
    return with(context, error, [&](auto& gpu) { gpu.bind(index); });
}

affinity_status affinity_synchronize(const affinity_context* context, affinity_error* error) {
    return with(context, error, [](auto& gpu) { gpu.synchronize(); });
}

affinity_status affinity_report(const affinity_context* context, char* text, size_t capacity, size_t* length,
                                affinity_error* error) {
    return with_text(context, text, capacity, length, error, [](auto& gpu) { return gpu.report(); });
}

affinity_status affinity_uuid(const affinity_context* context, int index, char* text, size_t capacity, size_t* length,
                              affinity_error* error) {
    return with_text(context, text, capacity, length, error, [&](auto& gpu) { return gpu.device(index).uuid; });
}

affinity_status affinity_budget(const affinity_context* context, int index, size_t* bytes, affinity_error* error) {
    return with(context, bytes, error, [&](auto& gpu) { return gpu.budget(index); });
}

affinity_status affinity_available(const affinity_context* context, int index, size_t* bytes, affinity_error* error) {
    return with(context, bytes, error, [&](auto& gpu) { return gpu.available(index); });
}

affinity_status affinity_largest_block(const affinity_context* context, int index, size_t* bytes,
                                       affinity_error* error) {
    return with(context, bytes, error, [&](auto& gpu) { return gpu.largest_block(index); });
}

affinity_status affinity_statistics(const affinity_context* context, int index, affinity_memory_statistics* statistics,
                                    affinity_error* error) {
    return with(context, statistics, error, [&](auto& gpu) { return to_c(gpu.statistics(index)); });
}

affinity_status affinity_pinned_statistics(const affinity_context* context, int index,
                                           affinity_memory_statistics* statistics, affinity_error* error) {
    return with(context, statistics, error, [&](auto& gpu) { return to_c(gpu.pinned_statistics(index)); });
}

affinity_status affinity_memory_report(const affinity_context* context, int index, char* text, size_t capacity,
                                       size_t* length, affinity_error* error) {
    return with_text(context, text, capacity, length, error, [&](auto& gpu) { return gpu.memory_report(index); });
}

affinity_status affinity_allocate(const affinity_context* context, int index, size_t bytes, void** pointer,
                                  affinity_error* error) {
    return with(context, pointer, error, [&](auto& gpu) { return gpu.allocate(bytes, index); });
}

affinity_status affinity_allocate_labelled(const affinity_context* context, int index, size_t bytes, const char* label,
                                           void** pointer, affinity_error* error) {
    return with(context, pointer, error, [&](auto& gpu) { return gpu.allocate(bytes, index, label_or_none(label)); });
}

affinity_status affinity_deallocate(const affinity_context* context, void* pointer, affinity_error* error) {
    return with(context, error, [&](auto& gpu) { gpu.deallocate(pointer); });
}

affinity_status affinity_allocate_async(const affinity_context* context, size_t bytes, void* stream, void** pointer,
                                        affinity_error* error) {
    return with(context, pointer, error, [&]<class Backend>(const device_context<Backend>& gpu) {
        return gpu.allocate_async(bytes, static_cast<typename Backend::stream_type>(stream));
    });
}

affinity_status affinity_deallocate_async(const affinity_context* context, void* pointer, void* stream,
                                          affinity_error* error) {
    return with(context, error, [&]<class Backend>(const device_context<Backend>& gpu) {
        gpu.deallocate_async(pointer, static_cast<typename Backend::stream_type>(stream));
    });
}

affinity_status affinity_charge(const affinity_context* context, int index, size_t bytes, affinity_error* error) {
    return with(context, error, [&](auto& gpu) { gpu.charge(bytes, index); });
}

affinity_status affinity_refund(const affinity_context* context, int index, size_t bytes, affinity_error* error) {
    return with(context, error, [&](auto& gpu) { gpu.refund(bytes, index); });
}

affinity_status affinity_trim(const affinity_context* context, affinity_error* error) {
    return with(context, error, [](auto& gpu) { gpu.trim(); });
}

affinity_status affinity_acquire(const affinity_context* context, int index, affinity_lane** lane,
                                 affinity_error* error) {
    return with(context, lane, error, [&](auto& gpu) { return new affinity_lane{gpu.acquire(index)}; });
}

affinity_status affinity_make_lane(const affinity_context* context, int index, affinity_lane** lane,
                                   affinity_error* error) {
    return with(context, lane, error, [&](auto& gpu) { return new affinity_lane{gpu.make_lane(index)}; });
}

affinity_status affinity_adopt_stream(const affinity_context* context, int index, void* stream, affinity_lane** lane,
                                      affinity_error* error) {
    return with(context, lane, error, [&]<class Backend>(const device_context<Backend>& gpu) {
        return new affinity_lane{gpu.adopt_stream(static_cast<typename Backend::stream_type>(stream), index)};
    });
}

void affinity_release(affinity_lane* lane) { delete lane; }

affinity_status affinity_lane_stream(const affinity_lane* lane, void** stream, affinity_error* error) {
    return with(lane, stream, error, [](auto& own) { return own.stream(); });
}

affinity_status affinity_lane_blas(const affinity_lane* lane, void** handle, affinity_error* error) {
    return with(lane, handle, error, [](auto& own) {
        return handle_of<blas_of>(own, "cublas_v2.h or hipblas/hipblas.h on the include path, and without "
                                       "AFFINITY_WITHOUT_BLAS.");
    });
}

affinity_status affinity_lane_solver(const affinity_lane* lane, void** handle, affinity_error* error) {
    return with(lane, handle, error, [](auto& own) {
        return handle_of<solver_of>(own, "AFFINITY_WITH_CUSOLVER or AFFINITY_WITH_HIPSOLVER.");
    });
}

affinity_status affinity_lane_sparse(const affinity_lane* lane, void** handle, affinity_error* error) {
    return with(lane, handle, error, [](auto& own) {
        return handle_of<sparse_of>(own, "AFFINITY_WITH_CUSPARSE or AFFINITY_WITH_HIPSPARSE.");
    });
}

affinity_status affinity_lane_allocate(const affinity_lane* lane, size_t bytes, void** pointer, affinity_error* error) {
    return with(lane, pointer, error, [&](auto& own) { return own.allocate(bytes); });
}

affinity_status affinity_lane_allocate_labelled(const affinity_lane* lane, size_t bytes, const char* label,
                                                void** pointer, affinity_error* error) {
    return with(lane, pointer, error, [&](auto& own) { return own.allocate(bytes, label_or_none(label)); });
}

affinity_status affinity_lane_deallocate(const affinity_lane* lane, void* pointer, size_t bytes,
                                         affinity_error* error) {
    return with(lane, error, [&](auto& own) { own.deallocate(pointer, bytes); });
}

affinity_status affinity_lane_allocate_pinned(const affinity_lane* lane, size_t bytes, const char* label,
                                              void** pointer, affinity_error* error) {
    return with(lane, pointer, error, [&](auto& own) { return own.allocate_pinned(bytes, label_or_none(label)); });
}

affinity_status affinity_lane_deallocate_pinned(const affinity_lane* lane, void* pointer, size_t bytes,
                                                affinity_error* error) {
    return with(lane, error, [&](auto& own) { own.deallocate_pinned(pointer, bytes); });
}

affinity_status affinity_lane_copy(const affinity_lane* lane, void* to, const void* from, size_t bytes,
                                   affinity_error* error) {
    return with(lane, error, [&](auto& own) {
        if (bytes == 0) return;
        require_argument(to, "the destination");
        require_argument(from, "the source");
        runtime_of(own).copy(to, from, bytes, own.stream());
    });
}

affinity_status affinity_lane_check(const affinity_lane* lane, const void* pointer, affinity_error* error) {
    return with(lane, error, [&](auto& own) { own.check(pointer); });
}

affinity_status affinity_lane_wait(const affinity_lane* lane, const affinity_lane* other, affinity_error* error) {
    return with(lane, error, [&]<class Lane>(const Lane& own) {
        require_object(other);
        const Lane* awaited = std::get_if<Lane>(&*other->value);
        if (awaited == nullptr) throw usage_error{"only one of the two lanes is simulated. Pass lanes of one backend."};
        own.wait(*awaited);
    });
}

affinity_status affinity_lane_synchronize(const affinity_lane* lane, affinity_error* error) {
    return with(lane, error, [](auto& own) { own.synchronize(); });
}

} // extern "C"
} // namespace AFFINITY_NAMESPACE::detail
// NOLINTEND(misc-definitions-in-headers)
