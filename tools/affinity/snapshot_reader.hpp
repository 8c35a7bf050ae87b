#pragma once

#include "input_file.hpp"
#include "json_document.hpp"

#include <affinity/core/placement/snapshot_json.hpp>
#include <affinity/core/text/cpu_list.hpp>

#include <bitset>
#include <unordered_map>

namespace affinity::command {

/// Fills records from JSON by the keys of `for_each_field`, and refuses what no job could have written.
class snapshot_reader {
    using json = rapidjson::Value;

public:
    explicit snapshot_reader(std::string_view bytes) : document_{bytes} {}

    [[nodiscard]] snapshot read() const {
        const json& format = required(document_, "format");
        if (text_of(format) != "affinity-snapshot")
            document_.fail(format, detail::in_quotes(text_of(format)) +
                                       " is not \"affinity-snapshot\". Save one with `affinity show --save FILE`.");
        const json& version = required(document_, "version");
        if (const std::int64_t number = whole_number(version, 1, INT32_MAX); number > detail::format_version)
            document_.fail(
                version,
                fmt::format(
                    "snapshot version {} is later than version {}, which this release reads. Use a newer affinity.",
                    number, detail::format_version));
        const json& ranks = required(document_, "ranks");
        expect(ranks, ranks.IsArray() && !ranks.Empty(), "a list of at least one rank");
        snapshot job;
        job.ranks.reserve(ranks.Size());
        std::unordered_map<int, std::size_t> positions;
        std::unordered_map<std::string, int> on_node;
        for (const json& next : ranks.GetArray()) {
            rank_record& record = job.ranks.emplace_back();
            read(next, record, "");
            if (const auto [first, is_new] = positions.emplace(record.rank, positions.size()); !is_new)
                document_.fail(next,
                               fmt::format("duplicate rank {}, which is also ranks[{}]. Give each rank its own number.",
                                           record.rank, first->second));
            if (++on_node[detail::node_key(record)] > detail::most_local_ranks)
                document_.fail(
                    next,
                    fmt::format(
                        "this node has more ranks than the limit of {}. Give each node its own hostname and boot_id.",
                        detail::most_local_ranks));
        }
        return job;
    }

private:
    void expect(const json& value, bool holds, std::string_view wanted) const {
        if (!holds) document_.fail(value, fmt::format("expected {}.", wanted));
    }
    [[nodiscard]] std::string_view text_of(const json& value) const {
        expect(value, value.IsString(), "a string");
        return {value.GetString(), value.GetStringLength()};
    }
    /// Null where the key is absent or null.
    [[nodiscard]] const json* member(const json& object, std::string_view key) const {
        expect(object, object.IsObject(), "an object");
        const json* found = nullptr;
        for (const auto& next : object.GetObject()) {
            if (std::string_view{next.name.GetString(), next.name.GetStringLength()} != key) continue;
            if (found != nullptr) document_.fail(next.value, "this key appears twice. Keep one.");
            found = &next.value;
        }
        return found != nullptr && !found->IsNull() ? found : nullptr;
    }
    const json& required(const json& object, std::string_view key) const {
        if (const json* found = member(object, key)) return *found;
        document_.fail(
            object,
            fmt::format("the required key \"{}\" is missing or null. Add it, as `affinity show --save` does.", key));
    }
    /// Spreadsheets and scripts write large whole numbers as 8.0e10.
    [[nodiscard]] std::int64_t whole_number(const json& value, std::int64_t least, std::int64_t most) const {
        expect(value, value.IsNumber(), "a number");
        const double number = value.GetDouble();
        if (number != std::floor(number) || number < static_cast<double>(least) || number > static_cast<double>(most))
            document_.fail(value, fmt::format("{} is impossible here: expected a whole number from {} to {}.", number,
                                              least, most));
        return static_cast<std::int64_t>(number);
    }

    // `key` picks the range of a number.

