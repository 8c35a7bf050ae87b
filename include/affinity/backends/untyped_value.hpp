#pragma once

#include <affinity/detail/any_backend.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// A vendor's enum, number or pointer whose type cannot be named, because older headers do not declare it.
struct untyped_value {
    struct output {
        template <class T>
        operator T*() const {
            return reinterpret_cast<T*>(bits);
        }
        opaque* bits;
    };

    /// As the argument that a call writes to.
    [[nodiscard]] output out() { return {&bits}; }
    template <class T>
    operator T() const {
        return from_opaque<T>(bits);
    }

    opaque bits{};
};

} // namespace AFFINITY_NAMESPACE::detail
