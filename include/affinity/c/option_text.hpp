#pragma once

#include <affinity/backends/simulator/machine.hpp>
#include <affinity/c/start.hpp>
#include <affinity/core/group/agreement.hpp>
#include <affinity/core/text/option_table.hpp>

// Options as one text of name=value pairs, which is what C and Fortran can pass.
namespace AFFINITY_NAMESPACE::detail {

/// Removes the first word from `text`, which starts with one. Blanks inside a value's quotes are part of the word.
[[nodiscard]] constexpr std::string_view take_option_word(std::string_view& text) {
    std::size_t end = text.find_first_of("= \t\r\n\v\f");
    const std::string_view value = text.substr(std::min(end, text.size()));
    if (value.starts_with("=\"") || value.starts_with("='")) end = text.find(value[1], end + 2);
    const std::string_view word = text.substr(0, text.find_first_of(" \t\r\n\v\f", end));
    text = trimmed(text.substr(word.size()));
    return word;
}

[[nodiscard]] inline std::string_view without_quotes(std::string_view value) {
    if (!value.starts_with('"') && !value.starts_with('\'')) return value;
    if (value.size() < 2 || value.back() != value.front()) throw bad_option{"the quotes do not match. Close them."};
    return value.substr(1, value.size() - 2);
}

[[nodiscard]] inline std::size_t read_simulated_bytes(std::string_view text) {
    const std::size_t bytes = text.find('%') == std::string_view::npos ? parse_size(text).bytes : 0;
    if (bytes == 0) throw bad_option{"expected a size over 0, as in 16GiB."};
    return bytes;
}

[[nodiscard]] inline std::string nearest_c_option(std::string_view name) {
    std::vector<std::string> names{"simulated_gpus", "simulated_memory"};
    for (const option_entry& entry : option_table) names.emplace_back(entry.name);
    return nearest(name, names);
}

inline void set_c_option(c_options& parsed, std::string_view word) {
    const std::size_t equals = word.find('=');
    if (equals == 0 || equals == std::string_view::npos)
        throw bad_option{formatted("{} in the options is not a name=value pair. Put no blanks around '=', and quote "
                                   "a value that has some, as in cap='1.5 GiB'.",
                                   in_quotes(word))};
    std::string name = lower_case(word.substr(0, equals));
    std::replace(name.begin(), name.end(), '-', '_');
    const option_entry* entry = find_option(name);
    std::string_view value = word.substr(equals + 1);
    try {
        value = without_quotes(value);
        if (name == "simulated_gpus") {
            parsed.simulated_gpus = read_count<1, 64>(value);
        } else if (name == "simulated_memory") {
            parsed.simulated_bytes = read_simulated_bytes(value);
        } else if (entry == nullptr) {
            throw bad_option{formatted("there is no such option. Did you mean {}?", nearest_c_option(name))};
        }
    } catch (const bad_option& refused) {
        throw bad_option{formatted("option {}={}: {}", printable(name), in_quotes(value), refused.what())};
    }
    if (entry != nullptr) set_option(parsed.values, *entry, value, "option " + name);
}

AFFINITY_CORE c_options parse_c_options(std::string_view text) noexcept {
    c_options parsed;
    for (text = trimmed(text); !text.empty();)
        parsed.keep_first_error([&] { set_c_option(parsed, take_option_word(text)); });
    parsed.keep_first_error([&] {
        if (parsed.simulated_bytes && parsed.simulated_gpus == 0)
            throw bad_option{"the option simulated_memory needs simulated_gpus. Give both, or neither."};
    });
    return parsed;
}

AFFINITY_CORE std::optional<simulated> agree_on_c_options(channel& link, const c_options& parsed) {
    std::optional<simulated> simulator;
    agreement{link}.run([&] {
        if (parsed.first_error) std::rethrow_exception(parsed.first_error);
        if (parsed.simulated_gpus > 0)
            simulator = simulated_node(parsed.simulated_gpus, parsed.simulated_bytes.value_or(16 * gib));
    });
    return simulator;
}

} // namespace AFFINITY_NAMESPACE::detail
