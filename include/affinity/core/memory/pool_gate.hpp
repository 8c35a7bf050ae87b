#pragma once

#include <affinity/api/version.hpp>

#include <mutex>
#include <shared_mutex>

namespace AFFINITY_NAMESPACE::detail {

/// A shared mutex at which a thread that wants it alone goes before later sharers. Nobody may take it twice.
class pool_gate {
public:
    void lock() {
        const std::lock_guard queued{entrance_};
        inner_.lock();
    }
    void unlock() { inner_.unlock(); }

    void lock_shared() {
        const std::lock_guard queued{entrance_};
        inner_.lock_shared();
    }
    [[nodiscard]] bool try_lock_shared() {
        const std::unique_lock queued{entrance_, std::try_to_lock};
        return queued && inner_.try_lock_shared();
    }
    void unlock_shared() { inner_.unlock_shared(); }

private:
    std::mutex entrance_;
    std::shared_mutex inner_;
};

} // namespace AFFINITY_NAMESPACE::detail
