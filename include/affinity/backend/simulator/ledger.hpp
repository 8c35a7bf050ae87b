#pragma once

#include <affinity/system/file.hpp>
#include <affinity/system/thread.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// What all simulated processes together have taken of each device. In a file where they are real processes.
class ledger {
public:
    struct account {
        std::atomic<std::size_t> used_bytes;
        std::atomic<int> contexts;
    };

    /// An empty `name` keeps it within this process.
    ledger(std::size_t devices, const std::string& parent, std::string name)
        : bytes_{(devices + 1) * sizeof(account)}, name_{std::move(name)} {
        if (!name_.empty()) join(parent);
        memory_ = ::mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, file_ ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS,
                         file_.get(), 0);
        if (memory_ == MAP_FAILED) throw std::bad_alloc{};
    }
    ledger(const ledger&) = delete;
    ledger& operator=(const ledger&) = delete;
    ~ledger() {
        ::munmap(memory_, bytes_);
        if (file_ && ::getpid() == creator_ && lock(door, F_WRLCK, F_OFD_SETLKW) && lock(room, F_WRLCK, F_OFD_SETLK))
            ::unlinkat(directory_.get(), name_.c_str(), 0);
    }

    [[nodiscard]] account& operator[](std::size_t device) const { return static_cast<account*>(memory_)[device]; }

private:
    // Every user holds a shared lock on the room, so whoever can lock it alone is first or last. The door orders that.
    static constexpr off_t door = 0;
    static constexpr off_t room = 1;

    [[nodiscard]] bool lock(off_t byte, short type, int command) const {
        struct flock range {};
        range.l_type = type;
        range.l_start = byte;
        range.l_len = 1;
        return ::fcntl(file_.get(), command, &range) == 0;
    }

    void join(const std::string& parent) {
        directory_ = open_private_directory(parent);
        bool entered = false;
        do {
            file_ =
                descriptor{::openat(directory_.get(), name_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)};
            entered = file_ && lock(door, F_WRLCK, F_OFD_SETLKW);
        } while (entered && !is_linked(file_));
        const bool first = entered && lock(room, F_WRLCK, F_OFD_SETLK);
        struct stat status {};
        const auto length = static_cast<off_t>(bytes_);
        if (!entered || (first && ::ftruncate(file_.get(), 0) != 0) || ::fstat(file_.get(), &status) != 0 ||
            (status.st_size < length && ::ftruncate(file_.get(), length) != 0) || !lock(room, F_RDLCK, F_OFD_SETLK) ||
            !lock(door, F_UNLCK, F_OFD_SETLK))
            throw backend_error{"the simulated ranks cannot share a file: " + errno_text(errno) +
                                ". Set AFFINITY_MEETING_DIRECTORY to a folder on a local file system."};
    }

    std::size_t bytes_;
    std::string name_;
    descriptor directory_;
    descriptor file_;
    void* memory_ = nullptr;
    pid_t creator_ = ::getpid();
};

} // namespace AFFINITY_NAMESPACE::detail
