#pragma once

#include <affinity/api/version.hpp>

#include <string>
#include <vector>

namespace AFFINITY_NAMESPACE {

enum class severity { error, warning, note };

/// Something worth knowing about a layout, and what to do about it.
struct finding {
    std::string code{}; ///< stable, such as "idle_device"
    severity level = severity::note;
    std::vector<int> ranks{}; ///< ascending
    std::string message{};    ///< names no host or rank, so that it folds across nodes
    std::string fix{};
    std::size_t nodes = 1; ///< how many it holds on
};

[[nodiscard]] AFFINITY_CORE std::string to_string(const finding& found);

} // namespace AFFINITY_NAMESPACE
