#pragma once

#include <affinity/core/runtime/device_checks.hpp>
#include <affinity/core/runtime/graph_state.hpp>

#include <cstdio>

namespace AFFINITY_NAMESPACE::detail {

/// The arenas that a `lane_core` refers to, as a base so that they are made first.
struct lane_memory : capturable_lane {
    using capturable_lane::capturable_lane;

    pool_arena device_arena{memory_kind::device, &frees};
    pool_arena pinned_arena{memory_kind::pinned, &frees};
};

/// All that a lane does beyond its fast path.
class lane_state final : public lane_memory, public lane_core {
public:
    lane_state(device_memory& owner, std::size_t its_number, bool adopting)
        : lane_memory{*owner.runtime, its_number}, lane_core{owner, device_arena, adopting}, number{its_number},
          owner_{owner}, keep_alive_{owner.shared_from_this()} {
        memory.detours = owner.checking ? 1 : 0;
    }

    /// Gives a claimed lane its stream, behind the work on its last. Call with the thread on the device.
    void attach(opaque given, const fence& earlier_work) {
        if (earlier_work != nullptr && runtime().is_capturing(given))
            runtime().synchronize_event(*earlier_work);
        else if (earlier_work != nullptr)
            runtime().wait(given, *earlier_work);
        frees.order.resume(stream = given);
        has_stream = true;
    }

    /// Whether it has handles that no graph uses, which are then retired if so asked. For its user.
    bool offer_handles(bool retiring) {
        const auto in_graph = [](const auto& stored) { return stored.use_count() > 1; };
        if (handles_.empty() || std::any_of(handles_.begin(), handles_.end(), in_graph)) return false;
        if (retiring) retire_handles();
        return true;
    }
    void retire_handles() noexcept { owner_.handles.retire(handles_); }

    /// Ends the context's ownership: now, or when the lane's user releases it. Gives whether that is due now.
    [[nodiscard]] bool orphan() noexcept { return user.fetch_or(orphaned, std::memory_order_acq_rel) == nobody; }
    void release_orphaned() noexcept override {
        if (device.fork.in_child()) return;
        std::unique_lock locked{memory.lock};
        ++memory.detours; // the fast path would not notice the last owner going
        const bool has_buffers = memory.owners > 1;
        locked.unlock();
        // A buffer that a stream callback holds must not be the last owner, since the callback cannot call the driver.
        if (has_buffers)
            attempt([&] {
                if (owner_.was_reset()) return;
                const driver_scope here{owner_.device()};
                if (const fence last = frees.order.mark().value_or(nullptr)) runtime().synchronize_event(*last);
            });
        drop_owner();
    }

    void* allocate(memory_kind kind, std::size_t bytes, block::state use, std::string_view label) override {
        if (bytes == 0) return nullptr;
        owner_.require_no_reset();
        const std::shared_ptr<graph_memory> graph = capturing_graph();
        keep_handles(graph);
        block* taken = graph ? graph->allocate(kind, bytes)
                             : owner_.take(kind == memory_kind::device ? device_arena : pinned_arena, bytes);
        void* const pointer = hand_out(owner_.pool_of(kind), taken, bytes, use, label);
        if (use == block::state::buffer) add_owner();
        return pointer;
    }
    void deallocate(memory_kind kind, void* pointer, std::size_t bytes) override {
        if (pointer != nullptr) free(kind, {pointer, bytes}, memory.epoch, true);
    }
    void free_buffer(memory_kind kind, void* pointer, std::size_t bytes, std::uint64_t made_in) noexcept override {
        try {
            free(kind, {pointer, bytes, block::state::buffer}, made_in, last_thread == this_thread());
        } catch (const std::exception& failure) {
            static_cast<void>(std::fprintf(stderr, "affinity: a buffer was not freed: %s\n", failure.what()));
        }
        drop_owner();
    }

    void take_over(lane_core& previous, std::uint64_t made_in) override {
        auto& other = static_cast<lane_state&>(previous);
        if (&other.device != &device)
            throw usage_error{"the buffer is from another device or context. Copy it to a buffer of this lane."};
        if (&other == this && made_in == memory.epoch) return;
        refuse_in_capture("take_over()", other);
        const driver_scope here{owner_.device()};
        const std::optional<fence> last = other.frees.order.record();
        // A buffer that outlived its adopted lane may since have been used on that stream, which is no lane's now.
        if (!last || other.epoch() != made_in) owner_.synchronize();
        if (last && *last != nullptr) runtime().wait(stream, **last);
        add_owner();
        other.drop_owner();
    }
    void wait(lane_core& given) override {
        auto& other = static_cast<lane_state&>(given);
        if (&other == this) return;
        refuse_in_capture("wait()", other);
        const driver_scope there{other.owner_.device()};
        const fence last = other.frees.order.record().value_or(nullptr);
        const driver_scope here{owner_.device()};
        if (last != nullptr) runtime().wait(stream, *last);
    }
    void synchronize() override {
        refuse_in_capture("synchronize()");
        const driver_scope here{owner_.device()};
        runtime().synchronize_stream(stream);
    }

