#pragma once

#include <affinity/core/system/environment.hpp>
#include <affinity/core/system/file.hpp>

#include <ctime>

// Other processes, as /proc shows them. `root` is prefixed to /proc, for tests.
namespace AFFINITY_NAMESPACE::detail {

/// The start time tells apart two processes that had the same number.
struct process_id {
    std::int64_t number = 0;
    std::uint64_t start_time = 0; ///< in clock ticks since boot

    friend bool operator==(const process_id&, const process_id&) = default;
};

struct process_status {
    process_id id{};
    int parent = 0;
    int group = 0;
    int session = 0;
    bool has_terminal = false;
    bool has_exited = false; ///< and its parent has not yet waited for it
};

/// From the text of /proc/PID/stat.
[[nodiscard]] inline std::optional<process_status> parse_process_status(std::string_view text) {
    // The fields after the program's name, which may itself hold spaces and brackets.
    const std::vector<std::string_view> fields = split(text.substr(text.rfind(')') + 1), ' ');
    if (fields.size() <= 20) return std::nullopt;
    const auto field = [&](std::size_t index) { return parse_number<int>(fields[index]).value_or(0); };
    const auto number = parse_number<int>(text.substr(0, text.find(' ')));
    const auto start_time = parse_number<std::uint64_t>(fields[20]);
    if (!number || !start_time) return std::nullopt;
    const int threads = field(18); // a process whose main thread alone has ended is in state Z too
    return process_status{.id = {*number, *start_time},
                          .parent = field(2),
                          .group = field(3),
                          .session = field(4),
                          .has_terminal = field(5) != 0,
                          .has_exited = fields[1] == "Z" && threads <= 1};
}

[[nodiscard]] inline std::optional<process_status> status_of(std::int64_t process, const std::string& root = "") {
    return parse_process_status(read_small_file(formatted("{}/proc/{}/stat", root, process)).value_or(""));
}

[[nodiscard]] inline process_status own_status(const std::string& root = "") {
    return parse_process_status(read_small_file(root + "/proc/self/stat").value_or("")).value_or(process_status{});
}

/// False for a process in another PID namespace.
[[nodiscard]] inline bool is_visible(const process_id& process) {
    const auto status = status_of(process.number);
    return status && status->id == process;
}

/// For a process that was visible. A failure to look, as at the limit of open files, does not count as an exit.
[[nodiscard]] inline bool has_exited(const process_id& process) {
    if (const auto status = status_of(process.number)) return status->id != process || status->has_exited;
    return ::access(formatted("/proc/{}", process.number).c_str(), F_OK) != 0 && errno == ENOENT;
}

/// The variables that a process was started with. Empty for another user's.
[[nodiscard]] inline environment environment_of(std::int64_t process, const std::string& root = "") {
    const std::string text = read_small_file(formatted("{}/proc/{}/environ", root, process)).value_or("");
    const std::vector<std::string_view> entries = split(text, '\0');
    return {{entries.begin(), entries.end()}};
}

[[nodiscard]] inline double age_in_seconds(const process_id& process) {
    timespec now{};
    ::clock_gettime(CLOCK_BOOTTIME, &now);
    return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec) -
           static_cast<double>(process.start_time) / static_cast<double>(::sysconf(_SC_CLK_TCK));
}

} // namespace AFFINITY_NAMESPACE::detail
