#pragma once

#include "device_mask.hpp"

#include <affinity/core/system/node_claims.hpp>
#include <enforce/account_line.hpp>

#include <filesystem>
#include <map>
#include <sys/syscall.h>

// The claims that `exec` leaves its program.
namespace affinity::command {

/// Writes the lines that launches which were killed still owe their logs.
inline void settle_ended_launches(const detail::claim_file& file) {
    std::map<std::tuple<std::size_t, std::size_t, std::uint64_t>, std::vector<std::size_t>> launches;
    detail::activity_judge judge;
    file.for_each_slot([&](std::size_t index, detail::claim_slot& slot) {
        if (slot.log[0] == '\0' || !slot.is_valid()) return;
        if (file.is_held(index) ? judge.of(slot) == detail::claim_activity::ended : !detail::is_running_launch(slot))
            launches[{slot.terms.account, slot.terms.group, slot.rank}].push_back(index);
    });
    for (const auto& [name, slots] : launches) enforce::settle_log(file, slots, false);
}

/// The absolute path of a log that can be appended to. Throws `bad_option`.
[[nodiscard]] inline std::string checked_log(const std::string& path) {
    std::string absolute = std::filesystem::absolute(path).string();
    constexpr std::size_t longest = detail::claim_slot{}.log.size() - 1;
    if (absolute.size() > longest)
        throw bad_option{
            fmt::format("the path of --log is longer than the limit of {} bytes. Name a shorter one.", longest)};
    if (!detail::descriptor{::open(absolute.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666)})
        throw bad_option{fmt::format("cannot append to {}: {}. Name a file in a folder that you may write to.",
                                     detail::in_quotes(path), detail::errno_text(errno))};
    return absolute;
}

/// A rank's claims, held through a descriptor that its program inherits.
class launch_account {
public:
    /// Adds `slots` to the file at `path`. Where there is none or it has no room, a file of the rank's own serves, so
    /// that its processes still share a budget.
    launch_account(const std::string& path, std::vector<detail::claim_slot> slots) {
        if (slots.empty()) return;
        account_ = slots.front().terms.account;
        if (account_ >= detail::largest_size) account_ = detail::own_process_key();
        for (detail::claim_slot& slot : slots) slot.terms.account = account_;
        if (!path.empty() && add_to(path, slots)) return;
        const detail::descriptor own{static_cast<int>(::syscall(SYS_memfd_create, "claims", 0))};
        if (slots.front().is_counted != 0) add_to(fmt::format("/proc/self/fd/{}", own.get()), slots);
    }

    /// To be kept open across `execve`; -1 for none.
    [[nodiscard]] int descriptor() const { return kept_.get(); }
    /// The place in the file of the `index`-th slot, or "".
    [[nodiscard]] std::string place_of(std::size_t index) const {
        return index < places_.size() ? std::to_string(places_[index]) : "";
    }
    [[nodiscard]] exported variable() const {
        return {"AFFINITY_ACCOUNT", kept_ ? fmt::format("{}:{}", account_, path_) : ""};
    }

private:
    bool add_to(const std::string& path, std::span<const detail::claim_slot> slots) {
        constexpr int first_descriptor = 200; // scripts name the low ones
        detail::claim_file file{path.c_str(), true};
        settle_ended_launches(file);
        std::vector<std::size_t> places;
        for (std::size_t index = 0; places.size() < slots.size() && file.add(slots[places.size()], index);)
            places.push_back(index++);
        for (const int least : {first_descriptor, 10})
            if (places.size() == slots.size() && !kept_)
                kept_ = detail::descriptor{::fcntl(file.descriptor(), F_DUPFD, least)};
        if (!kept_) {
            for (const std::size_t index : places) file.erase(index);
            return false;
        }
        places_ = std::move(places);
        path_ = path.starts_with("/proc/") ? fmt::format("/proc/{}/fd/{}", ::getpid(), kept_.get()) : path;
        return true;
    }

    std::size_t account_ = 0;
    std::string path_;
    std::vector<std::size_t> places_;
    detail::descriptor kept_;
};

} // namespace affinity::command
