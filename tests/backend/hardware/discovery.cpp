// Whether there is a device, and what a program is told if not.

#include "job.hpp"
#include "rig.hpp"

bool hardware::has_device() {
    try {
        const std::vector<affinity::device_info> devices = affinity::default_backend{}.devices();
        for (const affinity::device_info& device : devices) fmt::print("{}\n", device);
        return !devices.empty();
    } catch (const affinity::no_device&) {
        return false;
    }
}

namespace hardware {

TEST_CASE("with no GPU or driver, start-up says so and names the way out" * doctest::test_suite("no_device")) {
    const auto start = [] { return context{affinity::single_process{}}; };
    CHECK_THROWS_WITH_AS(start(), doctest::Contains("no usable GPU or driver"), affinity::no_device);
    CHECK_THROWS_WITH_AS(start(), doctest::Contains("Run on a node that has a GPU"), affinity::no_device);
    CHECK_FALSE(context{affinity::single_process{}, {.devices = 0}}.has_device());
}

} // namespace hardware
