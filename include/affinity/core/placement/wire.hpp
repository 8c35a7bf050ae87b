#pragma once

#include <affinity/core/placement/record_fields.hpp>
#include <affinity/core/text/option_table.hpp>

#include <cstring>

// Records as bytes, between the ranks of one job. Never stored, so the layout may change with each release.
namespace AFFINITY_NAMESPACE::detail {

inline constexpr std::uint64_t wire_version =
    0xAFF1000000000000 + AFFINITY_VERSION_MAJOR * 1000000ULL + AFFINITY_VERSION_MINOR * 1000ULL;

class wire_writer {
public:
    template <class T>
    void put(const T& value) {
        if constexpr (std::is_scalar_v<T>) {
            const auto number = static_cast<std::uint64_t>(value);
            bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
        } else {
            for_each_field(value, [this](std::string_view, const auto& field) { this->put(field); });
        }
    }
    void put(const std::string& text) {
        put(text.size());
        bytes_ += text;
    }
    void put(const options& settings) {
        for (const option_entry& entry : option_table)
            if (shapes_plan(entry)) put(entry.get(settings));
    }
    template <class T>
    void put(const std::optional<T>& value) {
        put(value.has_value());
        if (value) put(*value);
    }
    template <class T>
    void put(const std::vector<T>& values) {
        put(values.size());
        for (const T& value : values) put(value);
    }
    [[nodiscard]] const std::string& bytes() const { return bytes_; }

private:
    std::string bytes_;
};

class wire_reader {
public:
    explicit wire_reader(std::string_view bytes) : rest_{bytes} {}

    template <class T>
    void get(T& value) {
        if constexpr (std::is_scalar_v<T>) {
            value = static_cast<T>(number());
        } else {
            for_each_field(value, [this](std::string_view, auto& field) { this->get(field); });
        }
    }
    void get(std::size_t& bytes) { bytes = number_up_to(largest_size); }
    void get(compute_mode& mode) { mode = static_cast<compute_mode>(number_up_to(compute_mode_names.size() - 1)); }
    void get(std::string& text) { text = take(number()); }
    void get(options& settings) {
        for (const option_entry& entry : option_table)
            if (shapes_plan(entry)) set_option(settings, entry, take(number()), entry.name);
    }
    template <class T>
    void get(std::optional<T>& value) {
        if (number() != 0) get(value.emplace());
    }
    template <class T>
    void get(std::vector<T>& values) {
        for (auto count = number(); count > 0; --count) get(values.emplace_back());
    }

    std::uint64_t number() {
        std::uint64_t value = 0;
        std::memcpy(&value, take(sizeof value).data(), sizeof value);
        return value;
    }

    [[noreturn]] static void refuse() {
        throw group_error{"another rank sent a record that cannot be read. Build all ranks with the same release of "
                          "affinity, and check that the group's transport delivers the bytes unchanged."};
    }

private:
    std::uint64_t number_up_to(std::uint64_t most) {
        const std::uint64_t value = number();
        if (value > most) refuse();
        return value;
    }
    std::string_view take(std::size_t count) {
        if (count > rest_.size()) refuse();
        const std::string_view taken = rest_.substr(0, count);
        rest_.remove_prefix(count);
        return taken;
    }

    std::string_view rest_;
};

template <class Record = rank_record>
[[nodiscard]] std::string encode(const Record& record) {
    wire_writer writer;
    writer.put(wire_version);
    writer.put(record);
    return writer.bytes();
}

/// Padding after the record is ignored.
template <class Record = rank_record>
[[nodiscard]] Record decode(std::string_view bytes) {
    wire_reader reader{bytes};
    if (reader.number() != wire_version) wire_reader::refuse();
    Record record;
    reader.get(record);
    return record;
}

} // namespace AFFINITY_NAMESPACE::detail
