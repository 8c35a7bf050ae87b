#include "cli11_flags.hpp"

#include <affinity/api/error.hpp>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

namespace affinity::command {

std::vector<std::string> apply_leading_flags(const std::vector<flag_handler>& handlers,
                                             const std::vector<std::string>& words) {
    CLI::App parser;
    parser.set_help_flag();
    parser.prefix_command();
    for (const flag_handler& handler : handlers) {
        CLI::Option* option = handler.takes_value ? parser.add_option(handler.name)->type_name("value")
                                                  : parser.add_flag(handler.name + "{1}");
        option->take_all();
    }
    try {
        parser.parse(std::vector<std::string>{words.rbegin(), words.rend()});
    } catch (const CLI::ParseError& failure) {
        throw bad_option{std::string{failure.what()} + ". `affinity --help` lists the flags."};
    }
    for (const flag_handler& handler : handlers)
        for (const std::string& value : parser.get_option(handler.name)->results()) handler.apply(value);
    return parser.remaining();
}

} // namespace affinity::command
