#pragma once

#include "snapshot_reader.hpp"

#include <affinity/system/file.hpp>

namespace affinity::command {

/// All that is left in an open file or pipe. Refuses more than a snapshot may be, before reading it where it can.
[[nodiscard]] inline std::string read_to_end(int file) {
    struct stat status {};
    std::string bytes;
    if (::fstat(file, &status) == 0 && S_ISREG(status.st_mode)) {
        if (static_cast<std::size_t>(status.st_size) > largest_snapshot) refuse_large_snapshot();
        bytes.reserve(static_cast<std::size_t>(status.st_size));
    }
    std::array<char, 64 * kib> piece{};
    for (ssize_t count = 0; (count = ::read(file, piece.data(), piece.size())) != 0;) {
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) throw bad_option{"cannot read it: " + errno_text(errno) + ". Name a snapshot file."};
        if (bytes.size() + static_cast<std::size_t>(count) > largest_snapshot) refuse_large_snapshot();
        bytes.append(piece.data(), static_cast<std::size_t>(count));
    }
    return bytes;
}

/// The snapshot at `path`, or on standard input for "-". Errors name the file.
[[nodiscard]] inline snapshot load_snapshot(const std::string& path) {
    try {
        if (path == "-") return read_snapshot(read_to_end(STDIN_FILENO));
        const descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
        if (!file) throw bad_option{"cannot open it: " + errno_text(errno) + ". Name a snapshot file."};
        return read_snapshot(read_to_end(file.get()));
    } catch (const bad_option& failure) {
        throw bad_option{(path == "-" ? "standard input" : printable(path, 300)) + ": " + failure.what()};
    }
}

} // namespace affinity::command
