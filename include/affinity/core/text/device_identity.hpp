#pragma once

#include <affinity/api/device_info.hpp>
#include <affinity/core/text/sizes.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// A UUID by value: without prefix, dashes or letter case. Empty for the placeholders of devices that have none.
[[nodiscard]] inline std::string canonical_uuid(std::string_view text) {
    std::string digits = lower_case(trimmed(text));
    if (digits.starts_with("gpu-") || digits.starts_with("mig-")) digits.erase(0, 4);
    std::erase(digits, '-');
    // AMD's placeholder is "XX" and then zeros, as text or as its bytes in hex.
    const std::size_t marker = digits.starts_with("xx") ? 2 : digits.starts_with("5858") ? 4 : 0;
    if (digits.find_first_not_of('0', marker) == std::string::npos) digits.clear();
    return digits;
}

/// A PCI address as sysfs spells it. Text of another shape is only lower-cased.
[[nodiscard]] inline std::string canonical_pci(std::string_view text) {
    std::string address = lower_case(trimmed(text));
    if (address.size() == 12 && address[4] == ':' && address[7] == ':' && address[10] == '.') return address;
    std::array<unsigned, 4> fields{};
    const auto colons = std::count(address.begin(), address.end(), ':');
    if (colons < 1 || colons > 2) return address;
    const char* next = address.data();
    const char* const end = next + address.size();
    for (std::size_t field = colons == 1 ? 1 : 0; field < fields.size(); ++field) {
        const auto read = std::from_chars(next, end, fields.at(field), 16);
        if (read.ec != std::errc{}) return address;
        if (read.ptr == end) return formatted("{:04x}:{:02x}:{:02x}.{:x}", fields[0], fields[1], fields[2], fields[3]);
        next = read.ptr + 1;
    }
    return address;
}

/// Enough of a device's identity to find it in `nvidia-smi` or `rocm-smi`.
[[nodiscard]] inline std::string identity_text(const device_info& device) {
    std::string text = printable(canonical_pci(device.pci), 20);
    if (!canonical_uuid(device.uuid).empty()) {
        const std::string_view uuid = trimmed(device.uuid);
        append_item(text, " ", printable(uuid.substr(0, uuid.find('-', 4)), 24));
    }
    if (device.partition.value_or(0) != 0) append_item(text, " ", formatted("part {}", *device.partition));
    return text.empty() ? "unknown" : text;
}

} // namespace AFFINITY_NAMESPACE::detail
