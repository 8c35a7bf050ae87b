#pragma once

#include <affinity/all.hpp>

using context = affinity::device_context<affinity::simulated>;

struct own_handle {
    using type = int*;
    static constexpr std::string_view name = "own";
    static constexpr std::size_t charge = 256;

    static type create(context::stream_type) { return new int{}; }
    static void destroy(type handle) { delete handle; }
};
