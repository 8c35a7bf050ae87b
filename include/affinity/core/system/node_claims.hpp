#pragma once

#include <affinity/core/placement/claimed_devices.hpp>
#include <affinity/core/system/held_claim.hpp>
#include <affinity/core/system/job_key.hpp>

// Between the claims file and the plan: where the file is, who this process is, and claims in both forms.
namespace AFFINITY_NAMESPACE::detail {

/// What `exec` hands its program in AFFINITY_ACCOUNT, as "ACCOUNT:PATH".
struct inherited_account {
    std::size_t account = 0;
    std::string path{};
};

[[nodiscard]] inline inherited_account account_in(const environment& variables) {
    const std::string_view text = variables.find("AFFINITY_ACCOUNT").value_or("");
    const std::size_t colon = text.find(':');
    const std::size_t account = parse_number<std::size_t>(text.substr(0, colon)).value_or(0);
    if (colon == std::string_view::npos || account == 0 || account >= largest_size) return {};
    return {account, std::string{text.substr(colon + 1)}};
}

/// The node's file in the private folder, which this makes if need be. Throws `group_error`.
[[nodiscard]] inline std::string claims_path_in(const std::string& parent, std::string_view suffix) {
    static_cast<void>(open_private_directory(parent));
    const std::unique_ptr<char, void (*)(void*)> folder{::realpath(private_directory(parent).c_str(), nullptr),
                                                        std::free};
    return formatted("{}/claims-{}{}", folder ? folder.get() : private_directory(parent), job_file_name(""), suffix);
}

/// The same for every copy of the library in this process. A process may play several `simulated` ones.
[[nodiscard]] inline std::size_t own_process_key(std::uintptr_t simulated = 0) {
    return claim_key(formatted("{} {} {} {}", own_pid_namespace(), ::getpid(), own_status().id.start_time, simulated));
}

/// "solver[job 123]", or with the process id outside a scheduler's job.
[[nodiscard]] inline std::string job_label(std::string_view program, const environment& variables) {
    const std::string name = printable(program.substr(program.rfind('/') + 1), 20);
    for (const char* id : {"SLURM_JOB_ID", "FLUX_JOB_ID", "PBS_JOBID", "LSB_JOBID"})
        if (const auto job = variables.find(id)) return formatted("{}[job {}]", name, printable(*job, 16));
    return formatted("{}[{}]", name, ::getpid());
}

template <std::size_t Size>
[[nodiscard]] std::string text_in(const std::array<char, Size>& field) {
    return {field.data(), ::strnlen(field.data(), Size)};
}
template <std::size_t Size>
void store_text(std::array<char, Size>& field, std::string_view text) {
    field = {};
    printable(text, Size - 20).copy(field.data(), Size - 1); // it may add a character's escapes, and "..."
}

/// A list that is too long loses its last ranges.
inline void store_cpus(claim_slot& slot, std::string_view cpus) {
    const std::size_t most = slot.cpus.size() - 1;
    cpus.copy(slot.cpus.data(), cpus.size() <= most ? most : std::min(cpus.rfind(',', most), most));
}

/// The claim that the plan gives one rank on one GPU.
[[nodiscard]] inline claim_slot slot_for(const node_plan& plan, std::size_t local_rank, const assignment& given,
                                         std::string_view job) {
    const rank_record& record = plan.records[local_rank];
    const device_info& entry = plan.entry(local_rank, given);
    claim_slot slot{.terms = given.claim,
                    .entitled = given.entitled,
                    .node = claim_key(node_key(record)),
                    .rank = static_cast<std::uint64_t>(record.rank),
                    .pid = static_cast<std::uint64_t>(::getpid()),
                    .pid_namespace = own_pid_namespace(),
                    .since = monotonic_microseconds(),
                    .total_bytes = entry.total_bytes};
    store_text(slot.job, job);
    store_text(slot.gpu_name, entry.name);
    store_text(slot.host, record.hostname);
    store_text(slot.identity, identity_text(entry));
    return slot;
}

/// The live claims on the node of `reader`. Frees the slots of those that have ended and owe no line to a log.
/// `own` are the slots that `file` holds, ascending, which would seem to have ended.
[[nodiscard]] inline std::vector<gpu_claim> read_claims(const claim_file& file, const rank_record& reader,
                                                        std::span<const std::size_t> own = {}) {
    const std::size_t node = claim_key(node_key(reader));
    std::vector<gpu_claim> claims;
    activity_judge judge;
    file.for_each_slot([&](std::size_t index, claim_slot& slot) {
        if (slot.version != claim_slot::this_version || std::binary_search(own.begin(), own.end(), index)) return;
        if (!file.is_live(index, slot))
            return file.sweep(index,
                              [](const claim_slot& ended) { return ended.log[0] == 0 && !is_running_launch(ended); });
        const claim_activity activity = judge.of(slot);
        if (slot.node != node || activity == claim_activity::ended || slot.kind == claim_kind::spare) return;
        claims.push_back({slot.terms, text_in(slot.job), static_cast<int>(slot.rank & INT32_MAX),
                          text_in(slot.gpu_name), text_in(slot.cpus), false, activity == claim_activity::idle});
    });
    return claims;
}

/// Brings the claims that placement saw up to date, so that the same placement follows from them.
inline void update_claims(std::vector<gpu_claim>& claims, std::vector<gpu_claim> now) {
    const auto name_of = [](const claim_terms& terms) {
        return formatted("{} {} {}", terms.gpu, terms.account, terms.process);
    };
    name_index before;
    for (const gpu_claim& claim : claims) before.number_of(name_of(claim.terms));
    std::vector<bool> goes_on(before.size());
    for (gpu_claim& claim : now) {
        const std::size_t number = before.number_of(name_of(claim.terms));
        claim.later = number >= goes_on.size();
        if (!claim.later) goes_on[number] = true;
    }
    for (gpu_claim& claim : claims)
        if (!goes_on[before.number_of(name_of(claim.terms))]) now.emplace_back(std::move(claim)).idle = true;
    claims = std::move(now);
}

} // namespace AFFINITY_NAMESPACE::detail
