#pragma once

#include <affinity/core/memory/memory_report.hpp>

namespace AFFINITY_NAMESPACE::detail {

/// A handle, with what it is charged. Its lane and the graphs that may use it share it.
struct stored_handle {
    const std::type_info& traits;
    std::string library;
    std::size_t charge = 0;
    std::unique_ptr<any_handle> handle{};
    // For its lane's user.
    std::size_t reset_for = 0;      ///< the lane's `releases` when it was last as new
    std::uintptr_t captured_by = 0; ///< the thread that last gave it to a graph
    // For launches of those graphs.
    std::atomic<bool> is_retired{false};
    std::atomic<bool> ran_elsewhere{false}; ///< on another lane
    fence last_launch{};                    ///< under its lane's `launching` lock
};
using handle_list = std::list<std::shared_ptr<stored_handle>>;

/// Counts one device's handles, and keeps those that lanes have retired until they can be destroyed.
/// Safe from any thread that is on the device.
class handle_store {
public:
    explicit handle_store(pool& charged) : pool_{charged} {}

    /// A list of one new handle. `add_charge(bytes)` charges the pool for it, or throws.
    template <class AddCharge>
    [[nodiscard]] handle_list make(const handle_factory& factory, std::size_t bytes, opaque stream,
                                   AddCharge add_charge) {
        handle_list made{std::shared_ptr<stored_handle>{new stored_handle{factory.traits, std::string{factory.name}}}};
        stored_handle& stored = *made.front();
        count(stored, 0); // so that counting it cannot fail later
        add_charge(bytes);
        stored.charge = round_up(bytes, block_alignment);
        const finally settle{[&] { stored.handle ? count(stored, 1) : pool_.refund(stored.charge); }};
        stored.handle = factory.create(stream);
        return made;
    }

    /// Takes handles that no lane will use again.
    void retire(handle_list& handles) noexcept {
        for (const auto& each : handles) each->is_retired = true;
        const std::lock_guard locked{lock_};
        retired_.splice(retired_.end(), handles);
    }

    /// Whether a handle is retired and no graph has it, or is being destroyed.
    [[nodiscard]] bool has_unused() {
        const std::lock_guard locked{lock_};
        return destroyers_ > 0 || std::any_of(retired_.begin(), retired_.end(), is_unused);
    }
    /// Destroys those handles, once `wait_for_device` has returned. After a failure it can be called again.
    template <class Wait>
    void destroy_unused(Wait wait_for_device, bool in_graphs_too = false) {
        const std::lock_guard alone{destroying_};
        ++destroyers_;
        handle_list unused = take_unused(in_graphs_too);
        const finally keep_rest{[&] {
            retire(unused);
            --destroyers_;
        }};
        if (!unused.empty()) wait_for_device();
        while (!unused.empty()) {
            const std::shared_ptr<stored_handle> newest = std::move(unused.back()); // it may depend on an older one
            unused.pop_back();
            const finally settle{[&] {
                count(*newest, -1);
                pool_.refund(newest->charge);
            }};
            newest->last_launch = nullptr;
            newest->handle->destroy();
        }
    }

    [[nodiscard]] std::size_t bytes() {
        const std::lock_guard locked{lock_};
        std::size_t total = 0;
        for (const holder& handles : by_library_) total += handles.bytes;
        return total;
    }
    [[nodiscard]] std::vector<holder> holders() {
        const std::lock_guard locked{lock_};
        std::vector<holder> libraries = by_library_;
        std::erase_if(libraries, [](const holder& handles) { return handles.count == 0; });
        return libraries;
    }

private:
    [[nodiscard]] static bool is_unused(const std::shared_ptr<stored_handle>& stored) {
        return stored.use_count() == 1;
    }
    [[nodiscard]] handle_list take_unused(bool in_graphs_too) {
        handle_list unused;
        const std::lock_guard locked{lock_};
        for (auto next = retired_.begin(); next != retired_.end();)
            if (const auto each = next++; in_graphs_too || is_unused(*each))
                unused.splice(unused.end(), retired_, each);
        return unused;
    }
    void count(const stored_handle& stored, std::ptrdiff_t change) {
        const std::lock_guard locked{lock_};
        const std::size_t number = libraries_.number_of(stored.library);
        by_library_.resize(libraries_.size());
        holder& handles = by_library_[number];
        if (handles.name.empty()) handles.name = printable(stored.library, 40);
        handles.count += static_cast<std::size_t>(change);
        handles.bytes += static_cast<std::size_t>(change) * stored.charge;
    }

    pool& pool_;
    std::recursive_mutex destroying_;
    std::atomic<int> destroyers_{0};
    spin_lock lock_;
    handle_list retired_;
    name_index libraries_;
    std::vector<holder> by_library_;
};

} // namespace AFFINITY_NAMESPACE::detail
