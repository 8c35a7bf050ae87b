#pragma once

#include <affinity/core/placement/claim_shares.hpp>

#include <array>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

// The file in which a user's processes on one node keep their claims. The library of `--enforce` includes this, so it
// needs only the C library.
namespace AFFINITY_NAMESPACE::detail {

[[nodiscard]] inline std::size_t monotonic_microseconds() {
    timespec now{};
    ::clock_gettime(CLOCK_MONOTONIC, &now);
    return static_cast<std::size_t>(now.tv_sec) * 1'000'000 + static_cast<std::size_t>(now.tv_nsec) / 1000;
}

enum class claim_kind : std::uint64_t {
    context, ///< a `device_context`'s, or that of a rank which is starting
    launch,  ///< `exec`'s, for its program
    spare,   ///< a GPU that `exec` left visible. It counts for nothing, and gives its terms to those who use it.
    counted, ///< a process that uses the GPU, with the library of `--enforce` preloaded
};

/// One claim as the file stores it. Other releases share the file, so a change needs a new `version`.
struct claim_slot {
    static constexpr std::uint64_t this_version = 0x016D69616C636661; // "afclaim", 1

    std::uint64_t version = this_version;
    std::uint64_t checksum = 0;
    claim_terms terms{};
    entitlement entitled{};
    claim_kind kind = claim_kind::context;
    std::uint64_t node = 0; ///< tells the nodes of a simulated machine apart
    std::uint64_t rank = 0, pid = 0, pid_namespace = 0;
    std::uint64_t since = 0, short_at = 0; ///< in `monotonic_microseconds`: its start, and the driver's last refusal
    std::uint64_t total_bytes = 0, peak_bytes = 0, refusals = 0;
    std::uint64_t is_counted =
        0; ///< a launch whose processes report what they hold. It sums up their peaks and refusals.
    std::uint64_t reports_peak = 0;
    /// For its own process only: gives the bytes that `owner` has cached, after releasing them if asked.
    std::size_t (*cache)(void* owner, bool release) = nullptr;
    void* owner = nullptr;
    std::array<char, 64> job{}, gpu_name{}, host{};
    std::array<char, 72> identity{}; ///< of the GPU
    std::array<char, 160> cpus{};    ///< that `--bind` gave it
    std::array<char, 280> log{};     ///< the file that is still owed a line about it

    /// Of all that follows it.
    [[nodiscard]] std::uint64_t expected_checksum() const {
        std::uint64_t sum = version;
        for (std::size_t at = 2 * sizeof sum; at < sizeof *this; at += sizeof sum) {
            std::uint64_t word = 0;
            std::memcpy(&word, reinterpret_cast<const char*>(this) + at, sizeof word);
            sum = std::rotl(sum ^ word, 29) * 0x9E3779B97F4A7C15;
        }
        return sum;
    }
    /// Whether `exec` made it for its program, which may or may not use the GPU.
    [[nodiscard]] bool is_from_exec() const { return kind == claim_kind::launch || kind == claim_kind::spare; }
    [[nodiscard]] bool is_valid() const { return version == this_version && checksum == expected_checksum(); }
};
static_assert(sizeof(claim_slot) == 1024);

/// The file, open for a few calls. A claim lives as long as a lock on its slot's byte, which belongs to the
/// `claim_file` that added it. The file is read and written and never mapped for use, so nothing can raise SIGBUS.
class claim_file {
public:
    static constexpr std::size_t most_slots = 8192;
    // Locks that are no claims lie past the slots' bytes.
    static constexpr std::size_t start_up_lock = most_slots;
    static constexpr std::size_t first_cache_lock = 2 * most_slots;
    static constexpr std::size_t first_account_lock = 3 * most_slots;

    explicit claim_file(const char* path, bool create = false) {
        const int follow = std::strncmp(path, "/proc/", 6) == 0 ? 0 : O_NOFOLLOW;
        file_ = ::open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | follow | (create ? O_CREAT : 0), 0600);
        struct stat status {};
        if (file_ < 0 || ::fstat(file_, &status) != 0) {
            fault_ = errno;
        } else if (!S_ISREG(status.st_mode) || status.st_uid != ::geteuid() || status.st_nlink > 1) {
            fault_ = EPERM;
        }
        if (fault_ != 0) close();
        inode = status.st_ino;
    }
    claim_file(const claim_file&) = delete;
    claim_file& operator=(const claim_file&) = delete;
    ~claim_file() { close(); }

    /// The `errno` of the last failure to open it or to add a claim; 0 if there was none.
    [[nodiscard]] int fault() const { return fault_; }
    [[nodiscard]] int descriptor() const { return file_; }

