#pragma once

// What the runtime's tests have in common.

#include "support/machines.hpp"

#include <affinity/core/system/file.hpp>

#include <cstdio>
#include <cstdlib>

namespace support {

using affinity::simulated;
using lane = affinity::lane<simulated>;

/// With this cap, an idle simulated GPU gives a budget of exactly 1 GiB.
inline context small_context(const simulated& process, affinity::options wishes = {}) {
    wishes.cap = gib;
    return context{affinity::single_process{}, wishes, process};
}

inline void on_new_thread(const std::function<void()>& body) {
    run_ranks(1, [&](int, const affinity::callback_group&) { body(); });
}

/// Returns once every rank of the group has called it.
inline void barrier(const affinity::callback_group& ranks) {
    static_cast<void>(connect(ranks, {}).count_before(false));
}

/// Puts the ranks on hosts: rank r on "n" + `nodes[r]`.
inline affinity::snapshot on_nodes(affinity::snapshot job, const std::vector<int>& nodes) {
    for (std::size_t rank = 0; rank < nodes.size(); ++rank) job.ranks[rank].hostname = fmt::format("n{}", nodes[rank]);
    return job;
}

inline affinity::snapshot exclusive(affinity::snapshot job) {
    for (affinity::rank_record& record : job.ranks)
        for (affinity::device_info& device : record.devices) device.mode = affinity::compute_mode::exclusive;
    return job;
}

/// Sets an environment variable for a scope.
class scoped_variable {
public:
    scoped_variable(const char* name, const std::string& value) : name_{name} {
        if (const char* before = std::getenv(name)) before_ = before;
        ::setenv(name, value.c_str(), 1);
    }
    scoped_variable(const scoped_variable&) = delete;
    scoped_variable& operator=(const scoped_variable&) = delete;
    ~scoped_variable() { before_ ? ::setenv(name_, before_->c_str(), 1) : ::unsetenv(name_); }

private:
    const char* name_;
    std::optional<std::string> before_;
};

/// An empty file in the working directory, for a scope.
struct scratch_file {
    scratch_file() { ::close(::mkstemp(path.data())); }
    scratch_file(const scratch_file&) = delete;
    scratch_file& operator=(const scratch_file&) = delete;
    ~scratch_file() { ::unlink(path.c_str()); }

    [[nodiscard]] std::string text() const { return affinity::detail::read_small_file(path).value_or(""); }

    std::string path = "scratch-XXXXXX";
};

/// What `body` writes to standard error.
inline std::string standard_error_of(const std::function<void()>& body) {
    struct redirection {
        redirection() { ::dup2(affinity::detail::descriptor{::open(file.path.c_str(), O_WRONLY)}.get(), 2); }
        ~redirection() { ::dup2(before.get(), 2); }
        scratch_file file;
        affinity::detail::descriptor before{::dup(2)};
    } const redirected;
    body();
    return redirected.file.text();
}

inline std::size_t occurrences(std::string_view text, std::string_view words) {
    std::size_t count = 0;
    for (auto at = text.find(words); at != std::string_view::npos; at = text.find(words, at + 1)) ++count;
    return count;
}

/// A library handle, as a user would describe one. It counts how many are alive.
struct counted_handle {
    struct type {
        simulated::stream_type stream;
    };
    static constexpr std::string_view name = "counted";
    static constexpr std::size_t charge = 8 * mib;
    static inline std::atomic<int> alive{0};

    static type create(simulated::stream_type stream) {
        ++alive;
        return {stream};
    }
    static void destroy(type /*handle*/) { --alive; }
    static simulated::stream_type stream_of(type handle) { return handle.stream; }
};

} // namespace support