    any_handle& handle(const handle_factory& factory) override {
        if (!runtime().is_current(device.binding)) check_thread(owner_.device());
        auto found = std::find_if(handles_.begin(), handles_.end(),
                                  [&](const auto& each) { return each->traits == factory.traits; });
        owner_.require_no_reset();
        if (found != handles_.end() && (*found)->reset_for != releases && !reset(*found)) {
            handle_list replaced;
            replaced.splice(replaced.end(), handles_, std::exchange(found, handles_.end()));
            owner_.handles.retire(replaced);
            const driver_scope here{owner_.device()};
            owner_.destroy_handles(false, 0);
        }
        if (found == handles_.end()) found = add_handle(factory);
        (*found)->reset_for = releases;
        if (in_own_capture || runtime().is_capturing(stream)) attempt([&] { keep_handles(capturing_graph()); });
        return *(*found)->handle;
    }

    std::unique_ptr<graph_core> begin_capture() override {
        refuse_in_capture("capture()");
        const driver_scope here{owner_.device()};
        refuse_in_program_capture("capture()");
        collect([](block*) {}); // the blocks of this lane's earlier graphs
        auto made = std::make_unique<graph_state>(owner_, *this, stream);
        made->begin_capture();
        keep_handles(capturing_graph());
        return made;
    }
    void launch(graph_core& graph) override {
        refuse_in_capture("launch()");
        const driver_scope here{owner_.device()};
        refuse_in_program_capture("launch()");
        static_cast<graph_state&>(graph).launch(device, *this, stream);
    }

    void enter(std::uintptr_t thread, bool for_launch) override {
        require_own_thread(thread);
        last_thread.store(this_thread(), std::memory_order_relaxed);
        if (device.checking) owner_.require_no_reset();
        if (thread == 0 && for_launch) owner_.device().bind();
        if (!device.checking) return;
        if (thread != 0 || for_launch) check(thread);
        poison_freed_blocks();
    }
    void check(std::uintptr_t thread) override {
        require_own_thread(thread);
        owner_.require_no_reset();
        check_thread(owner_.device());
        detail::check_stream(owner_.device(), stream, "the lane's stream");
        for (const auto& stored : handles_)
            if (const std::optional<opaque> its_stream = stored->handle->stream())
                detail::check_stream(owner_.device(), *its_stream, "the lane's " + stored->library + " handle");
    }
    void check_stream(opaque given) const override { detail::check_stream(owner_.device(), given, "the given stream"); }
    void check_handle(opaque its_stream, std::string_view name) const override {
        detail::check_handle(owner_.device(), its_stream, name);
    }
    void check_pointer(const void* pointer, std::size_t position) const override {
        detail::check_pointer(owner_.device(), pointer, position);
    }

    const std::size_t number;
    bool has_stream = false; ///< for its user, as is the next
    bool is_charged = false;

private:
    [[nodiscard]] const any_backend& runtime() const { return *device.runtime; }

    /// The memory of the graph that the stream is being captured into, or null.
    [[nodiscard]] std::shared_ptr<graph_memory> capturing_graph() {
        const std::lock_guard locked{capture_lock};
        if (in_own_capture) return capture.lock();
        const auto found = frees.order.program_capture();
        if (!found) return nullptr;
        if (std::shared_ptr<graph_memory> known = capture.lock(); known && *found == program_capture) return known;
        const driver_scope here{owner_.device()};
        auto made = std::make_shared<graph_memory>(owner_, frees, owner_.program_graph_token);
        runtime().retain_in_capture(found->first, made);
        capture = made;
        program_capture = *found;
        return made;
    }

    /// Unless it is `by_user`, the lane's own thread, this makes no driver call and allocates nothing. So a stream
    /// callback may call it.
    void free(memory_kind kind, const freed_block& freed, std::uint64_t made_in, bool by_user) {
        const auto withdraw_block = [&](auto is_temporary) {
            const std::lock_guard locked{frees.lock};
            pool_arena*& likely = kind == memory_kind::device ? last_device_owner_ : last_pinned_owner_;
            likely = &withdraw(owner_.pool_of(kind), device.ordinal, *likely, freed, [&](block* each) {
                pool_arena& arena = *each->source->owner;
                if (is_temporary(each)) return;
                if (made_in != memory.epoch) return owner_.frees.add_unordered(each);
                if (&arena == &device_arena && !arena.is_stopped && !device.checking) return;
                ++each->events;
                frees.deferred.push(each);
                arena.freed_by |= frees.bit;
            });
        };
        by_user = by_user && !owner_.was_reset();
        const std::shared_ptr<graph_memory> graph = by_user ? capturing_graph() : nullptr;
        graph ? graph->free(withdraw_block) : withdraw_block([](block*) { return false; });
        // After another thread's free, the lane's next use poisons the block.
        if (by_user && device.checking) attempt([&] { poison_freed_blocks(); });
    }

