#pragma once

// The device memory that each kind of allocation takes. Sums and products saturate, so that none wraps under a limit.

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace affinity::enforce {

[[nodiscard]] constexpr std::size_t plus(std::size_t a, std::size_t b) { return a + std::min(b, SIZE_MAX - a); }
[[nodiscard]] constexpr std::size_t times(std::size_t a, std::size_t b) {
    return b != 0 && a > SIZE_MAX / b ? SIZE_MAX : a * b;
}
[[nodiscard]] constexpr std::size_t round_up(std::size_t bytes, std::size_t unit) {
    return plus(bytes, unit - 1) / unit * unit;
}

/// Of blocks, and of the rows of pitched memory.
inline constexpr std::size_t alignment = 512;

/// A driver gives a large block whole pages, and packs as many small ones into a page as fit.
[[nodiscard]] constexpr std::size_t footprint(std::size_t bytes, std::size_t page) {
    return bytes == 0 || bytes > page ? round_up(bytes, page) : page / (page / round_up(bytes, alignment));
}

[[nodiscard]] constexpr std::size_t pitched_bytes(std::size_t row_bytes, std::size_t rows) {
    return times(round_up(row_bytes, alignment), rows);
}

/// `CUDA_ARRAY3D_DESCRIPTOR` and `HIP_ARRAY3D_DESCRIPTOR`.
struct array_3d {
    std::size_t width, height, depth;
    unsigned format, channels, flags;
};

/// `CUDA_ARRAY_DESCRIPTOR` and `HIP_ARRAY_DESCRIPTOR`.
struct array_2d {
    std::size_t width, height;
    unsigned format, channels;
};

/// By `CUarray_format`, of which `hipArray_Format` is a part. Compressed and video formats are estimates.
[[nodiscard]] constexpr std::size_t element_bytes(unsigned format, std::size_t channels) {
    const auto within = [format](unsigned first, unsigned last) { return first <= format && format <= last; };
    if (within(0x91, 0x9e)) return 1; // block-compressed
    if (format == 0x01 || format == 0x08 || within(0xc0, 0xc2) || within(0xc6, 0xc8)) return channels;
    if (format == 0x03 || format == 0x0a || format == 0x20) return 4 * channels;
    return 2 * channels;
}

/// A size of 0 stands for a dimension that the array does not have.
struct extent {
    std::size_t width, height, depth;
};

[[nodiscard]] constexpr std::size_t array_bytes(extent size, std::size_t element, unsigned flags, unsigned levels) {
    constexpr unsigned layered_or_cubemap = 0x01 | 0x04, sparse_or_deferred = 0x40 | 0x80;
    if ((flags & sparse_or_deferred) != 0) return 0; // its memory is mapped in later, and counted when it is created
    const auto at = [](std::size_t length, unsigned level) { return std::max<std::size_t>(length >> level, 1); };
    std::size_t elements = 0;
    for (unsigned level = 0; level < std::clamp(levels, 1U, 32U); ++level)
        elements = plus(elements, times(times(at(size.width, level), at(size.height, level)),
                                        at(size.depth, (flags & layered_or_cubemap) != 0 ? 0 : level)));
    return times(elements, element);
}

// A null description counts as nothing, and is left for the driver to refuse.

[[nodiscard]] constexpr std::size_t array_bytes(const array_3d* array, unsigned levels = 1) {
    if (array == nullptr) return 0;
    return array_bytes({array->width, array->height, array->depth}, element_bytes(array->format, array->channels),
                       array->flags, levels);
}

[[nodiscard]] constexpr std::size_t array_bytes(const array_2d* array) {
    if (array == nullptr) return 0;
    return array_bytes({array->width, array->height, 0}, element_bytes(array->format, array->channels), 0, 1);
}

} // namespace affinity::enforce
