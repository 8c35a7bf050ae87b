#pragma once

#include <affinity/core/runtime/device_state.hpp>
#include <affinity/core/runtime/rank_summary.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// Runs `step(link)` with the group's ranks connected.
template <class Step>
void while_connected(any_group& ranks, const options& settings, Step step) {
    struct call final : any_group::collective {
        explicit call(Step& given) : body{given} {}
        void run(channel& link) override { body(link); }
        Step& body;
    } collective{step};
    ranks.connected(settings, collective);
}

/// What is behind a `device_context`, from start-up to close: the plan, the devices and the group.
class rank_state final : public rank_core {
public:
    rank_state(node_state state, const any_group& ranks) : state_{std::move(state)}, group_{ranks.clone()} {}
    ~rank_state() override { release_devices(); }

    void open(std::span<const any_device> opened, rank_summary& summary) {
        summary = summarize(state_);
        for (const any_device& each : opened) {
            devices_.push_back(std::make_shared<device_state>(each, state_.settings));
            devices.push_back(devices_.back().get());
        }
        if (!opened.empty()) host_bytes_ = available_host_bytes(opened.front().runtime.node().memory_limits());
        apply_budgets();
    }

    /// Works on a copy, so that a failure before the ranks agree on a new plan leaves the old one.
    bool exchange(any_group* ranks, std::optional<std::size_t> need, any_backend& runtime,
                  rank_summary& summary) override {
        fork_.require_parent(); // the other ranks would take a forked child for its parent
        bool same_sharers = true;
        std::unique_ptr<any_group> next_group;
        while_connected(ranks != nullptr ? *ranks : *group_, state_.settings, [&](channel& link) {
            node_state next;
            startup steps{link, runtime, next};
            steps.rejoin([&] {
                if (closed_) refuse_closed();
                if (ranks != nullptr) next_group = ranks->clone();
                next = state_;
                next.own.bound.clear();
                for (const assignment& given : state_.mine().assignments) next.own.bound.push_back(given.ordinal);
            });
            // Only once all have come, so that a refused call costs no rank its reservation.
            steps.together([&] {
                for (const auto& each : devices_) each->release_empty_chunks();
            });
            steps.measure([&](std::size_t index, device_info& entry) {
                const memory_statistics pool = devices_[index]->device_pool.statistics();
                read_free_memory(devices_[index]->device(), entry);
                entry.held_bytes = pool.held + pool.charged;
                entry.need_bytes = need ? std::optional{std::min(*need, largest_size / 2)} : std::nullopt;
            });
            steps.require_valid();
            rank_summary next_summary;
            steps.together([&] { next_summary = summarize(next); });
            for (std::size_t index = 0; index < devices_.size(); ++index)
                same_sharers &= next.mine().assignments[index].sharers == state_.mine().assignments[index].sharers;
            state_ = std::move(next);
            summary = std::move(next_summary);
            if (next_group) group_ = std::move(next_group);
            steps.together([&] { apply_budgets(); });
        });
        return same_sharers;
    }

    device_core& home_of(const void* pointer) const override {
        device_state& first = *devices_.front();
        if (devices_.size() == 1) return first;
        const driver_scope here{first.device()}; // on a thread with no device, asking may touch device 0
        return with_ordinal(first.runtime->home_of(pointer).ordinal);
    }
    device_core& home_of_stream(opaque stream) const override {
        device_state& first = *devices_.front();
        return devices_.size() == 1 ? first : with_ordinal(ordinal_of_stream(*first.runtime, stream));
    }

    int sharers_of(int index, const rank_summary::device& planned) const override {
        if (closed_ || fork_.in_child()) return planned.sharers;
        const claim_totals totals = devices_[static_cast<std::size_t>(index)]->claim.standing().totals;
        // A rank that has left the group may stay on the GPU through another context, and must not count twice.
        const int placed = state_.mine().assignments[static_cast<std::size_t>(index)].sharers;
        return std::max(placed, std::min(placed, totals.group_claims) + totals.other_accounts);
    }

