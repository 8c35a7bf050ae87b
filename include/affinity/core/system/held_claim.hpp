#pragma once

#include <affinity/core/system/claim_activity.hpp>

#include <new>

// Only the C library is used, as in claim_file.hpp.
namespace AFFINITY_NAMESPACE::detail {

/// Holds off the other processes of an account that take it too, for a second at most.
class account_lock {
public:
    account_lock(const claim_file& file, std::size_t account)
        : file_{file}, byte_{claim_file::first_account_lock + account} {
        file_.lock(byte_, 1);
    }
    account_lock(const account_lock&) = delete;
    account_lock& operator=(const account_lock&) = delete;
    ~account_lock() { file_.unlock(byte_); }

private:
    const claim_file& file_;
    std::size_t byte_;
};

/// What the file says of one claim's GPU at this moment.
struct claim_standing {
    claim_totals totals{};
    std::size_t account_held = 0;  ///< by the account's other claims
    std::size_t account_limit = 0; ///< the largest that one of its claims was given
    std::size_t last_shortage = 0; ///< when the driver last refused another account
    bool has_siblings = false;     ///< the process has another context on the GPU
};

/// The standing of the claim `own`, which lies at `own_index`. Where the file cannot be read, it is alone.
[[nodiscard]] inline claim_standing read_standing(const claim_file& file, const claim_slot& own,
                                                  std::size_t own_index) {
    claim_standing now{.account_limit = own.entitled.account_limit_bytes};
    claim_terms* claims = nullptr;
    std::size_t count = 0;
    const auto append = [&](const claim_terms& terms) {
        void* larger = count % 64 == 0 ? std::realloc(claims, (count + 64) * sizeof terms) : claims;
        if (larger != nullptr) new ((claims = static_cast<claim_terms*>(larger)) + count++) claim_terms{terms};
    };
    append(own.terms);
    activity_judge judge;
    file.for_each_slot([&](std::size_t index, claim_slot& next) {
        if (index == own_index || next.terms.memory != own.terms.memory || next.node != own.node ||
            !file.is_live(index, next) || judge.of(next) != claim_activity::active)
            return;
        append(next.terms);
        if (next.terms.account != own.terms.account) {
            now.last_shortage = std::max<std::size_t>(now.last_shortage, next.short_at);
        } else {
            now.account_held += next.terms.held_bytes;
            now.account_limit = std::max(now.account_limit, next.entitled.account_limit_bytes);
            now.has_siblings |= next.cache != nullptr && next.terms.process == own.terms.process;
        }
    });
    if (count > 0) now.totals = add_up({claims, count}, own.terms);
    std::free(claims);
    return now;
}

/// This process's claim on one GPU. It has no destructor, and one thread uses it at a time. Without a file, or once the
/// file is gone, it behaves as the only claim.
class held_claim {
public:
    /// Takes or renews the claim as `slot` describes it. `path` must outlive it. Gives 0 or an `errno`.
    int take(const char* path) {
        if (mapping_ != nullptr && file{*this}.write(index_, slot)) return 0;
        release();
        claim_file own{path, true};
        if (!own.add(slot, index_ = 0)) return own.fault();
        path_ = path;
        inode_ = own.inode;
        mapping_ = own.keep_locks();
        return mapping_ != nullptr ? 0 : errno;
    }
    void release() {
        if (mapping_ == nullptr) return;
        file{*this}.erase(index_);
        ::munmap(mapping_, 1);
        mapping_ = nullptr;
    }
    /// Waits for the contexts that are calling `slot.cache`.
    void await_cache_users() const {
        const file own{*this};
        own.lock(claim_file::first_cache_lock + index_, 1e6);
        own.unlock(claim_file::first_cache_lock + index_);
    }

    /// Tells the others what it holds. More is refused if the account has no room, unless it `must` be counted.
    bool hold(std::size_t bytes, bool must = false) {
        const std::size_t before = slot.terms.held_bytes;
        const file own{*this};
        const auto publish = [&](std::size_t held) {
            slot.terms.held_bytes = held;
            own.write(index_, slot);
        };
        // Writing before reading is what keeps the limit. The lock only stops two from refusing each other.
        const auto fits = [&] {
            publish(bytes);
            if (bytes <= before) return true;
            others = 0;
            std::size_t limit = slot.entitled.account_limit_bytes;
            for_each_of_account(own, [&](std::size_t /*index*/, const claim_slot& next) {
                others += next.terms.held_bytes;
                limit = std::max(limit, next.entitled.account_limit_bytes);
            });
            if (!must && others > 0 && others + bytes > limit) publish(before);
            return slot.terms.held_bytes == bytes;
        };
        if (fits()) return true;
        const account_lock locked{own, slot.terms.account};
        return fits();
    }
    void publish() const { file{*this}.write(index_, slot); }

    [[nodiscard]] claim_standing standing() const { return read_standing(file{*this}, slot, index_); }

    /// Its budget among all claims. `free_bytes()` reads the GPU's, and is asked only while memory that others had at
    /// the start holds the budget down.
    template <class ReadFree>
    [[nodiscard]] std::size_t budget(const claim_standing& now, ReadFree free_bytes) {
        entitlement unbounded = slot.entitled;
        unbounded.room_bytes = largest_size;
        if (advised_budget(slot.entitled, now.totals) < advised_budget(unbounded, now.totals))
            slot.entitled.room_bytes = std::max(slot.entitled.room_bytes, free_bytes() + now.totals.group_held);
        return advised_budget(slot.entitled, now.totals);
    }

    /// What the process's other contexts on the GPU have cached, after releasing it if asked. Their code may be another
    /// copy of the library. It only reads what never changes, so any thread may call it.
    [[nodiscard]] std::size_t siblings_cache(const claim_terms& own_terms, bool release_it) const {
        const file own{*this};
        std::size_t bytes = 0;
        own.for_each_slot([&](std::size_t index, claim_slot& next) {
            const auto is_sibling = [&] {
                return next.terms.process == own_terms.process && next.terms.memory == own_terms.memory &&
                       next.cache != nullptr;
            };
            if (index == index_ || !is_sibling() || !own.lock(claim_file::first_cache_lock + index, 0, F_RDLCK)) return;
            if (own.read(index, next) && own.is_held(index) && is_sibling())
                bytes += next.cache(next.owner, release_it);
            own.unlock(claim_file::first_cache_lock + index);
        });
        return bytes;
    }

    /// Calls `visit(index, slot)` for the account's other live claims on the GPU.
    template <class Visit>
    void for_each_of_account(const claim_file& own, Visit visit) const {
        own.for_each_slot([&](std::size_t index, claim_slot& next) {
            if (index != index_ && next.terms.account == slot.terms.account && next.terms.memory == slot.terms.memory &&
                next.node == slot.node && own.is_live(index, next))
                visit(index, next);
        });
    }

    claim_slot slot{};
    std::size_t others = 0; ///< what the account's other claims held when this one last grew

private:
    /// The claim's file, and not another that has taken its name.
    struct file : claim_file {
        explicit file(const held_claim& claim) : claim_file{claim.mapping_ != nullptr ? claim.path_ : ""} {
            if (inode != claim.inode_) close();
        }
    };

    const char* path_ = "";
    std::uint64_t inode_ = 0;
    std::size_t index_ = 0;
    void* mapping_ = nullptr;
};

} // namespace AFFINITY_NAMESPACE::detail
