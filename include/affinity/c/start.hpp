#pragma once

// What the core does for `affinity_create`. option_text.hpp defines it.

#include <affinity/api/options.hpp>
#include <affinity/backends/simulator/simulated.hpp>
#include <affinity/detail/channel.hpp>

#include <exception>

namespace AFFINITY_NAMESPACE::detail {

struct c_options {
    options values{};
    int simulated_gpus = 0; ///< 0 for the real backend
    std::optional<std::size_t> simulated_bytes{};
    std::exception_ptr first_error{}; ///< kept until the ranks can agree on it

    template <class Step>
    void keep_first_error(Step step) noexcept {
        try {
            step();
        } catch (...) {
            if (!first_error) first_error = std::current_exception();
        }
    }
};

/// Continues after an error, since later options may say how to reach the ranks that must receive it.
[[nodiscard]] AFFINITY_CORE c_options parse_c_options(std::string_view text) noexcept;

/// Collective: throws any rank's `first_error` on all, so that a typo on one hangs nobody.
/// Gives the simulator, if the options ask for it.
[[nodiscard]] AFFINITY_CORE std::optional<simulated> agree_on_c_options(channel& link, const c_options& parsed);

} // namespace AFFINITY_NAMESPACE::detail
