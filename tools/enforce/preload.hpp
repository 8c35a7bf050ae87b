#pragma once

// What `affinity exec --enforce` must know of the enforcing library: where it lies, and how a program gets it.

#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace affinity::enforce {

struct variable {
    std::string name, value;
};

/// The library `name` that belongs to the executable `command`, in its installation or its build tree.
/// `installed` is the library's folder in an installation, relative to the command's.
[[nodiscard]] inline std::filesystem::path find_library(std::string_view name, const std::filesystem::path& command,
                                                        const std::filesystem::path& installed) {
    const std::filesystem::path expected = (command.parent_path() / installed / name).lexically_normal();
    for (const std::filesystem::path& path : {command.parent_path() / name, expected})
        if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored)) return path;
    throw std::runtime_error{"this needs " + expected.string() +
                             ", which is missing. Install affinity again, or copy " + std::string{name} +
                             " into the command's folder."};
}

/// The variables that preload `library`, given the present values of `LD_PRELOAD` and
/// `LD_LIBRARY_PATH`. The library comes last, because sanitizers and some profilers must come first.
[[nodiscard]] inline std::vector<variable> variables_for(const std::filesystem::path& library, std::string_view preload,
                                                         std::string_view library_path) {
    const auto appended = [](std::string_view list, const std::string& entry) {
        if (list.empty()) return entry;
        const std::string old{list};
        return (':' + old + ':').find(':' + entry + ':') == std::string::npos ? old + ':' + entry : old;
    };
    const std::string path = library.string();
    if (path.find_first_of(":;$") != std::string::npos)
        throw std::runtime_error{"--enforce cannot preload " + path +
                                 ", because the dynamic loader gives ':', ';' and '$' a meaning. Install affinity in "
                                 "a folder whose name has none of them."};
    // A space separates entries in LD_PRELOAD, but not in LD_LIBRARY_PATH.
    const bool by_name = path.find(' ') != std::string::npos;
    std::vector<variable> variables{{"LD_PRELOAD", appended(preload, by_name ? library.filename().string() : path)}};
    if (by_name) variables.push_back({"LD_LIBRARY_PATH", appended(library_path, library.parent_path().string())});
    return variables;
}

} // namespace affinity::enforce
