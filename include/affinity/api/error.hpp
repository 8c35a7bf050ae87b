#pragma once

#include <affinity/api/version.hpp>

#include <cstddef>
#include <stdexcept>
#include <string>

// Errors are caught across shared objects, whatever visibility those were built with.
#pragma GCC visibility push(default)
namespace AFFINITY_NAMESPACE {

/// Base of all that the library throws. `what()` gives the cause and the fix.
struct error : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// An option, environment variable or snapshot is malformed, or ranks disagree about an option.
struct bad_option : error {
    using error::error;
};

/// No valid placement exists: there is no driver, no usable device, or too few of them.
struct no_device : error {
    using error::error;
};

/// The GPU runtime or a vendor library refused a call.
struct backend_error : error {
    using error::error;
};

/// The ranks could not meet or exchange: a time-out, a rank that died, a transport that failed.
struct group_error : error {
    using error::error;
};

/// The program broke a contract, as by a double free. Nothing was changed.
struct usage_error : error {
    using error::error;
};

/// A thread, stream, handle or pointer is not on the lane's device.
struct wrong_device : error {
    using error::error;
};

/// The state of a pool that refused a request, in bytes.
struct memory_shortage {
    std::size_t requested = 0;
    std::size_t budget = 0;
    std::size_t in_use = 0; ///< live blocks and charges
    std::size_t largest_free_block = 0;
    int sharing_count = 0;
};

/// A request does not fit in the rank's budget. The context stays usable.
/// It is no `std::bad_alloc`: with two `std::exception` bases, `catch (const std::exception&)` would miss it.
struct out_of_memory : error, memory_shortage {
    out_of_memory(const std::string& message, const memory_shortage& figures)
        : error{message}, memory_shortage{figures} {}
};

} // namespace AFFINITY_NAMESPACE
#pragma GCC visibility pop
