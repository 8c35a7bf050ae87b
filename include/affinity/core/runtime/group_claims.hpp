#pragma once

#include <affinity/core/placement/plan.hpp>
#include <affinity/core/system/node_reader.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// Gives the CPUs that each local rank of a plan will be bound to; none where they will not be.
using cpu_planner = std::function<std::vector<std::string>(const node_plan&)>;

/// A later group's is larger, as `claim_terms` requires.
[[nodiscard]] inline std::size_t new_group_name() { return monotonic_microseconds() % largest_size; }

/// A starting group's use of the claims file. One rank of each node reads it, and claims all ranks' GPUs until they
/// have claims of their own.
class group_claims {
public:
    ~group_claims() {
        for (const std::size_t index : provisional_) {
            file_->erase(index);
            file_->unlock(index);
        }
    }

    /// Reads the claims into `own`, names its group, and claims the GPUs that the node's ranks get with them. That is
    /// one step, so that groups which start in the same instant spread.
    void read_and_claim(const std::string& path, rank_record& own, std::vector<rank_record> node, std::string_view job,
                        const cpu_planner& cpus_of) {
        constexpr double patience = 2; // seconds; the holder may be stopped
        file_.emplace(path.c_str(), true);
        file_->lock(claim_file::start_up_lock, patience);
        const finally unlock{[&] { file_->unlock(claim_file::start_up_lock); }};
        own.claims = read_claims(*file_, own);
        if (!own.estimated) own.group = new_group_name();
        for (rank_record& record : node) {
            if (record.rank == own.rank) record.claims = own.claims;
            record.group = own.group;
        }
        const node_plan plan = plan_node(std::move(node));
        if (plan.first_error() != nullptr) return;
        const std::vector<std::string> cpus = cpus_of ? cpus_of(plan) : std::vector<std::string>{};
        std::size_t index = 0;
        for (std::size_t rank = 0; rank < plan.ranks.size(); ++rank)
            for (const assignment& given : plan.ranks[rank].assignments) {
                if (plan.records[rank].account == 0 || file_->fault() != 0) continue;
                claim_slot slot = slot_for(plan, rank, given, job);
                slot.terms = {given.claim.gpu, given.claim.memory, given.claim.account, given.claim.process, own.group};
                slot.entitled = {};
                if (rank < cpus.size()) store_cpus(slot, cpus[rank]);
                provisional_.reserve(provisional_.size() + 1);
                if (file_->add(slot, index)) provisional_.push_back(index++);
            }
        if (file_->fault() != 0) own.claims_fault = formatted("{}: {}", in_quotes(path), errno_text(file_->fault()));
    }

    /// Reads them again, for the shares. This object's own are not among them.
    void read_again(const std::string& path, rank_record& own, bool is_placed_by_them) {
        if (!file_) file_.emplace(path.c_str());
        if (!is_placed_by_them) own.claims.clear();
        update_claims(own.claims, read_claims(*file_, own, provisional_));
    }

private:
    std::optional<claim_file> file_;
    std::vector<std::size_t> provisional_; ///< ascending
};

} // namespace AFFINITY_NAMESPACE::detail
