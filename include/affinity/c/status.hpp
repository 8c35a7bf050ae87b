#pragma once

#include <affinity/api/error.hpp>
#include <affinity/c/declarations.h>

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

/// Call from a handler.
[[nodiscard]] inline affinity_status status_of_exception(affinity_error* error) noexcept {
    const auto fail = [&](affinity_status status, const char* message) {
        if (error != nullptr) copy_terminated(message, error->message, sizeof error->message);
        return status;
    };
    try {
        throw;
    } catch (const bad_option& caught) {
        return fail(AFFINITY_BAD_OPTION, caught.what());
    } catch (const no_device& caught) {
        return fail(AFFINITY_NO_DEVICE, caught.what());
    } catch (const backend_error& caught) {
        return fail(AFFINITY_BACKEND_ERROR, caught.what());
    } catch (const group_error& caught) {
        return fail(AFFINITY_GROUP_ERROR, caught.what());
    } catch (const usage_error& caught) {
        return fail(AFFINITY_USAGE_ERROR, caught.what());
    } catch (const wrong_device& caught) {
        return fail(AFFINITY_WRONG_DEVICE, caught.what());
    } catch (const out_of_memory& caught) {
        return fail(AFFINITY_OUT_OF_MEMORY, caught.what());
    } catch (const std::bad_alloc&) {
        return fail(AFFINITY_OTHER_ERROR, "the host is out of memory. Give the job more (Slurm: --mem).");
    } catch (const std::exception& caught) {
        return fail(AFFINITY_OTHER_ERROR, caught.what());
    } catch (...) {
        return fail(AFFINITY_OTHER_ERROR, "an exception of an unknown type was thrown.");
    }
}

template <class Step>
[[nodiscard]] affinity_status status_of(affinity_error* error, Step step) noexcept {
    try {
        step();
        return AFFINITY_SUCCESS;
    } catch (...) {
        return status_of_exception(error);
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
