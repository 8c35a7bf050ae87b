#pragma once

#include <affinity/detail/core_interfaces.hpp>

namespace AFFINITY_NAMESPACE {

template <backend Backend>
class lane;

/// The work that `lane::capture` recorded, ready for `lane::launch`. It owns every block that was allocated or freed
/// during the capture, until it is destroyed and its last launch has ended. Destroying it waits for nothing.
template <backend Backend>
class graph {
public:
    /// True for a default-constructed graph, and for one that was moved from.
    [[nodiscard]] bool empty() const { return core_ == nullptr; }

private:
    friend class lane<Backend>;

    std::unique_ptr<detail::graph_core> core_;
};

} // namespace AFFINITY_NAMESPACE
