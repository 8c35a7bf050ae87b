#pragma once

#include <affinity/api/device_info.hpp>
#include <affinity/api/finding.hpp>
#include <affinity/api/memory_size.hpp>
#include <affinity/api/statistics.hpp>
#include <affinity/detail/text_formatter.hpp>

template <>
struct fmt::formatter<affinity::device_info> : affinity::detail::text_formatter<affinity::device_info> {};
template <>
struct fmt::formatter<affinity::finding> : affinity::detail::text_formatter<affinity::finding> {};
template <>
struct fmt::formatter<affinity::memory_size> : affinity::detail::text_formatter<affinity::memory_size> {};
template <>
struct fmt::formatter<affinity::memory_statistics> : affinity::detail::text_formatter<affinity::memory_statistics> {};