    /// Makes a handle as new for the lane's present user, or gives false. A graph's handle may be at work on another
    /// lane, so it stays only with the thread that captured it.
    [[nodiscard]] bool reset(const std::shared_ptr<stored_handle>& stored) {
        const bool in_graph = stored.use_count() > 1;
        if (in_graph && (stored->ran_elsewhere || stored->captured_by != this_thread())) return false;
        return stored->handle->reset(stream);
    }
    [[nodiscard]] handle_list::iterator add_handle(const handle_factory& factory) {
        const driver_scope here{owner_.device()};
        const auto add_charge = [&](std::size_t bytes) { owner_.add_charge(bytes); };
        std::shared_lock excluded{owner_.captures, std::defer_lock};
        if (!factory.spares_captures(device.ordinal)) {
            excluded.lock();
            if (!owner_.await_captures(10))
                throw usage_error{formatted("on this GPU a {} handle cannot be made while a stream is being captured. "
                                            "Ask the lane for it once before the capture.",
                                            factory.name)};
        }
        handles_.splice(handles_.end(),
                        owner_.handles.make(factory, factory.charge(runtime(), device.ordinal), stream, add_charge));
        return std::prev(handles_.end());
    }
    /// The captured work may use any handle that the present user has been given.
    void keep_handles(const std::shared_ptr<graph_memory>& graph) {
        for (const auto& each : handles_)
            if (graph && each->reset_for == releases) graph->keep(each);
    }

    template <class BeforeFence>
    void collect(BeforeFence before_fence) {
        if (const std::shared_lock working{owner_.gate, std::try_to_lock}) frees.collect(false, before_fence);
    }
    void poison_freed_blocks() {
        if (frees.is_empty()) return;
        const driver_scope here{owner_.device()};
        collect([&](block* freed) {
            pool_arena& arena = *freed->source->owner;
            std::unique_lock locked{arena.lock};
            if (arena.kind == memory_kind::pinned || freed->graphs > 0 || !owner_.poisons()) return;
            locked.unlock();
            frees.order.fill(pointer_to(freed->address), poison, freed->size);
        });
    }

    void release_owned() noexcept override {
        if (device.fork.in_child()) return;
        if (adopts) detach();
        owner_.put_back(*this);
        if ((user.exchange(nobody, std::memory_order_acq_rel) & orphaned) != 0) release_orphaned();
    }
    /// After this the program may destroy its stream.
    void detach() noexcept {
        {
            const std::lock_guard queue{frees.lock};
            const std::lock_guard blocks{memory.lock};
            ++memory.epoch;
        }
        const bool had_handles = !handles_.empty();
        retire_handles();
        has_stream = false;
        std::optional<fence> last;
        attempt([&] {
            if (owner_.was_reset()) return;
            const driver_scope here{owner_.device()};
            last = frees.order.mark();
        });
        frees.order.suspend(last);
        if (had_handles && last)
            attempt([&] {
                const driver_scope here{owner_.device()};
                owner_.destroy_handles(false, 0);
            });
    }

    [[nodiscard]] std::uint64_t epoch() {
        const std::lock_guard locked{memory.lock};
        return memory.epoch;
    }
    void add_owner() noexcept {
        const std::lock_guard locked{memory.lock};
        ++memory.owners;
    }
    /// May destroy the device, and this object with it.
    void drop_owner() noexcept {
        std::shared_ptr<device_memory> last;
        const std::lock_guard locked{memory.lock};
        if (--memory.owners == 0) last = std::move(keep_alive_);
    }

    static void require_own_thread(std::uintptr_t thread) {
        if (thread != 0 && thread != this_thread())
            throw usage_error{"this lane was acquired by another thread. Call acquire() on each thread, or use "
                              "make_lane() for a lane that moves between threads."};
    }
    void refuse_in_capture(std::string_view call) const {
        if (in_own_capture)
            throw usage_error{formatted("{} cannot be called on a lane that is being captured. Call it before or "
                                        "after the capture.",
                                        call)};
    }
    /// Waiting for a lane that this thread captures would look like joining the capture, and would not.
    void refuse_in_capture(std::string_view call, const lane_state& awaited) const {
        refuse_in_capture(call);
        if (awaited.owner_.captures.is_capturing_on_this_thread())
            throw usage_error{formatted("{} cannot be called while a lane is being captured on this thread. Call it "
                                        "before or after the capture.",
                                        call)};
    }
    void refuse_in_program_capture(std::string_view call) {
        if (frees.order.is_captured_by_program())
            throw usage_error{formatted("{} cannot be called while the lane's stream is being captured by the "
                                        "program. Call it before or after the capture.",
                                        call)};
    }

    device_memory& owner_;
    std::shared_ptr<device_memory> keep_alive_; ///< for as long as `memory.owners` is not 0
    handle_list handles_;
    // Where the last frees went, under `frees.lock`.
    pool_arena* last_device_owner_ = &device_arena;
    pool_arena* last_pinned_owner_ = &pinned_arena;
};

} // namespace AFFINITY_NAMESPACE::detail
