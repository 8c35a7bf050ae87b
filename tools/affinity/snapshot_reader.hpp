#pragma once

#include "json_parser.hpp"

#include <affinity/core/placement/snapshot_json.hpp>
#include <affinity/core/text/cpu_list.hpp>

#include <bitset>
#include <unordered_map>

namespace affinity::command {

inline constexpr std::size_t largest_snapshot = 1 * detail::gib;

[[noreturn]] inline void refuse_large_snapshot() {
    throw bad_option{"it is larger than the limit of 1 GiB for a snapshot. Keep only some of its nodes."};
}

/// Fills records from JSON by the keys of `for_each_field`, and refuses what no job could have written.
/// A callback runs after the function that set it has returned, so it captures no local variable by reference.
class snapshot_reader {
public:
    explicit snapshot_reader(json_parser& json) : json_{json} {}

    /// With `with_ranks` off it checks only that this is a snapshot, of a version that can be read.
    [[nodiscard]] snapshot read(bool with_ranks) {
        static constexpr std::array<std::string_view, 3> keys{"format", "version", "ranks"};
        key_set seen;
        const auto on_member = [&] {
            const std::string_view key = json_.key();
            const auto index = static_cast<std::size_t>(std::find(keys.begin(), keys.end(), key) - keys.begin());
            if (index == keys.size() || (key == "ranks" && !with_ranks)) return;
            mark(seen, index);
            if (key == "format") read_format();
            if (key == "version") read_version();
            if (key == "ranks") read_ranks();
        };
        json_.parse([&] { json_.enter(kind::object, on_member); });
        for (std::size_t index = 0; index < (with_ranks ? 3 : 2); ++index)
            if (!seen[index])
                json_.fail_at(0, fmt::format("the key \"{}\" is missing. A snapshot, as `affinity show --save` writes "
                                             "it, has format, version and ranks.",
                                             keys.at(index)));
        return {std::move(ranks_)};
    }

    /// Whether `read` stopped at another format, or at a later version.
    [[nodiscard]] bool is_foreign() const { return foreign_; }

private:
    using kind = json_parser::kind;
    using key_set = std::bitset<64>;

    /// The keys that an open object has had so far, by their positions in its list of fields.
    struct object_keys {
        key_set seen, not_null;
        std::ptrdiff_t next = 0; ///< after the latest
    };

    void mark(key_set& seen, std::size_t index) {
        if (seen[index]) json_.fail("this key appears twice. Keep one.");
        seen[index] = true;
    }

    void read_format() {
        const std::string_view format = json_.text(kind::string);
        foreign_ = format != "affinity-snapshot";
        if (foreign_)
            json_.fail(detail::in_quotes(format) +
                       " is not \"affinity-snapshot\". Save one with `affinity show --save FILE`.");
    }

    void read_version() {
        const std::int64_t version = whole_number(1, INT32_MAX);
        foreign_ = version > detail::format_version;
        if (foreign_)
            json_.fail(fmt::format("snapshot version {} is later than version {}, which this release reads. Use a "
                                   "newer affinity.",
                                   version, detail::format_version));
    }

    void read_ranks() {
        const auto on_rank = [this] {
            rank_positions_.push_back(json_.position());
            // Growing the list moves every record, so estimate its length from the first 64, and add an eighth.
            if (ranks_.size() == 64) ranks_.reserve(json_.size() / std::max<std::size_t>(json_.position() / 72, 256));
            value(ranks_.emplace_back(), "");
        };
        json_.enter(kind::array, on_rank, [this] { validate_ranks(); });
    }

    void validate_ranks() {
        if (ranks_.empty()) json_.fail("the list is empty. A snapshot needs at least one rank.");
        const auto fail_at_rank = [&](std::size_t index, const std::string& problem) {
            json_.fail_at(rank_positions_[index], problem, fmt::format("[{}]", index));
        };
        std::vector<std::pair<int, std::size_t>> numbered;
        for (const rank_record& record : ranks_) numbered.emplace_back(record.rank, numbered.size());
        std::sort(numbered.begin(), numbered.end());
        for (std::size_t next = 1; next < numbered.size(); ++next)
            if (numbered[next].first == numbered[next - 1].first)
                fail_at_rank(numbered[next].second,
                             fmt::format("duplicate rank {}, which is also ranks[{}]. Give each rank its own number.",
                                         numbered[next].first, numbered[next - 1].second));
        std::unordered_map<std::string, int> on_node;
        for (std::size_t index = 0; index < ranks_.size() && ranks_.size() > detail::most_local_ranks; ++index)
            if (++on_node[detail::node_key(ranks_[index])] > detail::most_local_ranks)
                fail_at_rank(index, fmt::format("this node has more ranks than the limit of {}. Give each node its own "
                                                "hostname and boot_id.",
                                                detail::most_local_ranks));
    }

