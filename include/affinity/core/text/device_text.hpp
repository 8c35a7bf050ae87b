#pragma once

#include <affinity/core/text/device_identity.hpp>

// Not in device_info.hpp: the transfers include that header even under separate compilation, so it cannot define core
// functions.
namespace AFFINITY_NAMESPACE {

AFFINITY_CORE std::string to_string(const device_info& device) {
    return fmt::format("GPU {} ({}{}{}, {})", device.ordinal, detail::printable(device.name),
                       device.name.empty() ? "" : ", ", detail::identity_text(device),
                       detail::format_bytes(device.total_bytes));
}

} // namespace AFFINITY_NAMESPACE
