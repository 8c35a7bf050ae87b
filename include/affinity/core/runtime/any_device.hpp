#pragma once

#include <affinity/detail/any_backend.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// One device of a backend, with its context made.
struct any_device {
    const any_backend& runtime;
    int ordinal = 0;
    opaque binding{};

    void bind() const {
        if (!runtime.is_current(binding)) runtime.make_current(binding);
    }
};

/// For the library's own driver calls: keeps the calling thread on a device, and in relaxed capture mode, in which
/// those calls spare the captures of other threads.
class [[nodiscard]] driver_scope {
public:
    explicit driver_scope(const any_device& device) : runtime_{device.runtime} {
        if (!runtime_.is_current(device.binding)) {
            previous_ = runtime_.current();
            runtime_.make_current(device.binding);
        }
        attempt([&] { capture_mode_ = runtime_.relax_capture(); });
    }
    driver_scope(const driver_scope&) = delete;
    driver_scope& operator=(const driver_scope&) = delete;
    ~driver_scope() {
        if (capture_mode_) attempt([&] { runtime_.restore_capture(*capture_mode_); });
        // A thread that had no context reports device 0; restoring that would create a context there.
        if (previous_) attempt([&] { runtime_.make_current(*previous_); });
    }

private:
    const any_backend& runtime_;
    std::optional<opaque> previous_;
    std::optional<int> capture_mode_;
};

} // namespace AFFINITY_NAMESPACE::detail
