#pragma once

#include <affinity/memory/pool.hpp>

#include <utility>

namespace AFFINITY_NAMESPACE {

template <backend Backend>
class lane;

/// Owns `size()` uninitialised `T` in device memory. It frees them in the order of its lane's stream, from any thread,
/// and keeps the pool alive if it outlives its context.
template <class T, backend Backend>
class buffer {
    static_assert(std::is_trivially_destructible_v<T>, "no destructor can run on device memory");
    static_assert(alignof(T) <= detail::block_alignment, "blocks are aligned to 256 bytes");

public:
    using value_type = T;

    buffer() = default;
    buffer(buffer&& other) noexcept
        : cache_{other.cache_}, data_{std::exchange(other.data_, nullptr)}, size_{std::exchange(other.size_, 0)} {}
    buffer& operator=(buffer&& other) noexcept {
        buffer taken{std::move(other)};
        std::swap(cache_, taken.cache_);
        std::swap(data_, taken.data_);
        std::swap(size_, taken.size_);
        return *this;
    }
    ~buffer() { reset(); }

    [[nodiscard]] T* data() const { return data_; }
    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] std::size_t size_bytes() const { return size_ * sizeof(T); }
    [[nodiscard]] bool empty() const { return size_ == 0; }

    /// Frees now, leaving the buffer empty.
    void reset() noexcept {
        if (data_ != nullptr) cache_->owner.release(*cache_, data_, size_bytes());
        data_ = nullptr;
        size_ = 0;
    }

private:
    friend class lane<Backend>;

    buffer(detail::lane_cache<Backend>& cache, std::size_t count) : cache_{&cache}, size_{count} {
        if (count > SIZE_MAX / sizeof(T))
            throw usage_error{fmt::format("{} elements of {} bytes overflow a size. Look for a count that is negative "
                                          "or was never set.",
                                          count, sizeof(T))};
        data_ = static_cast<T*>(cache.owner.allocate(cache, size_bytes(), true));
    }

    detail::lane_cache<Backend>* cache_ = nullptr;
    T* data_ = nullptr;
    std::size_t size_ = 0;
};

} // namespace AFFINITY_NAMESPACE
