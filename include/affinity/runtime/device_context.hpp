#pragma once

#include <affinity/group/local_group.hpp>
#include <affinity/runtime/lane.hpp>
#include <affinity/runtime/startup.hpp>

namespace AFFINITY_NAMESPACE {

/// This rank's devices, its share of their memory, and the lanes that its threads work in.
///
/// Construction and the `exchange_` members are collective: a failure on one rank throws the same error on all.
/// Everything else is local, and safe from any thread, though not during `close()` or an `exchange_` call.
/// An `index` counts the rank's own devices, in ordinal order.
template <backend Backend>
class device_context {
public:
    using backend_type = Backend;
    using stream_type = typename Backend::stream_type;

    /// Places the group's ranks, and leaves the calling thread on this rank's device.
    template <group Group>
    explicit device_context(Group ranks, const options& wishes = {}, Backend runtime = {})
        : runtime_{std::move(runtime)} {
        auto link = connect(ranks, wishes);
        detail::startup steps{link, runtime_, known_};
        auto opened = detail::start(steps, runtime_, known_, wishes);
        steps.require_valid();
        steps.together([&] {
            for (auto& device : opened) devices_.push_back(std::make_shared<state>(std::move(device), known_.wishes));
            group_ = std::make_unique<kept_group<Group>>(ranks);
            apply_budgets();
        });
    }

    /// Meets the launcher's other ranks on this node, and is alone when there is no launcher.
    explicit device_context(const options& wishes = {}, Backend runtime = {})
        : device_context{local_group{}, wishes, std::move(runtime)} {}

    device_context(device_context&& other) noexcept = default;
    device_context& operator=(device_context&& other) noexcept {
        device_context taken{std::move(other)};
        std::swap(runtime_, taken.runtime_);
        std::swap(known_, taken.known_);
        devices_.swap(taken.devices_);
        group_.swap(taken.group_);
        return *this;
    }

    /// Never throws and is never collective. Lanes and buffers that are still out keep what they need alive.
    ~device_context() {
        for (const auto& device : devices_) state::orphan(device);
    }

    [[nodiscard]] int local_rank() const { return static_cast<int>(known_.local_rank); }
    [[nodiscard]] int local_size() const { return static_cast<int>(known_.plan.ranks.size()); }
    [[nodiscard]] bool has_device() const { return device_count() > 0; }
    [[nodiscard]] int device_count() const {
        return known_.plan.ranks.empty() ? 0 : static_cast<int>(known_.mine().grants.size());
    }
    [[nodiscard]] int ordinal(int index = 0) const { return grant_at(index).ordinal; }
    [[nodiscard]] const device_info& device(int index = 0) const {
        return known_.plan.entry(known_.local_rank, grant_at(index));
    }

    /// The `index` of the device that thread number `thread` belongs to. It never changes.
    [[nodiscard]] int device_of_thread(int thread) const {
        static_cast<void>(grant_at(0));
        if (thread < 0) throw usage_error{"a thread's number cannot be negative. Count threads from 0."};
        const std::vector<std::size_t>& map = known_.mine().thread_map;
        return static_cast<int>(map[static_cast<std::size_t>(thread) % map.size()]);
    }

    /// How many ranks use the device, this one included; 0 on a rank with none, as are the sizes below.
    [[nodiscard]] int sharing_count(int index = 0) const { return has_device() ? grant_at(index).sharers : 0; }
    /// True after a start `from_launcher`, until `exchange_to_verify`.
    [[nodiscard]] bool sharing_is_estimate() const { return known_.own.estimated; }
    [[nodiscard]] std::size_t budget(int index = 0) const { return has_device() ? grant_at(index).budget_bytes : 0; }

    /// The budget, less charges and live blocks.
    [[nodiscard]] std::size_t available(int index = 0) const {
        const memory_statistics pool = statistics(index);
        return detail::minus_or_zero(pool.budget, pool.charged + pool.live);
    }
    /// The largest allocation that would succeed now. It empties the lanes' caches, so keep it out of inner loops.
    [[nodiscard]] std::size_t largest_block(int index = 0) const {
        return has_device() ? at(index).memory.largest_block() : 0;
    }
    [[nodiscard]] memory_statistics statistics(int index = 0) const {
        return has_device() ? at(index).memory.statistics() : memory_statistics{};
    }

