// The library that HSA_MODEL_LIB names: version 0.4 of the interface of ROCm's model mode.

#include "queue.hpp"

#include <fstream>

#include <link.h>
#include <sys/resource.h>
#include <unistd.h>

namespace model {
namespace {

/// The model mode notes each GPU's page of registers in one variable, which it never reads but asserts to be empty.
/// Emptying it before the next GPU's page is what allows several GPUs.
void forget_register_page(address page) {
    const auto visit = [](dl_phdr_info* object, std::size_t /*size*/, void* wanted) {
        if (std::strstr(object->dlpi_name, "libhsa-runtime64") == nullptr) return 0;
        const ElfW(Phdr)* data = nullptr; // the last segment, with the variables
        for (const ElfW(Phdr) & segment : std::span{object->dlpi_phdr, object->dlpi_phnum})
            if (segment.p_type == PT_LOAD) data = &segment;
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        auto* const end = reinterpret_cast<address*>((object->dlpi_addr + data->p_vaddr + data->p_memsz) / 8 * 8);
        std::replace(end - (data->p_memsz - data->p_filesz) / 8, end, *static_cast<address*>(wanted), address{0});
        return 1;
    };
    ::dl_iterate_phdr(visit, &page);
}

void note_allocation(gpu* /*owner*/, void* start, std::uint64_t bytes, std::uint32_t flags) {
    constexpr std::uint32_t is_register_page = 1U << 4U;
    static address last_register_page = 0;
    allocations& all = all_allocations();
    const std::lock_guard locked{all.lock};
    all.sizes[reinterpret_cast<address>(start)] = bytes;
    if ((flags & is_register_page) == 0) return;
    if (last_register_page != 0) forget_register_page(last_register_page);
    last_register_page = reinterpret_cast<address>(start);
}

void note_free(gpu* /*owner*/, void* start, std::uint64_t /*bytes*/) {
    allocations& all = all_allocations();
    const std::lock_guard locked{all.lock};
    all.sizes.erase(reinterpret_cast<address>(start));
}

/// Between loading this library and making a GPU, the model mode sizes two tables by a count that it has not set. The
/// first is needed, and takes up to 4 GiB. The second, of up to 32 GiB, is not, and would make `fork` fail. A limit on
/// the heap has it refused.
void limit_heap(bool on) {
    static rlimit original{};
    static const bool is_known = ::getrlimit(RLIMIT_DATA, &original) == 0;
    rlimit limit = original;
    rlim_t pages = 0;
    std::ifstream sizes{"/proc/self/statm"};
    for (int field = 0; field < 6; ++field) sizes >> pages; // the sixth is the data
    if (on)
        limit.rlim_cur = std::min(limit.rlim_cur, pages * static_cast<rlim_t>(::getpagesize()) + (rlim_t{33} << 27U));
    if (is_known) ::setrlimit(RLIMIT_DATA, &limit);
}

struct functions {
    std::uint32_t major = 0, minor = 4;
    gpu* (*create)() = [] {
        limit_heap(false);
        return new gpu;
    };
    void (*destroy)(gpu*) = [](gpu* owner) { delete owner; };
    void (*set_aperture)(gpu*, void*, std::uint64_t) = [](gpu* owner, void* start, std::uint64_t bytes) {
        owner->aperture = {static_cast<std::byte*>(start), bytes};
    };
    decltype(&note_allocation) allocated = note_allocation;
    decltype(&note_free) freed = note_free;
    void (*unused_callbacks[2])(gpu*, void*, void*) = {[](gpu*, void*, void*) {}, [](gpu*, void*, void*) {}};
    queue* (*add_queue)(gpu*, const queue_layout*) = [](gpu* owner, const queue_layout* layout) {
        return new queue{*owner, *layout};
    };
    void (*set_event_callback)(gpu*, void (*)(void*, unsigned), void*) = [](gpu*, auto, void*) {};
    void (*destroy_queue)(gpu*, queue*) = [](gpu* /*owner*/, queue* ended) { delete ended; };
};

} // namespace

extern "C" const void* get_hsakmt_model_functions() {
    static const functions table;
    limit_heap(true);
    return &table;
}

} // namespace model
