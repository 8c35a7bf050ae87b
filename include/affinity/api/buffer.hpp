#pragma once

#include <affinity/detail/core_interfaces.hpp>

#include <utility>

namespace AFFINITY_NAMESPACE {

template <backend Backend>
class lane;

namespace detail {

/// Owns `size()` uninitialised `T`. It frees them in the order of its lane's stream, from any thread or stream
/// callback, and keeps the pool alive if it outlives its context.
template <class T, backend Backend, memory_kind Kind>
class basic_buffer {
    static_assert(std::is_trivially_destructible_v<T>, "a buffer runs no destructors");
    static_assert(alignof(T) <= block_alignment, "blocks are aligned to 256 bytes");

public:
    using value_type = T;

    basic_buffer() = default;
    basic_buffer(basic_buffer&& other) noexcept { swap(other); }
    basic_buffer& operator=(basic_buffer&& other) noexcept {
        basic_buffer{std::move(other)}.swap(*this);
        return *this;
    }
    ~basic_buffer() { reset(); }

    [[nodiscard]] T* data() const { return data_; }
    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] std::size_t size_bytes() const { return size_ * sizeof(T); }
    [[nodiscard]] bool empty() const { return size_ == 0; }

    /// Frees now, leaving the buffer empty.
    void reset() noexcept {
        const std::size_t bytes = std::exchange(size_, 0) * sizeof(T);
        void* const freed = std::exchange(data_, nullptr);
        if (freed == nullptr || lane_->device.fork.in_child()) return;
        if (Kind == memory_kind::pinned || may_be_in_capture() ||
            !lane_->memory.try_free(freed, bytes, block::state::buffer, epoch_))
            call_core(*lane_, &lane_core::free_buffer, Kind, freed, bytes, epoch_);
    }

private:
    friend class lane<Backend>;

    /// Any other thread may be a stream callback, which must not call the driver. An adopted stream may be gone.
    [[nodiscard]] bool may_be_in_capture() const noexcept {
        return lane_->last_thread.load(std::memory_order_relaxed) == this_thread() &&
               (lane_->adopts || !typed_device<Backend>{lane_->device}.is_running(lane_->stream, true));
    }

    void swap(basic_buffer& other) noexcept {
        std::swap(lane_, other.lane_);
        std::swap(epoch_, other.epoch_);
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
    }

    lane_core* lane_ = nullptr;
    std::uint64_t epoch_ = 0;
    T* data_ = nullptr;
    std::size_t size_ = 0;
};

} // namespace detail

/// Device memory from `lane::make_buffer`.
template <class T, backend Backend>
class buffer : public detail::basic_buffer<T, Backend, detail::memory_kind::device> {};

/// Pinned host memory from `lane::make_pinned`. Its block is reused only when the lane's work on it has ended.
template <class T, backend Backend>
class pinned_buffer : public detail::basic_buffer<T, Backend, detail::memory_kind::pinned> {
public:
    [[nodiscard]] T& operator[](std::size_t index) const { return this->data()[index]; }
    [[nodiscard]] T* begin() const { return this->data(); }
    [[nodiscard]] T* end() const { return this->data() + this->size(); }
};

} // namespace AFFINITY_NAMESPACE
