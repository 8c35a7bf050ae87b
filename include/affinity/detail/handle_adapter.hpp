#pragma once

#include <affinity/detail/core_interfaces.hpp>

namespace AFFINITY_NAMESPACE::detail {

template <class Backend>
concept has_blas = handle_traits<blas_of<Backend>, Backend>;
template <class T, class Backend>
concept is_blas_handle = std::same_as<T, typename blas_of<Backend>::type>;
template <class Backend>
concept has_solver = handle_traits<solver_of<Backend>, Backend>;
template <class Backend>
concept has_sparse = handle_traits<sparse_of<Backend>, Backend>;

template <class Traits>
[[nodiscard]] auto settings_of([[maybe_unused]] const typename Traits::type& handle) {
    if constexpr (requires { Traits::settings_of(handle); }) {
        return Traits::settings_of(handle);
    } else {
        return nullptr;
    }
}

/// The handle that `Traits` describes, as the core sees it.
template <class Traits, backend Backend>
class handle_adapter final : public any_handle {
public:
    explicit handle_adapter(opaque stream)
        : value{Traits::create(from_opaque<typename Backend::stream_type>(stream))} {}

    [[nodiscard]] static handle_factory factory() {
        return {typeid(Traits), Traits::name, charge, spares_captures, create};
    }

    void destroy() override { Traits::destroy(value); }
    bool reset(opaque lane_stream) override {
        [[maybe_unused]] const auto wanted = from_opaque<typename Backend::stream_type>(lane_stream);
        if constexpr (requires { Traits::reset(value, wanted, settings_); }) {
            Traits::reset(value, wanted, settings_);
        } else if constexpr (requires { Traits::reset(value, wanted); }) {
            Traits::reset(value, wanted);
        }
        return stream().value_or(lane_stream) == lane_stream;
    }
    std::optional<opaque> stream() const override {
        if constexpr (requires { Traits::stream_of(value); })
            return to_opaque<typename Backend::stream_type>(Traits::stream_of(value));
        return std::nullopt;
    }

    typename Traits::type value;

private:
    static std::size_t charge(const any_backend& erased, [[maybe_unused]] int ordinal) {
        [[maybe_unused]] const Backend& runtime = static_cast<const backend_adapter<Backend>&>(erased).runtime;
        if constexpr (requires { Traits::charge_on(runtime, ordinal); }) {
            return Traits::charge_on(runtime, ordinal);
        } else {
            return Traits::charge;
        }
    }
    static bool spares_captures([[maybe_unused]] int ordinal) {
        if constexpr (requires { Traits::spares_captures(ordinal); }) return Traits::spares_captures(ordinal);
        return true;
    }
    static std::unique_ptr<any_handle> create(opaque stream) {
        return std::unique_ptr<any_handle>{new handle_adapter{stream}};
    }

    const decltype(settings_of<Traits>(value)) settings_ = settings_of<Traits>(value);
};

} // namespace AFFINITY_NAMESPACE::detail
