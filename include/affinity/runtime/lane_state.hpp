#pragma once

#include <affinity/memory/pool.hpp>

#include <typeinfo>

namespace AFFINITY_NAMESPACE::detail {

/// A handle of any library, with what its traits say.
class stored_handle {
public:
    stored_handle(const std::type_info& traits_type, std::size_t charged) : traits{traits_type}, charge{charged} {}
    stored_handle(const stored_handle&) = delete;
    stored_handle& operator=(const stored_handle&) = delete;
    virtual ~stored_handle() = default;

    /// Not the destructor's job: after a device reset the handle must be left alone.
    virtual void destroy() = 0;
    /// Throws `wrong_device` if it has been pointed at another device's stream.
    virtual void check() const = 0;

    const std::type_info& traits; ///< compared by name, so the same across shared objects
    const std::size_t charge;
};

/// A stream, its handles and its memory. It lives as long as its device, and passes from one `lane` to the next.
template <backend Backend>
struct lane_state {
    static constexpr std::uintptr_t nobody = 0;
    static constexpr std::uintptr_t program = 1; ///< the user of an owned lane, which no thread can acquire

    lane_state(pool<Backend>& memory, bool lent_stream) : cache{memory}, adopts{lent_stream} {}

    [[nodiscard]] bool claim(std::uintptr_t claimant) {
        std::uintptr_t expected = nobody;
        return user.compare_exchange_strong(expected, claimant, std::memory_order_acquire, std::memory_order_relaxed);
    }

    /// With the thread on the device. After a failure it can be called again.
    void destroy_handles() {
        blas = nullptr;
        while (!handles.empty()) {
            const std::unique_ptr<stored_handle> last = std::move(handles.back());
            handles.pop_back();
            cache.owner.refund(last->charge);
            last->destroy();
        }
    }

    lane_cache<Backend> cache;
    std::atomic<std::uintptr_t> user{nobody};
    std::atomic<bool> orphaned{false}; ///< it was in use when its context was destroyed
    const bool adopts;                 ///< its streams are the program's

    // Its user's alone.
    std::size_t depth = 0;
    void* blas = nullptr;
    std::vector<std::unique_ptr<stored_handle>> handles;
};

} // namespace AFFINITY_NAMESPACE::detail
