#pragma once

// The pool, on the terms of libraries that expect `std::bad_alloc`.

#include <affinity/api/device_context.hpp>

#include <cstdio>
#include <new>

namespace AFFINITY_NAMESPACE::detail {

/// Keeps the message, which says what the budget was spent on.
class explained_bad_alloc final : public std::bad_alloc {
public:
    // NOLINTNEXTLINE(bugprone-throw-keyword-missing): kept for its message
    explicit explained_bad_alloc(const out_of_memory& cause) : cause_{cause} {}
    [[nodiscard]] const char* what() const noexcept override { return cause_.what(); }

private:
    error cause_;
};

template <std::invocable Allocate>
[[nodiscard]] void* or_bad_alloc(Allocate allocate) {
    try {
        return allocate();
    } catch (const out_of_memory& cause) {
        throw explained_bad_alloc{cause};
    }
}

/// Runs a free that may be in a destructor, and so may not throw. A broken contract is reported on standard error, and
/// the block stays allocated. After any other failure the block is reused once the device has been waited for.
template <std::invocable Free, std::invocable DeviceOf>
void free_without_throwing(void* pointer, Free free, DeviceOf device_of) noexcept {
    try {
        free();
    } catch (const usage_error& failure) {
        static_cast<void>(std::fprintf(stderr, "affinity: a block was not freed: %s\n", failure.what()));
    } catch (...) {
        attempt([&] { device_of().discard(pointer); });
    }
}

} // namespace AFFINITY_NAMESPACE::detail
