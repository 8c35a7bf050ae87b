#pragma once

#include <affinity/api/version.hpp>

#include <concepts>
#include <cstddef>
#include <string>

namespace AFFINITY_NAMESPACE {

/// A size option: bytes, or text such as "1000M", "1.5 GiB", "2gb" or "10%" (of the rank's share).
/// Text is kept as given and read during start-up, where a typo on one rank becomes the same error on all.
class memory_size {
public:
    memory_size() = default;
    memory_size(const char* text) : text_{text} {}
    memory_size(std::string text) : text_{std::move(text)} {}
    template <std::integral Integer>
    memory_size(Integer bytes) : text_{std::to_string(bytes)} {}

    /// Empty when the option is not set.
    [[nodiscard]] friend const std::string& to_string(const memory_size& size) { return size.text_; }

private:
    std::string text_;
};

namespace detail {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;
inline constexpr std::size_t gib = 1024 * mib;
/// No device, option or block is larger than this (256 TiB), so sums of sizes cannot overflow.
inline constexpr std::size_t largest_size = std::size_t{1} << 48U;

[[nodiscard]] constexpr std::size_t round_down(std::size_t bytes, std::size_t unit) { return bytes / unit * unit; }
[[nodiscard]] constexpr std::size_t round_up(std::size_t bytes, std::size_t unit) {
    return round_down(bytes + unit - 1, unit);
}
[[nodiscard]] constexpr std::size_t minus_or_zero(std::size_t left, std::size_t right) {
    return left > right ? left - right : 0;
}
/// `bytes * part / whole`, rounded down. The last factor adds under a byte, so that 0.7 of 10 GiB is not just
/// short of 7 GiB, which would lose 2 MiB of budget.
[[nodiscard]] inline std::size_t scaled(std::size_t bytes, double part, double whole = 1) {
    return static_cast<std::size_t>(static_cast<long double>(bytes) * part / whole * (1 + 0x1p-51L));
}

} // namespace detail

} // namespace AFFINITY_NAMESPACE
