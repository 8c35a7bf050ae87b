// Which suites this machine can run, and what a program is told where there is no device.

#include "job.hpp"
#include "rig.hpp"

const char* hardware::reason_to_skip(std::string_view suite) {
    std::vector<affinity::device_info> devices;
    try {
        devices = affinity::default_backend{}.devices();
    } catch (const affinity::no_device&) {
        devices.clear();
    }
    for (const affinity::device_info& device : devices) std::puts(to_string(device).c_str());
    if (suite == "no_device") return devices.empty() ? nullptr : "there is a GPU";
    if (devices.empty()) return "there is no GPU";
    if (suite == "contexts" && !vendor_rig::has_context(0).has_value())
        return "the runtime cannot say which devices have a context";
    if (suite == "two_gpus" && devices.size() < 2) return "there is only one GPU";
    if (suite == "green_context" && !has_green_contexts()) return "the toolkit or the driver has no green contexts";
    return nullptr;
}

namespace hardware {

TEST_CASE("with no GPU or driver, start-up says so and names the fix" * doctest::test_suite("no_device")) {
    const auto start = [] { return context{affinity::single_process{}}; };
    CHECK_THROWS_WITH_AS(start(), doctest::Contains("no usable GPU or driver"), affinity::no_device);
    CHECK_THROWS_WITH_AS(start(), doctest::Contains("Run on a node that has a GPU"), affinity::no_device);
    CHECK_FALSE(context{affinity::single_process{}, {.devices = 0}}.has_device());
}

} // namespace hardware
