#pragma once

#include <affinity/backends/vendor_errors.hpp>

#include <unistd.h>

namespace AFFINITY_NAMESPACE::detail {

/// Detects a device reset by the loss of a one-byte allocation, for HIP and for CUDA 11's drivers, which give contexts
/// no id. Trying a stream or a handle instead would be fatal: ROCm 7 does not validate streams, and rocBLAS aborts.
/// Where the runtime gives allocations no id either, it never sees a reset.
template <class Api>
class reset_detector {
public:
    reset_detector(const Api& api, typename Api::binding bound) : device{bound}, api_{api} {
        check_call<Api>(on_device(Api::malloc, &byte_, std::size_t{1}), "Malloc");
        id_ = api_.allocation_id(byte_);
    }
    reset_detector(const reset_detector&) = delete;
    reset_detector& operator=(const reset_detector&) = delete;
    ~reset_detector() {
        if (::getpid() == creator_ && !saw_reset()) attempt([&] { clear_error<Api>(on_device(Api::free, byte_)); });
    }

    /// Unlike its address, an allocation's id is not used again.
    [[nodiscard]] bool saw_reset() const { return api_.allocation_id(byte_) != id_; }

    const typename Api::binding device;

private:
    template <class Call, class... Arguments>
    [[nodiscard]] typename Api::status on_device(Call call, Arguments... arguments) const {
        const typename Api::binding before = api_.current();
        api_.make_current(device);
        const typename Api::status status = call(arguments...);
        api_.make_current(before);
        return status;
    }

    Api api_;
    void* byte_ = nullptr;
    std::optional<std::uint64_t> id_;
    pid_t creator_ = ::getpid();
};

} // namespace AFFINITY_NAMESPACE::detail
