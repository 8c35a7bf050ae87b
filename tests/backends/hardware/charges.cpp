// What the libraries' handles take on the device, against what they are charged.

#include "rig.hpp"

#include <cstdio>

namespace hardware {

using affinity::default_backend;

/// Each of several handles takes no more than its charge, and the largest not much less.
template <class Traits>
void check_charge() {
    if constexpr (affinity::handle_traits<Traits, default_backend>) {
        with_streams<vendor_rig> tested;
        const std::size_t charge = Traits::charge_on(tested.runtime, 0);
        std::vector<typename Traits::type> handles;
        std::size_t largest = 0;
        for (int count = 1; count <= 4; ++count) {
            const std::size_t before = tested.runtime.free_memory();
            handles.push_back(Traits::create(tested.first));
            const std::size_t taken = affinity::detail::minus_or_zero(before, tested.runtime.free_memory());
            std::printf("%s handle %d takes %zu MiB, and is charged %zu\n", Traits::name.data(), count, taken / mib,
                        charge / mib);
            CHECK((Traits::stream_of(handles.back()) == tested.first));
            largest = std::max(largest, taken);
        }
        CHECK(largest <= charge);
        CHECK(charge <= largest + 6 * mib);
        for (const auto handle : handles) Traits::destroy(handle);
    }
}

TEST_CASE("a handle takes what it is charged" * doctest::test_suite("charges")) {
    check_charge<affinity::detail::blas_of<default_backend>>();
    check_charge<affinity::detail::solver_of<default_backend>>();
    check_charge<affinity::detail::sparse_of<default_backend>>();
}

} // namespace hardware
