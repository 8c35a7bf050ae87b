#pragma once

#include <affinity/core/placement/record_fields.hpp>
#include <affinity/core/text/option_table.hpp>

// Writes snapshots. The command reads them, and writes plans.
namespace AFFINITY_NAMESPACE::detail {

inline constexpr int format_version = 1;

/// A JSON string. Controls are escaped, and bytes that are not UTF-8 become U+FFFD.
[[nodiscard]] inline std::string json_string(std::string_view text) {
    std::string json = "\"";
    while (!text.empty()) {
        const code_point next = first_code_point(text);
        if (next.length == 0 || next.value == 0xFFFD) { // one spelling, so that saving again changes nothing
            json += "\\ufffd";
        } else if (is_control(next.value)) {
            json += formatted("\\u{:04x}", static_cast<unsigned>(next.value));
        } else {
            if (next.value == '"' || next.value == '\\') json += '\\';
            json += text.substr(0, next.length);
        }
        text.remove_prefix(std::max<std::size_t>(next.length, 1));
    }
    return json + '"';
}

/// Each `value` gives a field's JSON, or nothing for one that is unknown or at its default.
struct json_writer {
    static std::string value(int number) { return std::to_string(number); }
    static std::string value(std::size_t number) { return std::to_string(number); }
    static std::string value(bool flag) { return flag ? "true" : ""; }
    static std::string value(const std::string& text) { return text.empty() ? "" : json_string(text); }
    static std::string value(compute_mode mode) {
        return json_string(compute_mode_names.at(static_cast<std::size_t>(mode)));
    }
    static std::string value(const options& settings) {
        const options defaults{};
        std::string members;
        for (const option_entry& entry : option_table) {
            if (!shapes_plan(entry) || entry.name == "devices") continue; // that one is the record's "wants"
            if (const std::string text = entry.get(settings); text != entry.get(defaults))
                append_item(members, ", ", json_string(entry.name) + ": " + json_string(text));
        }
        return members.empty() ? "" : '{' + members + '}';
    }
    template <class T>
    static std::string value(const std::optional<T>& known) {
        return known ? value(*known) : "";
    }
    template <class T>
    static std::string value(const std::vector<T>& items) {
        const std::string_view indent = std::same_as<T, device_info> || std::same_as<T, gpu_claim> ? "\n    " : "";
        std::string list;
        for (const T& item : items) append_item(list, ",", std::string{indent} + value(item));
        return list.empty() ? "" : '[' + list + ']';
    }
    template <class Record>
    static std::string value(const Record& record) {
        std::string members;
        for_each_field(record, [&](std::string_view key, const auto& field) { add(members, key, value(field)); });
        return '{' + members + '}';
    }

    static void add(std::string& members, std::string_view key, std::string json) {
        if (json.empty() && key == "devices") json = "[]";
        if (json.empty() && key == "hostname") json = "\"\"";
        for (const char* optional :
             {"held_bytes", "limit_bytes", "shards", "launcher_rank", "account", "process", "group"})
            if (json == "0" && key == optional) return;
        if (!json.empty()) append_item(members, ", ", json_string(key) + ": " + json);
    }
};

[[nodiscard]] inline std::string snapshot_json(const snapshot& job) {
    std::string json = formatted(R"({{"format": "affinity-snapshot", "version": {}, "ranks": [)", format_version);
    for (const rank_record& record : job.ranks)
        json += (&record == job.ranks.data() ? "\n  " : ",\n  ") + json_writer::value(record);
    return json + "\n]}\n";
}

} // namespace AFFINITY_NAMESPACE::detail