    /// The map of this rank's node, its findings and a verdict, as lines of text.
    [[nodiscard]] std::string report() const {
        return known_.plan.ranks.empty() ? "" : detail::report_text(detail::combine({known_.plan}));
    }
    [[nodiscard]] const std::vector<finding>& findings() const { return known_.plan.findings; }
    [[nodiscard]] const Backend& runtime() const { return runtime_; }

    /// Makes the device current on the calling thread. Creates nothing and restores nothing.
    void bind(int index = 0) const { at(index).memory.device.bind(); }

    /// Puts the calling thread on the device, in a lane of its own, until the result is destroyed.
    /// Nested calls give the same lane.
    [[nodiscard]] lane<Backend> acquire(int index = 0) const {
        state& owner = at(index);
        const typename Backend::binding previous = owner.memory.device.bind();
        try {
            return {owner, owner.acquire(), detail::this_thread(), previous};
        } catch (...) {
            owner.memory.device.restore(previous);
            throw;
        }
    }

    /// A lane for the program to keep, and to use from any thread, one at a time.
    [[nodiscard]] lane<Backend> make_lane(int index = 0) const { return own(at(index), std::nullopt); }

    /// As `make_lane`, on a stream of the program's, which must outlive the lane.
    [[nodiscard]] lane<Backend> adopt_stream(stream_type stream, int index = 0) const {
        state& owner = at(index);
        if (runtime_.is_per_thread(stream))
            throw usage_error{"the per-thread default stream cannot be a lane, since other threads cannot name it. "
                              "Use acquire(), or a stream that the program created."};
        detail::check_stream(owner.memory.device, stream, "the stream to adopt");
        return own(owner, stream);
    }

    /// A block that is safe on every stream, as from `cudaMalloc`; null for 0 bytes. Throws `out_of_memory`.
    [[nodiscard]] void* allocate(std::size_t bytes, int index = 0) const { return at(index).memory.allocate(bytes); }

    /// Waits for the device and frees, as `cudaFree` does, any block that no buffer owns. Null is ignored.
    void deallocate(void* pointer) const {
        if (pointer == nullptr) return;
        state* owner = &at(0);
        if (devices_.size() > 1) {
            const int home = runtime_.home_of(pointer).ordinal;
            for (const auto& next : devices_)
                if (next->memory.device.ordinal == home) owner = next.get();
        }
        owner->memory.deallocate(pointer);
    }

    /// Counts memory that the program allocates elsewhere against the budget. Throws `out_of_memory`.
    void charge(std::size_t bytes, int index = 0) const {
        state& owner = at(index);
        owner.memory.charge(bytes);
        owner.program_charges += detail::round_up(bytes, detail::block_alignment);
    }
    /// Takes back one `charge`.
    void refund(std::size_t bytes, int index = 0) const {
        state& owner = at(index);
        const std::size_t size = detail::round_up(std::min(bytes, detail::largest_size), detail::block_alignment);
        std::size_t charged = owner.program_charges;
        do {
            if (size > charged) throw usage_error{"more is refunded than was charged. Refund each charge once."};
        } while (!owner.program_charges.compare_exchange_weak(charged, charged - size));
        owner.memory.refund(size);
    }

    /// Waits for all of this process's work on its devices.
    void synchronize() const {
        for (int index = 0; index < device_count(); ++index) {
            const detail::device_scope here{at(index).memory.device};
            runtime_.synchronize_device();
        }
    }

    /// Gives every chunk that has no live block back to the driver, a reservation included.
    void trim() const {
        for (int index = 0; index < device_count(); ++index) at(index).memory.trim();
    }

    /// Collective: takes the budget again from what is free now, for programs that allocate outside the pool between
    /// phases. The communicator that the context was made from must still be valid.
    void exchange_budget() {
        require_open();
        group_->exchange(*this);
    }

    /// Collective: learns the true sharing count and budget from `ranks`, which becomes the context's group. Devices
    /// stay as they are. Gives whether this rank's sharing counts were already right.
    template <group Group>
    bool exchange_to_verify(Group ranks) {
        auto link = connect(ranks, known_.wishes);
        std::unique_ptr<any_group> kept;
        const bool was_right = exchange(link, [&] { kept = std::make_unique<kept_group<Group>>(ranks); });
        group_ = std::move(kept);
        return was_right;
    }

