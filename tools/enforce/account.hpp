#pragma once

#include "ledger.hpp"

#include <affinity/core/system/held_claim.hpp>

// This process's part in its rank's account, which `exec` has opened.
namespace affinity::enforce {

/// The account on one GPU. Safe from any thread. The claim is taken at the first use.
class gpu_account {
public:
    static constexpr std::size_t no_slot = SIZE_MAX;
    using counter = std::atomic<std::size_t>;

    /// `launch_slot` is where `exec` has left the terms in the file at `path`.
    gpu_account(std::size_t most_bytes, const char* path, std::size_t account, std::size_t launch_slot)
        : limit{most_bytes}, path_{path}, account_{account}, launch_slot_{launch_slot} {}

    /// Tells the others that the process holds `used`. False if the account has no room, unless it `must` be counted.
    [[nodiscard]] bool cover(const counter& used, bool pooled, bool must);
    /// Gives back what the process no longer uses. A pool keeps what is freed and is fast, so that goes in halves.
    void lower(const counter& used, bool pooled);

    struct figures {
        std::size_t total, used;
    };
    /// The rank's share among all claims, and what its processes hold. `free_bytes` is the GPU's.
    [[nodiscard]] figures read(std::size_t own_bytes, std::size_t free_bytes, bool takes_claim);

    /// What the process last told the others.
    [[nodiscard]] std::size_t held() {
        const std::lock_guard locked{mutex_};
        return claim_.slot.terms.held_bytes;
    }

    /// Counts a refusal, and explains the rank's first.
    void refuse(std::size_t wanted, std::size_t own_bytes);

    const std::size_t limit; ///< `SIZE_MAX` where memory is only counted

private:
    void prepare(bool takes_claim);
    template <class Change>
    void update_launch(Change change);

    const char* path_;
    std::size_t account_, launch_slot_;
    mutex mutex_;
    detail::held_claim claim_;
    bool has_terms_ = false, has_read_terms_ = false, has_claimed_ = false;
    std::size_t peak_ = 0, account_peak_ = 0, refusals_ = 0;
};

/// Whether `exec`, or AFFINITY_ENFORCED_BYTES alone, asks for memory to be counted.
[[nodiscard]] bool is_counting();

/// The account on the GPU of that UUID in hex, or that PCI address. A GPU that the list of `exec` does not name is
/// taken by its `ordinal`. Null where there is no memory for it.
[[nodiscard]] gpu_account* account_on(const char* name, int ordinal);

} // namespace affinity::enforce
