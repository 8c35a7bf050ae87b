#pragma once

#include <affinity/api/error.hpp>
#include <affinity/c/declarations.h>

#include <new>

namespace AFFINITY_NAMESPACE::detail {

/// The exception that is being handled, as plain values. `text` lives as long as the exception.
struct caught_error {
    affinity_status status = AFFINITY_OTHER_ERROR;
    const char* text = "an exception of an unknown type was thrown.";
    memory_shortage figures{};
};

/// Call from a handler. It allocates nothing.
[[nodiscard]] inline caught_error current_error() noexcept {
    try {
        throw;
    } catch (const out_of_memory& caught) {
        return {AFFINITY_OUT_OF_MEMORY, caught.what(), caught};
    } catch (const bad_option& caught) {
        return {AFFINITY_BAD_OPTION, caught.what()};
    } catch (const no_device& caught) {
        return {AFFINITY_NO_DEVICE, caught.what()};
    } catch (const backend_error& caught) {
        return {AFFINITY_BACKEND_ERROR, caught.what()};
    } catch (const group_error& caught) {
        return {AFFINITY_GROUP_ERROR, caught.what()};
    } catch (const usage_error& caught) {
        return {AFFINITY_USAGE_ERROR, caught.what()};
    } catch (const wrong_device& caught) {
        return {AFFINITY_WRONG_DEVICE, caught.what()};
    } catch (const std::bad_alloc&) {
        return {.text = "the host is out of memory. Give the job more (Slurm: --mem)."};
    } catch (const std::exception& caught) {
        return {.text = caught.what()};
    } catch (...) {
        return {};
    }
}

} // namespace AFFINITY_NAMESPACE::detail
