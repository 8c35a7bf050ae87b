#pragma once

#include "invocation.hpp"

#include <CLI/App.hpp>

namespace affinity::command {

[[nodiscard]] inline std::string as_roff(std::string_view text) {
    std::string escaped = "\\&";
    for (const char letter : text)
        escaped += letter == '-' || letter == '\\' ? std::string{'\\', letter} : std::string{letter};
    return escaped;
}

/// The parser's help as affinity(1). The first line of its description is "affinity: summary".
[[nodiscard]] inline std::string man_page(const CLI::App& parser) {
    const std::string description = parser.get_description();
    const std::size_t summary = description.find(':') + 2, synopsis = description.find("\n\n");
    std::string page = fmt::format(".TH AFFINITY 1 \"\" \"{}\"\n.SH NAME\naffinity \\- {}\n"
                                   ".SH SYNOPSIS\n.nf\n{}.fi\n.SH OPTIONS\n",
                                   release_name(), description.substr(summary, synopsis - summary),
                                   as_roff(description.substr(synopsis + 2)));
    std::string group = "Options";
    for (const CLI::Option* flag : parser.get_options()) {
        if (flag->get_group().empty()) continue;
        if (flag->get_group() != group) page += ".SS " + as_roff(flag->get_group()) + '\n';
        group = flag->get_group();
        page += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", as_roff(flag->get_name()),
                            as_roff(flag->get_expected_min() > 0 ? flag->get_type_name() : ""),
                            as_roff(flag->get_description()));
    }
    return page + ".SH NOTES\n" + as_roff(parser.get_footer()) + '\n';
}

} // namespace affinity::command