    /// Gives everything back and reports errors, which the destructor cannot. With lanes or blocks out it throws
    /// `usage_error` and changes nothing. The map stays readable, and a second call does nothing.
    void close() {
        for (const auto& next : devices_) {
            next->memory.fork.require_parent();
            const std::size_t lanes = next->lanes_in_use();
            const std::size_t live = next->memory.statistics().live;
            if (lanes > 0 || live > 0)
                throw usage_error{fmt::format("cannot close with {} and {} of blocks still out on GPU {}. Release them "
                                              "first.",
                                              detail::counted(lanes, "lane"), detail::format_bytes(live),
                                              next->memory.device.ordinal)};
        }
        const std::vector<std::shared_ptr<state>> closing = std::move(devices_);
        group_.reset();
        for (const auto& next : closing) next->close();
    }

private:
    using state = detail::device_state<Backend>;

    struct any_group {
        any_group() = default;
        any_group(const any_group&) = delete;
        any_group& operator=(const any_group&) = delete;
        virtual ~any_group() = default;
        virtual void exchange(device_context& context) = 0;
    };
    /// Only a description: no communicator is held between calls, so none has to be freed.
    template <class Group>
    struct kept_group final : any_group {
        explicit kept_group(Group given) : ranks{std::move(given)} {}
        void exchange(device_context& context) override {
            auto link = connect(ranks, context.known_.wishes);
            context.exchange(link, [] {});
        }
        Group ranks;
    };

    void require_open() const {
        if (!group_) throw usage_error{"the device_context was closed or moved from. Make a new one."};
    }

    [[nodiscard]] const detail::grant& grant_at(int index) const {
        if (index >= 0 && index < device_count()) return known_.mine().grants[static_cast<std::size_t>(index)];
        if (known_.plan.ranks.empty()) require_open();
        if (!has_device()) throw usage_error{"this rank asked for no GPU. Test has_device() first."};
        throw usage_error{fmt::format("there is no device with index {}: this rank has {}. An index counts the rank's "
                                      "own devices from 0, and is not an ordinal.",
                                      index, device_count())};
    }

    [[nodiscard]] state& at(int index) const {
        if (static_cast<std::size_t>(index) >= devices_.size()) [[unlikely]]
            refuse(index);
        state& found = *devices_[static_cast<std::size_t>(index)];
        found.memory.fork.require_parent();
        return found;
    }
    [[gnu::noinline]] void refuse(int index) const {
        require_open();
        static_cast<void>(grant_at(index));
    }

    [[nodiscard]] static lane<Backend> own(state& owner, std::optional<stream_type> stream) {
        const detail::device_scope here{owner.memory.device};
        return {owner, owner.own(stream), 0, {}};
    }

    void apply_budgets() {
        for (std::size_t index = 0; index < devices_.size(); ++index) {
            const detail::grant& given = known_.mine().grants[index];
            const std::size_t threads = detail::threads_on(known_.mine(), index, known_.own.wishes.threads);
            devices_[index]->memory.set_budget(given.budget_bytes, given.sharers, threads * Backend::blas_bytes);
        }
        for (std::size_t index = 0; index < devices_.size(); ++index)
            if (known_.wishes.reserve && !known_.plan.is_integrated(known_.mine().grants[index]))
                devices_[index]->memory.reserve();
    }

    /// Works on a copy, so that a failure before the ranks agree on a new plan leaves the old one.
    template <class Prepare>
    bool exchange(detail::channel& link, Prepare prepare) {
        detail::survey next;
        detail::startup steps{link, runtime_, next};
        steps.rejoin([&] {
            require_open();
            prepare();
            next = known_;
            next.own.bound.clear();
            for (const detail::grant& given : known_.mine().grants) next.own.bound.push_back(given.ordinal);
            trim();
        });
        steps.measure([&](std::size_t index, device_info& entry) {
            const memory_statistics pool = devices_[index]->memory.statistics();
            detail::read_free_memory(devices_[index]->memory.device, entry);
            entry.held_bytes = pool.held + pool.charged;
        });
        steps.require_valid();
        bool same_sharers = true;
        for (std::size_t index = 0; index < devices_.size(); ++index)
            same_sharers &= next.mine().grants[index].sharers == known_.mine().grants[index].sharers;
        known_ = std::move(next);
        steps.together([&] { apply_budgets(); });
        return same_sharers;
    }

    Backend runtime_;
    detail::survey known_;
    std::vector<std::shared_ptr<state>> devices_;
    std::unique_ptr<any_group> group_; ///< null once closed
};

} // namespace AFFINITY_NAMESPACE
