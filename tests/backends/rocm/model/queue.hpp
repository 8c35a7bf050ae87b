#pragma once

#include "gpu.hpp"

#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ext_amd.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace model {

/// As the runtime describes a queue.
struct queue_layout {
    address ring, write_index, read_index;
    std::uint64_t* doorbell;
    std::uint32_t ring_bytes, type;
};

/// Plays one queue's packets in order, on a thread of its own. No doorbell reaches it, so it polls.
class queue {
public:
    queue(const gpu& owner, const queue_layout& layout) : gpu_{owner}, layout_{layout} {}
    queue(const queue&) = delete;
    queue& operator=(const queue&) = delete;
    ~queue() {
        stopping_ = true;
        player_.join();
    }

private:
    union packet {
        std::uint16_t header;
        hsa_kernel_dispatch_packet_t kernel;
        hsa_barrier_and_packet_t barrier;
        hsa_amd_barrier_value_packet_t value_barrier;
    };

    void play() {
        const std::span ring{gpu_.at<packet>(layout_.ring), layout_.ring_bytes / sizeof(packet)};
        const std::atomic_ref read{*gpu_.at<std::uint64_t>(layout_.read_index)};
        const std::atomic_ref written{*gpu_.at<std::uint64_t>(layout_.write_index)};
        for (;;) {
            packet& next = ring[read % ring.size()];
            const std::atomic_ref header{next.header};
            if (!await([&] { return read < written && (header & 0xFFU) != HSA_PACKET_TYPE_INVALID; })) return;
            perform(next);
            const hsa_signal_t done = next.kernel.completion_signal; // every kind has it in the same place
            header = HSA_PACKET_TYPE_INVALID;
            ++read;
            complete(done);
        }
    }

    void perform(const packet& next) {
        const unsigned type = next.header & 0xFFU;
        if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH) gpu_.run(next.kernel);
        if (type == HSA_PACKET_TYPE_BARRIER_AND)
            for (const hsa_signal_t signal : next.barrier.dep_signal)
                await([&] { return signal.handle == 0 || value_of(signal) == 0; });
        const hsa_amd_barrier_value_packet_t& barrier = next.value_barrier;
        if (type == HSA_PACKET_TYPE_VENDOR_SPECIFIC && barrier.header.AmdFormat == HSA_AMD_PACKET_TYPE_BARRIER_VALUE)
            await([&] { return barrier.signal.handle == 0 || is_met(barrier); });
    }
    [[nodiscard]] bool is_met(const hsa_amd_barrier_value_packet_t& barrier) const {
        const std::int64_t value = value_of(barrier.signal) & barrier.mask;
        switch (barrier.cond) {
        case HSA_SIGNAL_CONDITION_EQ: return value == barrier.value;
        case HSA_SIGNAL_CONDITION_NE: return value != barrier.value;
        case HSA_SIGNAL_CONDITION_LT: return value < barrier.value;
        default: return value >= barrier.value;
        }
    }

    [[nodiscard]] std::int64_t value_of(hsa_signal_t signal) const {
        return __atomic_load_n(&gpu_.at<amd_signal_t>(signal.handle)->value, __ATOMIC_ACQUIRE);
    }
    void complete(hsa_signal_t done) const {
        if (done.handle == 0) return;
        amd_signal_t& signal = *gpu_.at<amd_signal_t>(done.handle);
        signal.start_ts = static_cast<std::uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count());
        signal.end_ts = signal.start_ts + 1;
        __atomic_fetch_sub(&signal.value, 1, __ATOMIC_RELEASE);
    }

    /// False once the queue is being destroyed.
    template <class Condition>
    bool await(Condition holds) const {
        for (int naps = 1; !stopping_ && !holds(); naps = std::min(naps + 1, 50))
            std::this_thread::sleep_for(std::chrono::microseconds{20 * naps});
        return !stopping_;
    }

    const gpu& gpu_;
    const queue_layout layout_;
    std::atomic<bool> stopping_{false};
    std::thread player_{[this] { play(); }};
};

} // namespace model