    /// Spreadsheets and scripts write large whole numbers as 8.0e10.
    std::int64_t whole_number(std::int64_t least, std::int64_t most) {
        const std::string_view text = json_.text(kind::number);
        std::int64_t number = 0;
        const auto exact = std::from_chars(text.data(), text.data() + text.size(), number);
        if (exact.ec == std::errc{} && exact.ptr == text.data() + text.size() && number >= least && number <= most)
            return number;
        const std::optional<double> real = detail::parse_number<double>(text);
        if (!real || *real != std::floor(*real) || *real < static_cast<double>(least) ||
            *real > static_cast<double>(most))
            json_.fail(fmt::format("{} is impossible here: expected a whole number from {} to {}.",
                                   detail::printable(text, 40), least, most));
        return static_cast<std::int64_t>(*real);
    }

    // Each `value` reads the current value, which is not null. `key` picks the range of a number.

    void value(int& number, std::string_view key) {
        const int most = key == "wants"                                           ? detail::most_devices
                         : key == "ordinal" || key == "bound" || key == "granted" ? detail::most_devices - 1
                                                                                  : INT32_MAX;
        number = static_cast<int>(whole_number(key == "numa" || key.starts_with("socket") ? -1 : 0, most));
    }
    void value(std::size_t& bytes, std::string_view /*key*/) {
        bytes = static_cast<std::size_t>(whole_number(0, detail::largest_size));
    }
    void value(bool& flag, std::string_view /*key*/) { flag = json_.text(kind::boolean) == "true"; }
    void value(std::string& text, std::string_view key) {
        text = json_.text(kind::string);
        if (key == "cpus" && !text.empty() && detail::parse_cpu_ranges(text).empty())
            json_.fail(detail::in_quotes(text) + " is not a list of CPUs. Write ascending ranges, as in 0-7,64-71.");
    }
    void value(compute_mode& mode, std::string_view /*key*/) {
        const auto& names = detail::compute_mode_names;
        const std::string name = detail::lower_case(detail::trimmed(json_.text(kind::string)));
        const auto* found = std::find(names.begin(), names.end(), name);
        if (found == names.end())
            json_.fail(detail::in_quotes(name) + " is not a compute mode. Use default, exclusive or prohibited.");
        mode = static_cast<compute_mode>(found - names.begin());
    }
    template <class T>
    void value(std::optional<T>& known, std::string_view key) {
        value(known.emplace(), key);
    }

    template <class T>
    void value(std::vector<T>& items, std::string_view key) {
        if constexpr (std::same_as<T, int>) {
            if (json_.type() == kind::number) return value(items.emplace_back(), key); // a list of one
        }
        if constexpr (std::same_as<T, device_info>) {
            ordinals_.reset();
            if (ranks_.size() > 1) items.reserve(ranks_[ranks_.size() - 2].devices.size());
        }
        json_.enter(kind::array, [this, &items, key] {
            if (std::same_as<T, int> && json_.type() == kind::null) return;
            if (items.size() == detail::most_devices)
                json_.fail(fmt::format("the list is longer than the limit of {}.", detail::most_devices));
            this->value(items.emplace_back(), key);
        });
    }

    void value(options& wishes, std::string_view /*key*/) {
        options_seen_.reset();
        json_.enter(kind::object, [this, &wishes] {
            const detail::option_entry* entry = detail::find_option(json_.key());
            if (entry == nullptr || !detail::shapes_plan(*entry) || json_.type() == kind::null) return;
            if (entry->name == "devices") json_.fail("a snapshot calls this option \"wants\". Move it to the rank.");
            mark(options_seen_, static_cast<std::size_t>(entry - detail::option_table.data()));
            const std::string_view text = option_text();
            try {
                detail::set_option(wishes, *entry, text, entry->name);
            } catch (const bad_option& failure) {
                json_.fail(failure.what());
            }
        });
    }

    [[nodiscard]] std::string_view option_text() const {
        if (json_.type() == kind::boolean) return json_.text(kind::boolean) == "true" ? "1" : "0";
        return json_.text(json_.type() == kind::number ? kind::number : kind::string);
    }