    /// Gives up after `seconds`, since the holder may be stopped. Unlock it too: a forked child may keep the file open.
    bool lock(std::size_t byte, double seconds, short type = F_WRLCK) const {
        if (file_ < 0) return false;
        const std::size_t deadline = monotonic_microseconds() + static_cast<std::size_t>(seconds * 1e6);
        for (timespec nap{0, 20000}; !control(set_lock, type, byte);
             nap.tv_nsec = std::min<long>(2 * nap.tv_nsec, 2'000'000)) {
            if ((errno != EAGAIN && errno != EACCES) || monotonic_microseconds() >= deadline) return false;
            ::nanosleep(&nap, nullptr);
        }
        return true;
    }
    void unlock(std::size_t byte) const { control(set_lock, F_UNLCK, byte); }
    /// By another `claim_file`, in any process.
    [[nodiscard]] bool is_held(std::size_t index) const { return !control(test_lock, F_WRLCK, index); }

    /// Calls `visit(index, slot)` for each slot of the file, be it valid and held or not.
    template <class Visit>
    void for_each_slot(Visit visit) const {
        if (file_ < 0) return;
        constexpr std::size_t batch = 64;
        auto* slots = static_cast<claim_slot*>(std::malloc(batch * sizeof(claim_slot)));
        const struct release {
            void* memory;
            ~release() { std::free(memory); }
        } at_end{slots};
        std::size_t count = batch;
        for (std::size_t first = 0; slots != nullptr && count == batch && first < most_slots; first += batch) {
            const ssize_t bytes = ::pread(file_, slots, batch * sizeof(claim_slot), offset_of(first));
            count = bytes > 0 ? static_cast<std::size_t>(bytes) / sizeof(claim_slot) : 0;
            for (std::size_t index = 0; index < count; ++index) visit(first + index, slots[index]);
        }
    }
    /// Whether `slot`, as `for_each_slot` gave it, is a live claim. One that was being written is read again.
    [[nodiscard]] bool is_live(std::size_t index, claim_slot& slot) const {
        return slot.version == claim_slot::this_version && is_held(index) && (slot.is_valid() || read(index, slot));
    }
    bool read(std::size_t index, claim_slot& slot) const {
        for (int attempt = 0; attempt < 8; ++attempt)
            if (::pread(file_, &slot, sizeof slot, offset_of(index)) == sizeof slot && slot.is_valid()) return true;
        return false;
    }
    bool write(std::size_t index, claim_slot slot) const {
        slot.checksum = slot.expected_checksum();
        rlimit most{}; // a write past it would end the process
        if (::getrlimit(RLIMIT_FSIZE, &most) == 0 && most.rlim_cur < static_cast<rlim_t>(offset_of(index + 1)))
            return errno = EFBIG, false;
        errno = ENOSPC; // a short write sets none
        return ::pwrite(file_, &slot, sizeof slot, offset_of(index)) == sizeof slot;
    }
    void erase(std::size_t index) const { write(index, {.version = 0}); }

    /// Adds a claim in the first free slot from `index` on, and leaves its place there.
    bool add(const claim_slot& slot, std::size_t& index) {
        std::array<bool, most_slots> in_use{};
        for_each_slot([&](std::size_t at, const claim_slot& next) { in_use[at] = next.version == slot.version; });
        for (errno = EAGAIN; index < most_slots && (errno == EAGAIN || errno == EACCES); ++index) {
            if (in_use[index] || !control(set_lock, F_WRLCK, index)) continue;
            if (write(index, slot)) return true;
            fault_ = errno;
            unlock(index);
            return false;
        }
        if (fault_ == 0) fault_ = index == most_slots ? ENOSPC : errno;
        return false;
    }
    /// Frees the slot of a claim that has ended, after `settle(slot)` has said that it may.
    template <class Settle>
    void sweep(std::size_t index, Settle settle) const {
        if (!control(set_lock, F_WRLCK, index)) return;
        if (claim_slot slot; !read(index, slot) || settle(slot)) erase(index);
        unlock(index);
    }

    /// Keeps this object's locks until the result is unmapped, with no descriptor that the program could close, or a
    /// forked child inherit. Null on failure.
    [[nodiscard]] void* keep_locks() const {
        void* mapping = ::mmap(nullptr, 1, PROT_NONE, MAP_SHARED, file_, 0);
        if (mapping == MAP_FAILED) return nullptr;
        ::madvise(mapping, 1, MADV_DONTFORK);
        return mapping;
    }

    std::uint64_t inode = 0;

protected:
    void close() {
        if (file_ >= 0) ::close(file_);
        file_ = -1;
    }

private:
    // F_OFD_GETLK and F_OFD_SETLK, which glibc 2.17 does not name.
    static constexpr int test_lock = 36, set_lock = 37;

    [[nodiscard]] static off_t offset_of(std::size_t index) { return static_cast<off_t>(index * sizeof(claim_slot)); }
    /// For `test_lock`, gives whether the lock could be had.
    bool control(int command, short type, std::size_t byte) const {
        struct flock range {};
        range.l_type = type;
        range.l_start = static_cast<off_t>(byte);
        range.l_len = 1;
        const bool done = ::fcntl(file_, command, &range) == 0;
        return command == test_lock ? !done || range.l_type == F_UNLCK : done;
    }

    int file_ = -1;
    int fault_ = 0;
};

} // namespace AFFINITY_NAMESPACE::detail
