#pragma once

#include <affinity/core/system/file.hpp>

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

namespace AFFINITY_NAMESPACE::detail {

/// What all simulated processes together use of each device. The processes of one launch share it through a file.
class shared_usage {
public:
    struct counters {
        std::atomic<std::size_t> used_bytes;
        std::atomic<int> contexts;
    };

    /// An empty `name` keeps it within this process.
    shared_usage(std::size_t devices, const std::string& parent, std::string name)
        : bytes_{(devices + 1) * sizeof(counters)}, name_{std::move(name)} {
        if (!name_.empty()) join(parent);
        constexpr unsigned close_on_exec = 1; // MFD_CLOEXEC
        claims_ = descriptor{file_ ? ::openat(directory_.get(), (name_ + ".claims").c_str(),
                                              O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)
                                   : static_cast<int>(::syscall(SYS_memfd_create, "claims", close_on_exec))};
        memory_ = ::mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, file_ ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS,
                         file_.get(), 0);
        if (memory_ == MAP_FAILED) throw std::bad_alloc{};
    }
    ~shared_usage() {
        ::munmap(memory_, bytes_);
        if (file_ && ::getpid() == creator_ && lock(setup_byte, F_WRLCK, wait_for_lock) &&
            lock(users_byte, F_WRLCK, try_lock))
            for (const char* suffix : {".claims", ""}) ::unlinkat(directory_.get(), (name_ + suffix).c_str(), 0);
    }

    [[nodiscard]] counters& operator[](std::size_t device) const { return static_cast<counters*>(memory_)[device]; }
    [[nodiscard]] bool is_shared() const { return !name_.empty(); }
    /// A file for the claims of the same processes.
    [[nodiscard]] std::string claims_path() const { return formatted("/proc/self/fd/{}", claims_.get()); }

private:
    // Locks on two bytes of the file. Every process holds a shared lock on `users_byte`, so one that can lock it
    // exclusively is the first or the last. `setup_byte` serializes joining and leaving.
    static constexpr off_t setup_byte = 0;
    static constexpr off_t users_byte = 1;
    // F_OFD_SETLK and F_OFD_SETLKW, which glibc 2.17 does not name.
    static constexpr int try_lock = 37;
    static constexpr int wait_for_lock = 38;

    [[nodiscard]] bool lock(off_t byte, short type, int command) const {
        struct flock range {};
        range.l_type = type;
        range.l_start = byte;
        range.l_len = 1;
        return ::fcntl(file_.get(), command, &range) == 0;
    }

    void join(const std::string& parent) {
        directory_ = open_private_directory(parent);
        bool locked = false;
        do {
            file_ =
                descriptor{::openat(directory_.get(), name_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)};
            locked = file_ && lock(setup_byte, F_WRLCK, wait_for_lock);
        } while (locked && !is_linked(file_));
        const bool first = locked && lock(users_byte, F_WRLCK, try_lock);
        // Unlike `ftruncate`, this fails on a full disk, where a write to the mapping would end the process.
        const auto extend = [&] {
            return (errno = ::posix_fallocate(file_.get(), 0, static_cast<off_t>(bytes_))) == 0;
        };
        if (!locked || (first && ::ftruncate(file_.get(), 0) != 0) || !extend() ||
            !lock(users_byte, F_RDLCK, try_lock) || !lock(setup_byte, F_UNLCK, try_lock))
            throw backend_error{"the simulated ranks cannot share a file: " + errno_text(errno) +
                                ". Set AFFINITY_MEETING_DIRECTORY to a folder on a local file system that has room."};
    }

    std::size_t bytes_;
    std::string name_;
    descriptor directory_;
    descriptor file_;
    descriptor claims_;
    void* memory_ = nullptr;
    pid_t creator_ = ::getpid();
};

} // namespace AFFINITY_NAMESPACE::detail
