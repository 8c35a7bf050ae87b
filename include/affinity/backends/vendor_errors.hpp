#pragma once

#include <affinity/detail/vendor_support.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// Clears the thread's last error if this failure left it, or the program's next launch check would report it.
/// An error of the program's own stays.
template <class Api>
void clear_error(typename Api::status failure) {
    if (failure != Api::success && Api::peek_error() == failure) static_cast<void>(Api::take_error());
}

/// Throws for a failed call of a vendor's runtime. `call` is its name without the vendor's prefix.
template <class Api>
void check_call(typename Api::status status, std::string_view call, std::string_view advice = {}) {
    if (status == Api::success) [[likely]]
        return;
    clear_error<Api>(status);
    throw_backend_error({Api::prefix, call, static_cast<int>(status), Api::describe(status)}, advice);
}

inline constexpr std::string_view busy_device_advice =
    "If the GPU is in Exclusive Process mode or full, look for other processes on it.";

} // namespace AFFINITY_NAMESPACE::detail
