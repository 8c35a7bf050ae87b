#pragma once

#include <affinity/core/system/held_claim.hpp>

#include <cstdarg>
#include <utility>

// What is said about a launch when it has ended: by its own process, or later by `exec` or `top`. It allocates nothing,
// since a program may end in a signal handler.
namespace affinity::enforce {

using detail::claim_file;
using detail::claim_slot;

/// One line, written in one call so that lines of several ranks do not mix.
class line {
public:
    [[gnu::format(printf, 2, 3)]] void add(const char* format, ...) {
        std::va_list arguments;
        va_start(arguments, format);
        const int count = std::vsnprintf(text_.data() + size_, text_.size() - size_, format, arguments);
        va_end(arguments);
        size_ = std::min(size_ + static_cast<std::size_t>(std::max(count, 0)), text_.size() - 1);
    }
    /// A slot's texts have no control characters.
    void add_json(const char* key, const char* text) {
        add("\"%s\": \"", key);
        for (; *text != '\0'; ++text) add(*text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
        add("\", ");
    }
    void add_size(std::size_t bytes) {
        const bool is_large = bytes >= 10 * detail::gib;
        const std::size_t tenths = 10 * (bytes >> 10U) >> (is_large ? 20U : 10U); // a locale may have another point
        add("%zu.%zu %s", tenths / 10, tenths % 10, is_large ? "GiB" : "MiB");
    }
    /// "affinity: rank 3 on n12, GPU 0000:17:00.0 GPU-5111: ".
    void add_heading(const claim_slot& slot) {
        add("affinity: rank %zu on %s, GPU %s: ", slot.rank, slot.host.data(), slot.identity.data());
    }

    [[nodiscard]] bool has_room() const { return size_ + 1024 < text_.size(); }
    bool write_to(int file) const { return ::write(file, text_.data(), size_) == static_cast<ssize_t>(size_); }

private:
    std::array<char, 8192> text_{};
    std::size_t size_ = 0;
};

inline void add_usage_json(line& json, const claim_slot& slot) {
    json.add_json("gpu", slot.identity.data());
    json.add_json("gpu_name", slot.gpu_name.data());
    json.add(R"("budget_bytes": %zu, "peak_bytes": %zu, "refusals": %zu)", slot.entitled.limit_bytes, slot.peak_bytes,
             slot.refusals);
}

/// A spare that was never used is not spoken of.
[[nodiscard]] inline bool was_used(const claim_slot& slot) {
    return slot.kind == detail::claim_kind::launch || slot.peak_bytes + slot.refusals > 0;
}

/// Appends the line that a launch still owes its log. `slots` are the launch's, its first GPU's first.
inline void settle_log(const claim_file& file, std::span<const std::size_t> slots, bool has_exited) {
    claim_slot first;
    if (slots.empty() || !file.read(slots.front(), first) || first.log[0] == '\0') return;
    const detail::account_lock locked{file, first.terms.account};
    if (!file.read(slots.front(), first) || first.log[0] == '\0') return;
    line json;
    json.add("{");
    json.add_json("job", first.job.data());
    json.add_json("host", first.host.data());
    json.add(R"("rank": %zu, "written_at": %ld, "exited": %s, )", first.rank, static_cast<long>(std::time(nullptr)),
             has_exited ? "true" : "false");
    add_usage_json(json, first);
    json.add(R"(, "other_gpus": [)");
    const char* separator = "";
    for (const std::size_t index : slots) {
        claim_slot next;
        if (!file.read(index, next) || next.terms.account != first.terms.account) continue;
        if (index != slots.front() && was_used(next) && json.has_room()) {
            json.add("%s{", std::exchange(separator, ", "));
            add_usage_json(json, next);
            json.add("}");
        }
        next.log = {};
        file.write(index, next);
    }
    json.add("]}\n");
    const int log = ::open(first.log.data(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
    if (log < 0 || !json.write_to(log)) { // the line is not lost
        line complaint;
        complaint.add("affinity: warning: a log takes no more lines (%s), so here is one: ", std::strerror(errno));
        complaint.write_to(STDERR_FILENO);
        json.write_to(STDERR_FILENO);
    }
    if (log >= 0) ::close(log);
}

inline void report_peak(const claim_slot& slot) {
    if (slot.reports_peak == 0 || !was_used(slot)) return;
    line text;
    text.add_heading(slot);
    text.add("peak ");
    text.add_size(slot.peak_bytes);
    text.add(" held, of a budget of ");
    text.add_size(slot.entitled.limit_bytes);
    text.add("; %zu refused\n", slot.refusals);
    text.write_to(STDERR_FILENO);
}

} // namespace affinity::enforce
