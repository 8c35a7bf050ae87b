#pragma once

#include <affinity/core/system/file.hpp>

#include <linux/memfd.h>
#include <linux/random.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <new>

namespace AFFINITY_NAMESPACE::detail {

/// How another process finds a shared region. Plain bytes; `process` is 0 where there is none.
struct region_handle {
    std::int64_t process = 0;
    std::int64_t file = 0;
    std::uint64_t token = 0;
};

/// Whole pages of host memory. Shared ones have no name in any file system, so nothing can be left behind, even by a
/// rank that is killed, and the size of /dev/shm does not matter.
class host_region {
public:
    host_region() = default;
    host_region(host_region&& other) noexcept { *this = std::move(other); }
    host_region& operator=(host_region&& other) noexcept {
        std::swap(bytes_, other.bytes_);
        std::swap(file_, other.file_);
        std::swap(token_, other.token_);
        return *this;
    }
    ~host_region() {
        if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
    }

    [[nodiscard]] static host_region make_private(std::size_t size) {
        host_region made{size, MAP_PRIVATE | MAP_ANONYMOUS, -1};
        if (!made) throw std::bad_alloc{};
        return made;
    }

    /// Empty where the system refuses.
    [[nodiscard]] static host_region make_shared(std::size_t size) {
        std::uint64_t token = 0;
        // glibc 2.17 has no functions for these two calls.
        if (::syscall(SYS_getrandom, &token, sizeof token, GRND_NONBLOCK) != sizeof token) return {};
        descriptor file{static_cast<int>(::syscall(SYS_memfd_create, name_of(token).c_str(), MFD_CLOEXEC))};
        // Taking the pages now turns a shortage into a refusal, instead of a SIGBUS later.
        if (!file || ::posix_fallocate(file.get(), 0, static_cast<off_t>(size)) != 0) return {};
        host_region made{size, MAP_SHARED, file.get()};
        made.file_ = std::move(file);
        made.token_ = token;
        return made;
    }

    /// Empty where it cannot be reached, as from another container.
    [[nodiscard]] static host_region attach(const region_handle& handle, std::size_t size) {
        const std::string path = formatted("/proc/{}/fd/{}", handle.process, handle.file);
        // In another PID namespace those numbers mean some other file, which must not even be opened.
        std::array<char, 128> target{};
        if (::readlink(path.c_str(), target.data(), target.size() - 1) < 0 ||
            std::string_view{target.data()}.find("memfd:" + name_of(handle.token)) == std::string_view::npos)
            return {};
        const descriptor file{::open(path.c_str(), O_RDWR | O_CLOEXEC)};
        return file ? host_region{size, MAP_SHARED, file.get()} : host_region{};
    }

    /// Valid until `close_handle`.
    [[nodiscard]] region_handle handle() const {
        return *this && file_ ? region_handle{::getpid(), file_.get(), token_} : region_handle{};
    }
    void close_handle() { file_ = descriptor{}; }

    [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }
    explicit operator bool() const { return !bytes_.empty(); }

private:
    host_region(std::size_t size, int flags, int file) {
        void* const start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, file, 0);
        if (start != MAP_FAILED) bytes_ = {static_cast<std::byte*>(start), size};
    }

    [[nodiscard]] static std::string name_of(std::uint64_t token) { return formatted("affinity-{:016x}", token); }

    std::span<std::byte> bytes_;
    descriptor file_;
    std::uint64_t token_ = 0;
};

} // namespace AFFINITY_NAMESPACE::detail
