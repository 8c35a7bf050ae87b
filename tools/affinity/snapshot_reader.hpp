#pragma once

#include "json_reader.hpp"

#include <affinity/core/ordering.hpp>
#include <affinity/placement/json.hpp>

#include <bitset>
#include <unordered_map>

namespace affinity::command {

inline constexpr std::size_t largest_snapshot = 1 * gib;

[[noreturn]] inline void refuse_large_snapshot() {
    throw bad_option{"it is larger than the limit of 1 GiB for a snapshot. Keep only some of its nodes."};
}

/// Fills records from JSON by their snapshot keys, and refuses what no job could have written.
class snapshot_reader {
public:
    explicit snapshot_reader(std::string_view text) : json_{text} {}

    /// With `with_ranks` off it checks only that this is a snapshot, of a version that can be read.
    [[nodiscard]] snapshot read(bool with_ranks) {
        snapshot job;
        constexpr std::array<std::string_view, 3> keys{"format", "version", "ranks"};
        std::bitset<keys.size()> seen;
        json_.object([&](std::string_view key) {
            const auto index = static_cast<std::size_t>(std::find(keys.begin(), keys.end(), key) - keys.begin());
            if (index == keys.size() || (key == "ranks" && !with_ranks)) return json_.skip();
            mark(seen, index);
            if (key == "format") read_format();
            if (key == "version") read_version();
            if (key == "ranks") read_ranks(job.ranks);
        });
        json_.finish();
        for (std::size_t index = 0; index < (with_ranks ? 3 : 2); ++index)
            if (!seen[index])
                json_.fail_at(0, fmt::format("the key \"{}\" is missing. A snapshot, as `affinity show --save` writes "
                                             "it, has format, version and ranks.",
                                             keys.at(index)));
        return job;
    }

    /// Whether `read` stopped at a format or version that is not ours.
    [[nodiscard]] bool is_foreign() const { return foreign_; }

private:
    template <std::size_t Count>
    void mark(std::bitset<Count>& seen, std::size_t index) {
        static_cast<void>(json_.next());
        if (seen[index]) json_.fail("this key appears twice. Keep one.");
        seen[index] = true;
    }

    void read_format() {
        const std::string_view format = json_.string(storage_);
        foreign_ = format != "affinity-snapshot";
        if (foreign_)
            json_.fail(in_quotes(format) + " is not \"affinity-snapshot\". Save one with `affinity show --save FILE`.");
    }

    void read_version() {
        const std::int64_t version = whole_number(1, INT32_MAX);
        foreign_ = version > format_version;
        if (foreign_)
            json_.fail(fmt::format("snapshot version {} is later than version {}, which this release reads. Use a "
                                   "newer affinity.",
                                   version, format_version));
    }

    void read_ranks(std::vector<rank_record>& ranks) {
        const std::size_t start = json_.position();
        std::vector<std::size_t> positions;
        json_.array([&] {
            static_cast<void>(json_.next());
            positions.push_back(json_.position());
            value(ranks.emplace_back(), "");
        });
        if (ranks.empty()) json_.fail_at(start, "the list is empty. A snapshot needs at least one rank.");
        const auto fail_at_rank = [&](std::size_t index, const std::string& problem) {
            json_.fail_at(positions[index], problem, fmt::format("[{}]", index));
        };
        std::vector<int> numbers;
        for (const rank_record& record : ranks) numbers.push_back(record.rank);
        const std::vector<std::size_t> order = ascending_order(numbers);
        for (std::size_t next = 1; next < order.size(); ++next)
            if (numbers[order[next]] == numbers[order[next - 1]])
                fail_at_rank(order[next],
                             fmt::format("duplicate rank {}, which is also ranks[{}]. Give each rank its own number.",
                                         numbers[order[next]], order[next - 1]));
        std::unordered_map<std::string, int> on_node;
        for (std::size_t index = 0; index < ranks.size() && ranks.size() > most_local_ranks; ++index)
            if (++on_node[node_key(ranks[index])] > most_local_ranks)
                fail_at_rank(index, fmt::format("this node has more ranks than the limit of {}. Give each node its own "
                                                "hostname and boot_id.",
                                                most_local_ranks));
    }

    /// Spreadsheets and scripts write large whole numbers as 8.0e10.
    std::int64_t whole_number(std::int64_t least, std::int64_t most) {
        const std::string_view text = json_.number();
        std::int64_t number = 0;
        const auto exact = std::from_chars(text.data(), text.data() + text.size(), number);
        if (exact.ec == std::errc{} && exact.ptr == text.data() + text.size() && number >= least && number <= most)
            return number;
        const std::optional<double> real = parse_number<double>(text);
        if (!real || *real != std::floor(*real) || *real < static_cast<double>(least) ||
            *real > static_cast<double>(most))
            json_.fail(fmt::format("{} is impossible here: expected a whole number from {} to {}.", printable(text, 40),
                                   least, most));
        return static_cast<std::int64_t>(*real);
    }

    // Each `value` reads one that is not null. `key` picks the range of a number.

    void value(int& number, std::string_view key) {
        const int most = key == "wants"                       ? most_devices
                         : key == "ordinal" || key == "bound" ? most_devices - 1
                                                              : INT32_MAX;
        number = static_cast<int>(whole_number(key == "numa" ? -1 : 0, most));
    }
    void value(std::size_t& bytes, std::string_view /*key*/) {
        bytes = static_cast<std::size_t>(whole_number(0, largest_size));
    }
    void value(bool& flag, std::string_view /*key*/) { flag = json_.boolean(); }
    void value(std::string& text, std::string_view /*key*/) { text = json_.string(storage_); }
    void value(compute_mode& mode, std::string_view /*key*/) {
        const std::string name = lower_case(trimmed(json_.string(storage_)));
        const auto* found = std::find(compute_mode_names.begin(), compute_mode_names.end(), name);
        if (found == compute_mode_names.end())
            json_.fail(in_quotes(name) + " is not a compute mode. Use default, exclusive or prohibited.");
        mode = static_cast<compute_mode>(found - compute_mode_names.begin());
    }
    template <class T>
    void value(std::optional<T>& known, std::string_view key) {
        value(known.emplace(), key);
    }

