#pragma once

#include <affinity/core/system/file.hpp>
#include <affinity/core/text/sizes.hpp>

namespace affinity::command {

/// What errors call the file.
[[nodiscard]] inline std::string input_name(const std::string& path) {
    return path == "-" ? "standard input" : detail::printable(path, 300);
}

/// The bytes of a file or pipe, or of standard input for "-". Nothing if there are more than `limit`, which a regular
/// file shows before it is read. `wanted` says what the user should name instead of a file that cannot be read.
[[nodiscard]] inline std::optional<std::string> read_input(const std::string& path, std::size_t limit,
                                                           std::string_view wanted) {
    const auto fail = [&](std::string_view action) {
        throw bad_option{fmt::format("cannot {} it: {}. Name {}.", action, detail::errno_text(errno), wanted)};
    };
    const detail::descriptor file{path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
    if (!file) fail("open");
    std::string bytes;
    if (struct stat status{}; ::fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode)) {
        if (static_cast<std::size_t>(status.st_size) > limit) return std::nullopt;
        bytes.reserve(static_cast<std::size_t>(status.st_size));
    }
    std::array<char, 64 * detail::kib> piece{};
    for (ssize_t count = 0; (count = ::read(file.get(), piece.data(), piece.size())) != 0;) {
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) fail("read");
        if (bytes.size() + static_cast<std::size_t>(count) > limit) return std::nullopt;
        bytes.append(piece.data(), static_cast<std::size_t>(count));
    }
    return bytes;
}

} // namespace affinity::command
