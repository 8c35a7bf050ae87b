#pragma once

#include "properties.hpp"

#include <affinity/core/text/option_table.hpp>

// Sizes, options and `--gpu`.
namespace fuzz {

inline void size_text(std::string_view text) {
    const auto size = accepted([&] { return parse_size(text); });
    if (!size) return;
    MUST(size->bytes <= largest_size);
    MUST(!size->percent || size->of(gib) <= gib);
    const parsed_size again = parse_size(to_string(*size));
    MUST(again.bytes == size->bytes && again.percent == size->percent);
    MUST(format_bytes(size->bytes).size() <= 8);
}

/// NAME=value. What an option then holds is accepted again and stays the same, since start-up checks it so.
inline void option_text(std::string_view text) {
    const auto equals = text.find('=');
    const option_entry* entry = find_option(text.substr(0, equals));
    if (entry == nullptr || equals == std::string_view::npos) return;
    options wishes;
    const auto held = accepted([&] {
        set_option(wishes, *entry, text.substr(equals + 1), entry->name);
        return entry->get(wishes);
    });
    if (!held) return;
    MUST(wishes.devices >= 0 && wishes.devices <= most_devices && wishes.threads >= 0);
    MUST(wishes.timeout > 0 && wishes.fraction.value_or(1) > 0 && wishes.fraction.value_or(1) <= 1);
    options again;
    set_option(again, *entry, *held, entry->name);
    // Free text loses one pair of quotes each time.
    MUST(entry->get(again) == *held || (!shapes_plan(*entry) && (held->starts_with('"') || held->starts_with('\''))));
}

inline void gpu_text(std::string_view text) {
    const auto groups = accepted([&] { return parse_gpu_choice(text); });
    if (!groups) return;
    std::string written;
    for (const std::vector<int>& group : *groups) {
        MUST(!group.empty());
        for (const int ordinal : group) MUST(ordinal >= 0 && ordinal < most_devices);
        append_item(written, ":", joined(group));
    }
    MUST(parse_gpu_choice(written) == *groups);
    const gpu_choice own = parse_gpu_choice(own_gpu_group(text, groups->size()));
    MUST(own == (groups->empty() ? gpu_choice{} : gpu_choice{groups->front()}));
}

} // namespace fuzz
