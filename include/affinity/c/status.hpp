#pragma once

#include <affinity/c/declarations.h>
#include <affinity/detail/caught_error.hpp>

#include <new>
#include <string_view>

// Checks the arguments of C calls, and turns exceptions into statuses.
namespace AFFINITY_NAMESPACE::detail {

/// Writes as many whole characters as fit before a final null.
inline void copy_terminated(std::string_view text, char* to, std::size_t capacity) noexcept {
    if (capacity == 0) return;
    std::size_t length = text.substr(0, capacity - 1).size();
    while (length > 0 && length < text.size() && (static_cast<unsigned char>(text[length]) & 0xC0U) == 0x80) --length;
    to[text.copy(to, length)] = '\0';
}

template <class Step>
[[nodiscard]] affinity_status status_of(affinity_error* error, Step step) noexcept {
    try {
        step();
        return AFFINITY_SUCCESS;
    } catch (...) {
        const caught_error caught = current_error();
        if (error != nullptr) copy_terminated(caught.text, error->message, sizeof error->message);
        return static_cast<affinity_status>(caught.kind);
    }
}

inline void require_argument(const void* pointer, std::string_view name) {
    if (pointer == nullptr) throw usage_error{std::string{name} + " is null. Pass a valid pointer."};
}

template <class Value>
void set_if_wanted(Value* output, Value value) noexcept {
    if (output != nullptr) *output = value;
}

} // namespace AFFINITY_NAMESPACE::detail