    void read(const json& value, int& number, std::string_view key) const {
        const bool is_ordinal = key == "ordinal" || key == "bound" || key == "granted";
        const int most = key == "wants" ? detail::most_devices : is_ordinal ? detail::most_devices - 1 : INT32_MAX;
        number = static_cast<int>(whole_number(value, key == "numa" || key.starts_with("socket") ? -1 : 0, most));
    }
    void read(const json& value, std::size_t& bytes, std::string_view /*key*/) const {
        bytes = static_cast<std::size_t>(whole_number(value, 0, detail::largest_size));
    }
    void read(const json& value, bool& flag, std::string_view /*key*/) const {
        expect(value, value.IsBool(), "true or false");
        flag = value.GetBool();
    }
    void read(const json& value, std::string& text, std::string_view key) const {
        text = text_of(value);
        expect(value, key != "cpus" || text.empty() || !detail::parse_cpu_ranges(text).empty(),
               "a list of CPUs in ascending ranges, as in 0-7,64-71");
    }
    void read(const json& value, compute_mode& mode, std::string_view /*key*/) const {
        const auto& names = detail::compute_mode_names;
        const std::string name = detail::lower_case(detail::trimmed(text_of(value)));
        const auto* found = std::find(names.begin(), names.end(), name);
        if (found == names.end())
            document_.fail(value,
                           detail::in_quotes(name) + " is not a compute mode. Use default, exclusive or prohibited.");
        mode = static_cast<compute_mode>(found - names.begin());
    }
    template <class T>
    void read(const json& value, std::optional<T>& optional, std::string_view key) const {
        read(value, optional.emplace(), key);
    }
    template <class T>
    void read(const json& value, std::vector<T>& items, std::string_view key) const {
        if (std::same_as<T, int> && value.IsNumber()) return read(value, items.emplace_back(), key); // a list of one
        constexpr std::size_t most = std::same_as<T, gpu_claim> ? 16384 : detail::most_devices;
        if (!value.IsArray() || value.Size() > most)
            document_.fail(value, fmt::format("expected a list within the limit of {}.", most));
        items.reserve(value.Size());
        for (const json& next : value.GetArray())
            if (!std::same_as<T, int> || !next.IsNull()) read(next, items.emplace_back(), key);
    }
    void read(const json& object, options& settings, std::string_view /*key*/) const {
        expect(object, object.IsObject(), "an object");
        for (const auto& [key, value] : object.GetObject()) {
            const detail::option_entry* entry = detail::find_option(text_of(key));
            if (entry == nullptr || !detail::shapes_plan(*entry) || member(object, text_of(key)) == nullptr) continue;
            if (entry->name == "devices")
                document_.fail(value, "a snapshot calls this option \"wants\". Move it to the rank.");
            const std::string text = value.IsBool()     ? detail::value_text(value.GetBool())
                                     : value.IsNumber() ? detail::value_text(value.GetDouble())
                                                        : std::string{text_of(value)};
            try {
                detail::set_option(settings, *entry, text, entry->name);
            } catch (const bad_option& failure) {
                document_.fail(value, failure.what());
            }
        }
    }
    template <class Record>
    void read(const json& object, Record& record, std::string_view /*key*/) const {
        detail::for_each_field(record, [&](std::string_view key, auto& field) {
            const bool is_required = key == "rank" || key == "hostname" || key == "devices" || key == "ordinal" ||
                                     key == "total_bytes" || key == "available_bytes";
            if (const json* value = is_required ? &required(object, key) : member(object, key))
                this->read(*value, field, key);
        });
        if constexpr (std::same_as<Record, rank_record>) validate(required(object, "devices"), record);
    }

    void validate(const json& devices, rank_record& record) const {
        std::erase(record.numa, -1);
        std::erase(record.sockets, -1);
        std::bitset<detail::most_devices> ordinals;
        const json* value = devices.Begin();
        for (device_info& device : record.devices) {
            if (device.numa == -1) device.numa.reset();
            if (device.socket == -1) device.socket.reset();
            if (std::max(device.free_bytes.value_or(0), device.held_bytes) > device.total_bytes)
                document_.fail(*value, "free_bytes or held_bytes is more than total_bytes, which is impossible.");
            if (ordinals[static_cast<std::size_t>(device.ordinal)])
                document_.fail(*value, fmt::format("duplicate ordinal {}. Give each of a rank's devices its own.",
                                                   device.ordinal));
            ordinals.set(static_cast<std::size_t>(device.ordinal));
            ++value;
        }
    }

    const json_document document_;
};

/// Throws `bad_option`, naming the place and the cause.
[[nodiscard]] inline snapshot read_snapshot(std::string_view bytes) {
    if (bytes.starts_with("\x1F\x8B")) throw bad_option{"it is compressed. Unpack it: zcat FILE | affinity plan -"};
    if (detail::trimmed(bytes).empty())
        throw bad_option{"it is empty. Save a snapshot with `affinity show --save FILE`."};
    return snapshot_reader{bytes}.read();
}

/// The snapshot at `path`, or on standard input for "-". Errors name the file.
[[nodiscard]] inline snapshot load_snapshot(const std::string& path) {
    try {
        const std::optional<std::string> bytes = read_input(path, detail::gib, "a snapshot file");
        if (!bytes)
            throw bad_option{"it is larger than the limit of 1 GiB for a snapshot. Keep only some of its nodes."};
        return read_snapshot(*bytes);
    } catch (const bad_option& failure) {
        throw bad_option{input_name(path) + ": " + failure.what()};
    }
}

} // namespace affinity::command
