#pragma once

// The driver's pools for stream-ordered memory. They keep what is freed, which must not take the process past its
// limit.

#include "allocation_sizes.hpp"
#include "ledger.hpp"

namespace affinity::enforce {

/// Runs `body` in relaxed capture mode, in which our own calls do not ruin the program's graph captures.
template <class Vendor, class Body>
void without_disturbing_captures(Body body) {
    int mode = 2;
    const bool relaxed = call<Vendor::exchange_capture_mode>(&mode) == success;
    body();
    if (relaxed) call<Vendor::exchange_capture_mode>(&mode);
}

template <class Vendor>
class pool_list {
public:
    /// Notes where a pool's memory lies, which need not be a device, and gives that. The first note stands.
    int locate(handle pool, int device) {
        const std::lock_guard held{mutex_};
        for (std::size_t index = 0; index < count_; ++index)
            if (pools_[index].pool == pool) return pools_[index].device;
        if (count_ < pools_.size()) pools_[count_++] = {pool, device};
        return device;
    }

    void forget(handle pool) {
        const std::lock_guard held{mutex_};
        for (std::size_t index = 0; index < count_; ++index)
            if (pools_[index].pool == pool) pools_[index] = pools_[--count_];
    }

    /// Gives the unused memory of the device's pools back to the driver, if it is more than `room`.
    ///
    /// Both counts of the used bytes can be too high, so the smaller is taken. Ours, `live`, includes blocks that a
    /// graph frees. The driver's includes every block that was freed by `cuMemFree`.
    void trim(int device, std::size_t live, std::size_t room) {
        constexpr int reserved_now = 5, used_now = 7;
        if (count_ == 0) return;
        const std::lock_guard held{mutex_};
        without_disturbing_captures<Vendor>([&] {
            if (sum_of(reserved_now, device) <= plus(std::min(live, sum_of(used_now, device)), room)) return;
            for (std::size_t index = 0; index < count_; ++index)
                if (pools_[index].device == device) call<Vendor::trim_pool>(pools_[index].pool, std::size_t{0});
        });
    }

private:
    [[nodiscard]] std::size_t sum_of(int attribute, int device) const {
        std::size_t sum = 0;
        for (std::size_t index = 0; index < count_; ++index) {
            std::uint64_t bytes = 0;
            if (pools_[index].device == device) call<Vendor::pool_attribute>(pools_[index].pool, attribute, &bytes);
            sum += bytes;
        }
        return sum;
    }

    struct entry {
        handle pool;
        int device;
    };

    mutex mutex_;
    std::atomic<std::size_t> count_{0};
    std::array<entry, 256> pools_{};
};

} // namespace affinity::enforce
