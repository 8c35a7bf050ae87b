// Finds the vendors' functions, and replaces `dlsym`, through which the CUDA runtime and Python packages find them.

#include "driver.hpp"

#include <link.h>

#include <array>
#include <climits>
#include <cstdio>
#include <string_view>

namespace affinity::enforce {
namespace {

#if __GLIBC_PREREQ(2, 34)
constexpr const char* dlsym_version = "GLIBC_2.34";
#elif defined(__x86_64__)
constexpr const char* dlsym_version = "GLIBC_2.2.5";
#else
constexpr const char* dlsym_version = "GLIBC_2.17";
#endif

using lookup = void* (*)(void*, const char*);

// Sanitizers and allocators call dlsym before they have started. So the next two functions use no guarded static and
// no string function, which those tools intercept.

lookup libc_dlsym() {
    static constinit std::atomic<lookup> found{nullptr};
    if (found == nullptr) found = reinterpret_cast<lookup>(::dlvsym(RTLD_NEXT, "dlsym", dlsym_version));
    return found;
}

/// How the file name of the library that defines `name` begins. Null for others' names, such as cuDNN's.
const char* library_of(const char* name) {
    const auto has_prefix = [name](std::string_view prefix) {
        const char* next = name;
        for (const char letter : prefix)
            if (*next++ != letter) return false;
        return *next >= 'A' && *next <= 'Z';
    };
    if (has_prefix("nvml")) return "libnvidia-ml.so";
    return has_prefix("cu") ? "libcuda.so" : has_prefix("hip") ? "libamdhip64" : nullptr;
}

/// Looks in a library that is already loaded, be it with `RTLD_LOCAL`. It then stays loaded, as we keep its addresses.
void* function_in(const char* path, const char* name) {
    void* library = ::dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    return library != nullptr ? libc_dlsym()(library, name) : nullptr;
}

[[gnu::noinline]] void* own_function(const char* name) {
    Dl_info self{};
    ::dladdr(reinterpret_cast<void*>(&own_function), &self);
    return function_in(self.dli_fname, name);
}

/// `dlsym` for a name that we define as `hook`.
[[gnu::noinline]] void* find_hooked(void* library, const char* name, void* hook) {
    void* vendors = vendor_function(name);
    void* found = libc_dlsym()(library, name); // last, so that dlerror() speaks of this search
    // A program that probes for a driver must not take our function for one.
    if (vendors == nullptr) return found == hook ? libc_dlsym()(RTLD_NEXT, name) : found;
    return found == vendors ? hook : found;
}

} // namespace

void* vendor_function(const char* name) {
    struct search {
        std::string_view prefix;
        std::array<char, PATH_MAX> path{};
    } wanted{library_of(name)};
    const auto visit = [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
        search& state = *static_cast<search*>(data);
        std::string_view file = object->dlpi_name;
        file.remove_prefix(file.rfind('/') + 1);
        if (!file.starts_with(state.prefix)) return 0;
        std::snprintf(state.path.data(), state.path.size(), "%s", object->dlpi_name);
        return 1; // dlopen in here could deadlock
    };
    return ::dl_iterate_phdr(visit, &wanted) != 0 ? function_in(wanted.path.data(), name) : nullptr;
}

void* next_function(const char* name) {
    void* next = libc_dlsym()(RTLD_NEXT, name);
    return next != nullptr ? next : vendor_function(name);
}

void* hook_for(const char* name, void* otherwise) {
    void* hook = library_of(name) != nullptr && vendor_function(name) != nullptr ? own_function(name) : nullptr;
    ::dlerror();
    return hook != nullptr ? hook : otherwise;
}

extern "C" [[gnu::visibility("default")]] void* dlsym(void* library, const char* name) noexcept {
    if (library != RTLD_NEXT && library_of(name) != nullptr)
        if (void* hook = own_function(name)) return find_hooked(library, name, hook);
    // This must compile to a tail call: the C library tells from the return address who is asking.
    return libc_dlsym()(library, name);
}

/// AddressSanitizer stops a program in which any library precedes its own, lest that library replace `malloc`.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() { return "verify_asan_link_order=0"; }

} // namespace affinity::enforce