    template <class T>
    void value(std::vector<T>& items, std::string_view key) {
        if constexpr (std::same_as<T, int>) {
            if (json_.next() == json_reader::kind::number) return value(items.emplace_back(), key); // a list of one
        }
        if constexpr (std::same_as<T, device_info>) {
            ordinals_.reset();
            items.reserve(devices_of_latest_rank_);
        }
        json_.array([&] {
            if (std::same_as<T, int> && json_.null()) return;
            value(items.emplace_back(), key);
            if (items.size() > most_devices)
                json_.fail(fmt::format("the list is longer than the limit of {}.", most_devices));
        });
        if constexpr (std::same_as<T, device_info>) devices_of_latest_rank_ = items.size();
    }

    void value(options& wishes, std::string_view /*key*/) {
        std::bitset<option_table.size()> seen;
        json_.object([&](std::string_view key) {
            const option_entry* entry = find_option(key);
            if (entry == nullptr || !shapes_plan(*entry) || json_.next() == json_reader::kind::null)
                return json_.skip();
            if (entry->name == "devices") json_.fail("a snapshot calls this option \"wants\". Move it to the rank.");
            mark(seen, static_cast<std::size_t>(entry - option_table.data()));
            const std::string_view text = option_text();
            try {
                set_option(wishes, *entry, text, entry->name);
            } catch (const bad_option& failure) {
                json_.fail(failure.what());
            }
        });
    }

    [[nodiscard]] std::string_view option_text() {
        if (json_.next() == json_reader::kind::number) return json_.number();
        if (json_.next() == json_reader::kind::boolean) return json_.boolean() ? "1" : "0";
        return json_.string(storage_);
    }

    template <class Record>
    void value(Record& record, std::string_view /*key*/) {
        static_cast<void>(json_.next());
        const std::size_t start = json_.position();
        std::bitset<64> seen;
        std::bitset<64> given;
        json_.object([&](std::string_view key) {
            std::size_t index = 0;
            bool known = false;
            for_each_field(record, [&](std::string_view name, auto& field) {
                if (!known && name == key) {
                    known = true;
                    this->mark(seen, index);
                    given[index] = !json_.null();
                    if (given[index]) this->value(field, name);
                }
                ++index;
            });
            if (!known) json_.skip();
        });
        std::size_t index = 0;
        std::string_view missing;
        for_each_field(record, [&](std::string_view name, const auto& /*field*/) {
            if (!given[index++] && missing.empty() && is_required(name)) missing = name;
        });
        if (!missing.empty())
            json_.fail_at(start, fmt::format("the required key \"{}\" is missing or null. Add it.", missing));
        settle(record, start);
    }

    [[nodiscard]] static constexpr bool is_required(std::string_view key) {
        return key == "rank" || key == "hostname" || key == "devices" || key == "ordinal" || key == "total_bytes" ||
               key == "available_bytes";
    }

    // Each `settle` deals with what concerns a record as a whole.

    static void settle(memory_limit& /*limit*/, std::size_t /*start*/) {}
    static void settle(rank_record& record, std::size_t /*start*/) { std::erase(record.numa, -1); }
    void settle(device_info& device, std::size_t start) {
        if (device.numa == -1) device.numa.reset();
        const std::size_t free_bytes = device.free_bytes.value_or(0);
        if (free_bytes > device.total_bytes || device.held_bytes > device.total_bytes)
            json_.fail_at(start, fmt::format("{} ({}) is more than total_bytes ({}), which is impossible.",
                                             free_bytes > device.held_bytes ? "free_bytes" : "held_bytes",
                                             std::max(free_bytes, device.held_bytes), device.total_bytes));
        const auto ordinal = static_cast<std::size_t>(device.ordinal);
        if (ordinals_[ordinal])
            json_.fail_at(start,
                          fmt::format("duplicate ordinal {}. Give each of a rank's devices its own.", device.ordinal));
        ordinals_[ordinal] = true;
    }

    json_reader json_;
    std::string storage_;
    std::bitset<most_devices> ordinals_; ///< of the rank that is being read
    std::size_t devices_of_latest_rank_ = 0;
    bool foreign_ = false;
};

/// The snapshot in a file's bytes, as UTF-8, UTF-16 or UTF-32. Throws `bad_option`, naming the place and the cause.
[[nodiscard]] inline snapshot read_snapshot(std::string_view bytes) {
    if (bytes.size() > largest_snapshot) refuse_large_snapshot();
    if (bytes.starts_with("\x1F\x8B")) throw bad_option{"it is compressed. Unpack it: zcat FILE | affinity plan -"};
    const std::optional<std::string> converted = from_wide_text(bytes);
    const std::string_view text = converted ? *converted : bytes;
    if (trimmed(text).empty()) throw bad_option{"it is empty. Save a snapshot with `affinity show --save FILE`."};
    try {
        return snapshot_reader{text}.read(true);
    } catch (const bad_option&) {
        // Another format or a later version explains any other failure, wherever in the file it is declared.
        snapshot_reader heading{text};
        try {
            static_cast<void>(heading.read(false));
        } catch (const bad_option&) {
            if (heading.is_foreign()) throw;
        }
        throw;
    }
}

} // namespace affinity::command