    /// The keys of a kind of record, in the order of `for_each_field`.
    struct record_keys {
        std::vector<std::string_view> names;
        key_set required;
    };

    template <class Record>
    [[nodiscard]] static const record_keys& keys_of(const Record& record) {
        static const record_keys keys = [&] {
            record_keys listed;
            detail::for_each_field(record, [&](std::string_view name, const auto& /*field*/) {
                listed.required[listed.names.size()] = is_required(name);
                listed.names.push_back(name);
            });
            return listed;
        }();
        return keys;
    }

    template <class Record>
    void value(Record& record, std::string_view /*key*/) {
        open_records_.emplace_back();
        json_.enter(
            kind::object, [this, &record] { this->read_member(record); }, [this, &record] { this->finish(record); });
    }

    template <class Record>
    void read_member(Record& record) {
        const std::vector<std::string_view>& names = keys_of(record).names;
        object_keys& keys = open_records_.back();
        // Keys usually come in the order in which they are written.
        auto found = std::find(names.begin() + keys.next, names.end(), json_.key());
        if (found == names.end()) found = std::find(names.begin(), names.end(), json_.key());
        if (found == names.end()) return;
        keys.next = found + 1 - names.begin();
        const auto wanted = static_cast<std::size_t>(found - names.begin());
        mark(keys.seen, wanted);
        if (json_.type() == kind::null) return;
        keys.not_null[wanted] = true;
        std::size_t index = 0;
        detail::for_each_field(record, [&](const char* /*name*/, auto& field) {
            if (index++ == wanted) this->value(field, names[wanted]);
        });
    }

    template <class Record>
    void finish(Record& record) {
        const record_keys& keys = keys_of(record);
        const key_set missing = keys.required & ~open_records_.back().not_null;
        for (std::size_t index = 0; missing.any(); ++index)
            if (missing[index])
                json_.fail(fmt::format("the required key \"{}\" is missing or null. Add it.", keys.names[index]));
        open_records_.pop_back();
        if constexpr (std::same_as<Record, rank_record>) {
            std::erase(record.numa, -1);
            std::erase(record.sockets, -1);
        }
        if constexpr (std::same_as<Record, device_info>) validate_device(record);
    }

    [[nodiscard]] static constexpr bool is_required(std::string_view key) {
        return key == "rank" || key == "hostname" || key == "devices" || key == "ordinal" || key == "total_bytes" ||
               key == "available_bytes";
    }

    void validate_device(device_info& device) {
        if (device.numa == -1) device.numa.reset();
        if (device.socket == -1) device.socket.reset();
        const std::size_t free_bytes = device.free_bytes.value_or(0);
        if (free_bytes > device.total_bytes || device.held_bytes > device.total_bytes)
            json_.fail(fmt::format("{} ({}) is more than total_bytes ({}), which is impossible.",
                                   free_bytes > device.held_bytes ? "free_bytes" : "held_bytes",
                                   std::max(free_bytes, device.held_bytes), device.total_bytes));
        const auto ordinal = static_cast<std::size_t>(device.ordinal);
        if (ordinals_[ordinal])
            json_.fail(fmt::format("duplicate ordinal {}. Give each of a rank's devices its own.", device.ordinal));
        ordinals_[ordinal] = true;
    }

    json_parser& json_;
    std::vector<rank_record> ranks_;
    std::vector<std::size_t> rank_positions_;
    std::vector<object_keys> open_records_;
    key_set options_seen_;
    std::bitset<detail::most_devices> ordinals_; ///< of the rank that is being read
    bool foreign_ = false;
};

/// The snapshot in a file's bytes, as UTF-8, UTF-16 or UTF-32. Throws `bad_option`, naming the place and the cause.
[[nodiscard]] inline snapshot read_snapshot(std::string_view bytes) {
    if (bytes.size() > largest_snapshot) refuse_large_snapshot();
    if (bytes.starts_with("\x1F\x8B")) throw bad_option{"it is compressed. Unpack it: zcat FILE | affinity plan -"};
    json_parser json{bytes};
    if (json.empty()) throw bad_option{"it is empty. Save a snapshot with `affinity show --save FILE`."};
    try {
        return snapshot_reader{json}.read(true);
    } catch (const bad_option&) {
        // Another format or a later version explains any other failure, wherever in the file it is declared.
        snapshot_reader heading{json};
        try {
            static_cast<void>(heading.read(false));
        } catch (const bad_option&) {
            if (heading.is_foreign()) throw;
        }
        throw;
    }
}

} // namespace affinity::command
