#pragma once

#include <affinity/api/error.hpp>

#include <new>

namespace AFFINITY_NAMESPACE::detail {

/// Numbered as the C interface's statuses.
enum class error_kind { option = 1, device, backend, group, usage, wrong_device, memory, other };

/// The exception that is being handled, as plain values. `text` lives as long as the exception.
struct caught_error {
    error_kind kind = error_kind::other;
    const char* text = "an exception of an unknown type was thrown.";
    memory_shortage figures{};
};

/// Call from a handler. It allocates nothing.
[[nodiscard]] inline caught_error current_error() noexcept {
    try {
        throw;
    } catch (const out_of_memory& caught) {
        return {error_kind::memory, caught.what(), caught};
    } catch (const bad_option& caught) {
        return {error_kind::option, caught.what()};
    } catch (const no_device& caught) {
        return {error_kind::device, caught.what()};
    } catch (const backend_error& caught) {
        return {error_kind::backend, caught.what()};
    } catch (const group_error& caught) {
        return {error_kind::group, caught.what()};
    } catch (const usage_error& caught) {
        return {error_kind::usage, caught.what()};
    } catch (const wrong_device& caught) {
        return {error_kind::wrong_device, caught.what()};
    } catch (const std::bad_alloc&) {
        return {.text = "the host is out of memory. Give the job more (Slurm: --mem)."};
    } catch (const std::exception& caught) {
        return {.text = caught.what()};
    } catch (...) {
        return {};
    }
}

} // namespace AFFINITY_NAMESPACE::detail
