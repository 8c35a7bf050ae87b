#pragma once

#include <affinity/core/version.hpp>

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

namespace AFFINITY_NAMESPACE::detail {

class simulated_process;

struct simulated_work {
    simulated_work() = default;
    simulated_work(const simulated_work&) = delete;
    simulated_work& operator=(const simulated_work&) = delete;
    virtual ~simulated_work() = default;
    virtual void run() = 0;
};

/// A queue that runs as late as it may: only when something waits for it. Missing order then shows as wrong data.
class simulated_stream {
public:
    simulated_stream(simulated_process* owner, int device, bool blocks)
        : process{owner}, ordinal{device}, blocking{blocks} {}

    template <class Function>
    void enqueue(Function function) {
        struct work final : simulated_work {
            explicit work(Function&& given) : body{std::move(given)} {}
            void run() override { body(); }
            Function body;
        };
        waiting_.push_back(std::unique_ptr<simulated_work>{new work{std::move(function)}});
    }

    /// Positions count all work ever enqueued.
    [[nodiscard]] std::size_t end() const { return forgotten_ + waiting_.size(); }
    [[nodiscard]] bool has_reached(std::size_t position) const { return next_ >= position; }

    void run_until(std::size_t position) {
        while (next_ < position) {
            const std::unique_ptr<simulated_work> work = std::move(waiting_[next_++ - forgotten_]);
            work->run();
        }
        if (next_ < end()) return;
        forgotten_ = next_;
        waiting_.clear();
    }
    void finish() { run_until(end()); }

    /// Every third query that finds work waiting takes one step, so that polling ends.
    [[nodiscard]] bool poll(std::size_t position) {
        const bool reached = has_reached(position);
        if (!reached && ++queries_ % 3 == 0) run_until(next_ + 1);
        return reached;
    }

    simulated_process* const process;
    const int ordinal;
    const bool blocking;
    bool capturing = false;

private:
    std::vector<std::unique_ptr<simulated_work>> waiting_;
    std::size_t forgotten_ = 0;
    std::size_t next_ = 0;
    std::size_t queries_ = 0;
};

struct simulated_event {
    int ordinal = 0;
    std::shared_ptr<simulated_stream> stream{}; ///< where it was last recorded
    std::size_t position = 0;
};

/// It takes memory and has a stream, as a real handle does.
struct simulated_blas_handle {
    simulated_stream* stream = nullptr;
    void* workspace = nullptr;
    simulated_process* process = nullptr;
};

} // namespace AFFINITY_NAMESPACE::detail
