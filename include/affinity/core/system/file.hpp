#pragma once

#include <affinity/api/error.hpp>
#include <affinity/core/text/text.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

namespace AFFINITY_NAMESPACE::detail {

class descriptor {
public:
    explicit descriptor(int number = -1) : number_{number} {}
    descriptor(descriptor&& other) noexcept : number_{std::exchange(other.number_, -1)} {}
    descriptor& operator=(descriptor&& other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~descriptor() {
        if (number_ >= 0) ::close(number_);
    }

    [[nodiscard]] int get() const { return number_; }
    explicit operator bool() const { return number_ >= 0; }

private:
    int number_;
};

[[nodiscard]] inline std::string errno_text(int number) { return std::generic_category().message(number); }

/// A small file of /proc or /sys, cut off after 4 MiB; nothing where it cannot be read.
[[nodiscard]] inline std::optional<std::string> read_small_file(const std::string& path) {
    const descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
    std::string text;
    std::array<char, 4096> piece{};
    while (file && text.size() < 1024 * piece.size()) {
        const ssize_t count = ::read(file.get(), piece.data(), piece.size());
        if (count == 0) return text;
        if (count < 0 && errno != EINTR) return std::nullopt;
        if (count > 0) text.append(piece.data(), static_cast<std::size_t>(count));
    }
    return file ? std::optional{text} : std::nullopt;
}

/// Replaces a regular file whole or not at all. Links, pipes and devices are written in place.
inline void write_file(const std::string& path, std::string_view text) {
    struct stat existing {};
    const bool in_place = ::lstat(path.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode);
    const std::string target = in_place ? path : formatted("{}.{}.partial", path, ::getpid());
    const descriptor file{::open(target.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | (in_place ? O_TRUNC : O_EXCL), 0666)};
    while (file && !text.empty()) {
        const ssize_t count = ::write(file.get(), text.data(), text.size());
        if (count < 0 && errno != EINTR) break;
        if (count > 0) text.remove_prefix(static_cast<std::size_t>(count));
    }
    if (file && text.empty() && (in_place || ::rename(target.c_str(), path.c_str()) == 0)) return;
    const int cause = errno;
    if (file && !in_place) ::unlink(target.c_str());
    throw bad_option{formatted("cannot write {}: {}. Name a file in a folder that exists and that you may write to.",
                               in_quotes(path), errno_text(cause))};
}

[[nodiscard]] inline std::string private_directory(const std::string& parent) {
    return formatted("{}/affinity-{}", parent.empty() ? "/tmp" : parent, ::geteuid());
}

/// Opens `parent`/affinity-UID, making it if need be. Only a real folder that no other user can enter will do.
[[nodiscard]] inline descriptor open_private_directory(const std::string& parent) {
    const std::string path = private_directory(parent);
    const auto refusal = [&](const std::string& cause) {
        return group_error{formatted("the ranks cannot meet in {}: {}. Set AFFINITY_MEETING_DIRECTORY to a folder "
                                     "of yours that all ranks of the node can reach.",
                                     in_quotes(path), cause)};
    };
    if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) throw refusal(errno_text(errno));
    descriptor directory{::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
    struct stat status {};
    if (!directory || ::fstat(directory.get(), &status) != 0)
        throw refusal(errno == ELOOP || errno == ENOTDIR ? "it is a link or a file" : errno_text(errno));
    if (status.st_uid != ::geteuid()) throw refusal("it belongs to another user");
    if ((status.st_mode & 077U) != 0) throw refusal("other users have access to it");
    return directory;
}

/// False once the file has been removed, as by the process that held its lock before us.
[[nodiscard]] inline bool is_linked(const descriptor& file) {
    struct stat status {};
    return ::fstat(file.get(), &status) == 0 && status.st_nlink > 0;
}

} // namespace AFFINITY_NAMESPACE::detail