    std::size_t budget_of(int index, const rank_summary::device& planned) const override {
        if (closed_ || fork_.in_child()) return planned.budget;
        return devices_[static_cast<std::size_t>(index)]->read_claim().budget;
    }

    std::string report() const override { return report_text(combine({state_.plan})); }

    /// Keeps the group, so that an exchange on a rank that has closed fails on all and hangs none.
    void close() override {
        for (const auto& each : devices_) each->require_unused();
        closed_ = true;
        // If one device fails, their destructors still give back what they can.
        for (const auto& each : release_devices()) each->close();
    }

private:
    /// The first device, if none has it.
    [[nodiscard]] device_core& with_ordinal(std::optional<int> ordinal) const {
        for (const auto& each : devices_)
            if (each->ordinal == ordinal) return *each;
        return *devices_.front();
    }

    void apply_budgets() {
        const std::vector<assignment>& mine = state_.mine().assignments;
        const auto reserves = [&](const assignment& given) {
            return state_.settings.reserve && !state_.plan.is_integrated(given) && given.budget_bytes > 0;
        };
        for (std::size_t index = 0; index < devices_.size(); ++index) {
            device_state& device = *devices_[index];
            claim_slot slot = slot_for(state_.plan, state_.local_rank, mine[index], state_.job);
            if (reserves(mine[index])) fix_share(slot, mine[index].budget_bytes);
            device.identity = identify_pool(state_, mine[index]);
            device.device_pool.set_limit(slot.entitled.limit_bytes);
            device.cache_bytes = default_headroom(slot.entitled.limit_bytes) / 2;
            device.pinned_pool.set_limit(pinned_budget(state_, host_bytes_));
            device.take_claim(state_.claims_path, slot, !state_.is_counted_by_exec);
        }
        for (std::size_t index = 0; index < devices_.size(); ++index)
            if (reserves(mine[index])) devices_[index]->reserve();
    }

    std::vector<std::shared_ptr<device_state>> release_devices() noexcept {
        for (const auto& each : devices_) {
            if (state_.settings.report_peak && !fork_.in_child())
                attempt([&] {
                    const std::string line = peak_text(each->identity, each->statistics(memory_kind::device),
                                                       each->statistics(memory_kind::pinned));
                    std::fputs(line.c_str(), stderr);
                });
            each->orphan();
        }
        devices.clear();
        return std::move(devices_);
    }

    node_state state_;
    std::unique_ptr<any_group> group_;
    std::vector<std::shared_ptr<device_state>> devices_;
    std::size_t host_bytes_ = 0;
    const fork_guard fork_;
    bool closed_ = false;
};

AFFINITY_CORE std::unique_ptr<rank_core> start_rank(any_group& ranks, const options& settings, any_backend& runtime,
                                                    rank_summary& summary) {
    std::unique_ptr<rank_state> started;
    while_connected(ranks, settings, [&](channel& link) {
        node_state state;
        startup steps{link, runtime, state};
        const std::vector<any_device> opened = steps.start(settings);
        steps.require_valid();
        steps.together([&] {
            started = std::make_unique<rank_state>(std::move(state), ranks);
            started->open(opened, summary);
        });
    });
    return started;
}

// These do without fmt, which every file that uses a lane would otherwise compile.

AFFINITY_CORE void refuse_closed() {
    throw usage_error{"the device_context was closed or moved from. Make a new one."};
}

AFFINITY_CORE void refuse_index(int index, int count) {
    if (count == 0) throw usage_error{"this rank asked for no GPU. Test has_device() first."};
    throw usage_error{"there is no device with index " + std::to_string(index) + ": this rank has " +
                      std::to_string(count) +
                      ". An index counts the rank's own devices from 0, and is not an ordinal."};
}

AFFINITY_CORE void refuse_count(std::size_t count, std::size_t element_bytes) {
    throw usage_error{std::to_string(count) + " elements of " + std::to_string(element_bytes) +
                      " bytes overflow a size. Look for a count that is negative or was never set."};
}

} // namespace AFFINITY_NAMESPACE::detail
