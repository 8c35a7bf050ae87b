#pragma once

#include <affinity/backends/simulator/thread_state.hpp>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace AFFINITY_NAMESPACE::detail {

/// The moment at which a queue has completed `count` steps. It has passed once the queue is gone.
struct queue_position {
    std::weak_ptr<simulated_queue> queue{};
    std::size_t count = 0;
};

/// A kernel, a callback or, with no `work`, a wait for another queue.
struct simulated_step {
    std::shared_ptr<simulated_work> work{};
    bool is_callback = false;
    queue_position awaited{};
    std::shared_ptr<void> kept{}; ///< until the wait has ended, and its destructor may call the backend
};

/// A stream's work. It runs as late as it may, when something waits for it, so missing order shows as wrong data.
/// No lock is held while a step runs or a thread waits.
class simulated_queue : public std::enable_shared_from_this<simulated_queue> {
public:
    /// A queue that starts `busy` has one running step, which `complete(1)` ends.
    explicit simulated_queue(std::shared_ptr<const simulated_threads> threads, bool busy = false)
        : threads_{std::move(threads)}, started_{busy ? 1U : 0U} {}

    void push(simulated_step step) {
        const std::lock_guard lock{mutex_};
        steps_.push_back(std::move(step));
    }

    [[nodiscard]] queue_position end() {
        const std::lock_guard lock{mutex_};
        return {weak_from_this(), started_ + steps_.size()};
    }

    /// Runs the steps before `position`, and gives whether all have ended. Unless it `blocks`, it stops at a callback
    /// or a held kernel, and at a step that another thread is running.
    static bool run_until(const queue_position& position, bool blocks = true) {
        const std::shared_ptr<simulated_queue> queue = position.queue.lock();
        return !queue || queue->run(position.count, blocks);
    }

    /// Whether `position` has passed. Every third query that says no runs one step, so that polling ends.
    [[nodiscard]] static bool poll(const queue_position& position) {
        const std::shared_ptr<simulated_queue> queue = position.queue.lock();
        if (!queue) return true;
        std::unique_lock lock{queue->mutex_};
        const std::size_t completed = queue->completed_;
        if (completed >= position.count) return true;
        const bool advances = ++queue->queries_ % 3 == 0;
        lock.unlock();
        if (advances) queue->run(completed + 1, false);
        return false;
    }

    void complete(std::size_t count) {
        const std::lock_guard lock{mutex_};
        completed_ = count;
        progress_.notify_all();
    }

    [[nodiscard]] bool has_blocked_threads() {
        const std::lock_guard lock{mutex_};
        return blocked_threads_ > 0;
    }

private:
    bool run(std::size_t count, bool blocks) {
        std::unique_lock lock{mutex_};
        while (completed_ < count) {
            const std::size_t number = completed_ + 1;
            if (started_ == number) {
                if (!blocks) return false;
                ++blocked_threads_;
                progress_.wait(lock, [&] { return completed_ >= number; });
                --blocked_threads_;
            } else if (steps_.front().work) {
                simulated_step step = std::move(steps_.front());
                steps_.pop_front();
                started_ = number;
                lock.unlock();
                start(std::move(step), number);
                lock.lock();
            } else {
                const queue_position awaited = steps_.front().awaited;
                lock.unlock();
                if (!run_until(awaited, blocks)) return false;
                lock.lock();
                if (completed_ >= number) continue; // another thread got here first
                std::shared_ptr<void> kept = std::move(steps_.front().kept);
                steps_.pop_front();
                started_ = completed_ = number;
                lock.unlock();
                kept.reset();
                lock.lock();
            }
        }
        return true;
    }

    void start(simulated_step step, std::size_t number) {
        try {
            if (!step.is_callback) return execute(std::move(step.work), number);
            std::thread{&simulated_queue::execute, shared_from_this(), std::move(step.work), number}.detach();
        } catch (...) {
            complete(number);
            throw;
        }
    }

    /// What the work owns is destroyed as part of it, and so may not call the backend either.
    void execute(std::shared_ptr<simulated_work> work, std::size_t number) {
        std::exception_ptr failure;
        threads_->exchange(&simulated_thread_state::runs_work, true);
        try {
            work->run();
        } catch (...) {
            failure = std::current_exception();
        }
        work.reset();
        threads_->exchange(&simulated_thread_state::runs_work, false);
        if (failure) std::rethrow_exception(failure);
        complete(number);
    }

    const std::shared_ptr<const simulated_threads> threads_;
    std::mutex mutex_;
    std::condition_variable progress_;
    std::deque<simulated_step> steps_; ///< those that have not started
    std::size_t started_;
    std::size_t completed_ = 0;
    std::size_t queries_ = 0;
    int blocked_threads_ = 0;
};

} // namespace AFFINITY_NAMESPACE::detail
