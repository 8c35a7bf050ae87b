#pragma once

#include <affinity/backends/simulator/simulated.hpp>
#include <affinity/detail/thread.hpp>

#include <cstring>

namespace AFFINITY_NAMESPACE::detail {

/// What a GPU runtime keeps for each thread. All zeros is a new thread's state.
struct simulated_thread_state {
    int ordinal;
    bool has_device;
    bool runs_work;            ///< it is inside a kernel or a callback
    std::uint8_t capture_mode; ///< a `simulated::capture_mode`
};

/// The threads of one simulated process. A state is stored in place of a pointer, so there is nothing to free.
class simulated_threads {
public:
    [[nodiscard]] simulated_thread_state own() const {
        static_assert(sizeof(simulated_thread_state) == sizeof(void*));
        const void* const stored = slot_.get();
        simulated_thread_state state{};
        std::memcpy(&state, &stored, sizeof state);
        return state;
    }

    /// Sets one field of the calling thread's state, and gives its old value.
    template <class Value>
    Value exchange(Value simulated_thread_state::*field, Value value) const {
        simulated_thread_state state = own();
        std::swap(state.*field, value);
        const void* stored = nullptr;
        std::memcpy(&stored, &state, sizeof state);
        slot_.set(stored);
        return value;
    }

private:
    thread_slot slot_;
};

} // namespace AFFINITY_NAMESPACE::detail
