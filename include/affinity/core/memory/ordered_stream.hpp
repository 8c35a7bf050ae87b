#pragma once

#include <affinity/detail/any_backend.hpp>
#include <affinity/detail/thread.hpp>

#include <mutex>

namespace AFFINITY_NAMESPACE::detail {

/// A recorded event, which is not recorded again while anyone has a copy. Null stands for one that has passed.
using fence = std::shared_ptr<const opaque>;

/// A lane's stream, as any thread may use it to order memory. Call with the thread on the device.
///
/// It is *suspended* while `lane::capture` runs, and while the lane has no stream. Nothing is recorded on it then: the
/// fence from the moment of suspension stands for all of its work.
class ordered_stream {
public:
    explicit ordered_stream(const any_backend& runtime) : runtime_{runtime} {}

    void resume(opaque stream) {
        const std::lock_guard locked{lock_};
        stream_ = stream;
        suspended_ = false;
    }
    /// Without a fence, only a wait for the whole device can order the stream's work.
    void suspend(std::optional<fence> last) noexcept {
        const std::lock_guard locked{lock_};
        last_ = std::move(last);
        suspended_ = true;
        ++suspensions_;
    }

    /// For a stream of the program's, which may be gone at any moment: it stays suspended, and never has a fence.
    void make_foreign() {
        suspend(std::nullopt);
        is_foreign_ = true;
    }
    [[nodiscard]] bool is_foreign() const { return is_foreign_; }
    /// A fence behind the work so far on another stream, with one of this object's events.
    [[nodiscard]] fence record_on(opaque stream) {
        fence event = unused_event();
        runtime_.record(*event, stream);
        return event;
    }

    /// A fence behind the work so far. If the program is capturing the stream, the fence becomes part of that capture.
    [[nodiscard]] std::optional<fence> record() {
        const std::lock_guard locked{lock_};
        return suspended_ ? last_ : record_on(stream_);
    }

    /// As `record`, but nothing where the program is capturing the stream.
    [[nodiscard]] std::optional<fence> mark() {
        std::optional<fence> made;
        // A capture can begin and end around the record, which then leaves an event that cannot be queried.
        if (!attempt([&] { made = mark_once(); })) made = mark_once();
        return made;
    }

    /// Orders later work on this stream behind `other`. The host waits instead where the stream cannot.
    void wait_for(const fence& other) {
        if (other == nullptr) return;
        std::unique_lock locked{lock_};
        if (!suspended_ && !runtime_.is_capturing(stream_)) return runtime_.wait(stream_, *other);
        locked.unlock();
        runtime_.synchronize_event(*other);
    }

    [[nodiscard]] bool is_captured_by_program() {
        const std::lock_guard locked{lock_};
        return !suspended_ && runtime_.is_capturing(stream_);
    }

    [[nodiscard]] std::optional<std::pair<opaque, std::uint64_t>> program_capture() {
        const std::lock_guard locked{lock_};
        const std::optional<std::uint64_t> id = suspended_ ? std::nullopt : runtime_.capture_id(stream_);
        return id ? std::optional{std::pair{stream_, *id}} : std::nullopt;
    }

    /// Does nothing during a capture, or without a stream.
    void fill(void* to, std::byte value, std::size_t bytes) {
        const std::lock_guard locked{lock_};
        if (!suspended_ && !runtime_.is_capturing(stream_)) runtime_.fill(to, value, bytes, stream_);
    }

    /// The number of the suspension if that has no fence, or 0. Give it to `after_device_wait`.
    [[nodiscard]] std::size_t unfenced_suspension() {
        const std::lock_guard locked{lock_};
        return suspended_ && !last_ ? suspensions_ : 0;
    }
    void after_device_wait(std::size_t suspension) {
        const std::lock_guard locked{lock_};
        if (suspension == suspensions_ && !is_foreign_) last_ = fence{};
    }

    /// No other thread may be using the stream, and nobody else may have a fence. It can be called again after a
    /// failure.
    void destroy_events() {
        last_ = fence{};
        for (; !unused_events_.empty(); unused_events_.pop_back()) runtime_.destroy_event(unused_events_.back());
    }

private:
    [[nodiscard]] std::optional<fence> mark_once() {
        std::unique_lock locked{lock_};
        if (!suspended_ && runtime_.is_capturing(stream_)) return std::nullopt;
        std::optional<fence> made = suspended_ ? last_ : record_on(stream_);
        if (!suspended_ && runtime_.is_capturing(stream_)) return std::nullopt;
        locked.unlock();
        if (made && *made != nullptr && runtime_.is_done(**made)) return fence{};
        return made;
    }

    [[nodiscard]] fence unused_event() {
        struct lent_event {
            explicit lent_event(ordered_stream& its_owner) : owner{its_owner}, event{owner.take_event()} {}
            ~lent_event() {
                const std::lock_guard locked{owner.events_lock_};
                owner.unused_events_.push_back(event);
            }
            ordered_stream& owner;
            const opaque event;
        };
        const auto lent = std::make_shared<lent_event>(*this);
        return {lent, &lent->event};
    }
    [[nodiscard]] opaque take_event() {
        std::unique_lock locked{events_lock_};
        if (!unused_events_.empty()) {
            const opaque event = unused_events_.back();
            unused_events_.pop_back();
            return event;
        }
        if (++events_made_ > unused_events_.capacity()) unused_events_.reserve(2 * events_made_);
        locked.unlock();
        return runtime_.create_event();
    }

    const any_backend& runtime_;
    std::mutex lock_; ///< only the frees of the lane's own thread take it
    opaque stream_{};
    bool suspended_ = true;
    bool is_foreign_ = false;
    std::size_t suspensions_ = 0;
    spin_lock events_lock_;
    std::vector<opaque> unused_events_; ///< with room for all that were made
    std::size_t events_made_ = 0;
    std::optional<fence> last_ = fence{};
};

} // namespace AFFINITY_NAMESPACE::detail
