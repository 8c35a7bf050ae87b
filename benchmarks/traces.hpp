#pragma once

// The allocation patterns that every allocator is given: seeded ones, and those recorded from real programs.

#include <cmath>
#include <cstdint>
#include <istream>
#include <random>
#include <stdexcept>
#include <vector>

namespace bench {

inline constexpr std::size_t mib = std::size_t{1} << 20U;

/// Allocates `bytes` into a slot, or frees the slot when `bytes` is 0.
struct operation {
    std::uint32_t slot;
    std::uint32_t bytes;
};

/// One thread's work: `prologue` once, then `cycle` again and again.
struct trace {
    std::size_t slots = 0;
    std::vector<operation> prologue{};
    std::vector<operation> cycle{};
};

class random_source {
public:
    explicit random_source(int seed) : engine_{static_cast<std::uint64_t>(seed) + 1} {}

    double unit() { return static_cast<double>(engine_() >> 11U) * 0x1p-53; }
    std::uint32_t below(std::size_t limit) { return static_cast<std::uint32_t>(engine_() % limit); }
    /// Log-uniform.
    std::uint32_t size(std::size_t largest, double smallest = 256) {
        return static_cast<std::uint32_t>(smallest * std::pow(static_cast<double>(largest) / smallest, unit()));
    }

private:
    std::mt19937_64 engine_;
};

/// Long enough that a branch predictor cannot learn it.
inline constexpr std::size_t cycle_length = std::size_t{1} << 18U;

/// A step frees a random one of `live` blocks and allocates a new one.
inline trace churn(int seed, std::size_t live = 64, std::size_t largest = 16 * mib, double smallest = 256) {
    random_source random{seed};
    trace made{live};
    for (std::uint32_t slot = 0; slot < live; ++slot) made.prologue.push_back({slot, random.size(largest, smallest)});
    while (made.cycle.size() < std::max(cycle_length, 8 * live)) {
        const std::uint32_t slot = random.below(live);
        made.cycle.push_back({slot, 0});
        made.cycle.push_back({slot, random.size(largest, smallest)});
    }
    return made;
}

/// Random blocks are freed only as far as the next one needs to stay within the quota. The second half of the cycle
/// undoes the first.
inline trace nearly_full(int seed, std::size_t quota) {
    random_source random{seed};
    trace made;
    std::vector<operation> live;
    std::vector<std::uint32_t> unused;
    std::vector<operation> undo;
    std::size_t total = 0;
    while (made.cycle.size() < cycle_length / 2) {
        const std::uint32_t bytes = random.size(16 * mib);
        while (total + bytes > quota) {
            std::swap(live[random.below(live.size())], live.back());
            made.cycle.push_back({live.back().slot, 0});
            undo.push_back(live.back());
            unused.push_back(live.back().slot);
            total -= live.back().bytes;
            live.pop_back();
        }
        if (unused.empty()) unused.push_back(static_cast<std::uint32_t>(made.slots++));
        live.push_back({unused.back(), bytes});
        unused.pop_back();
        total += bytes;
        if (!made.cycle.empty()) undo.push_back({live.back().slot, 0});
        (made.cycle.empty() ? made.prologue : made.cycle).push_back(live.back());
    }
    made.cycle.insert(made.cycle.end(), undo.rbegin(), undo.rend());
    return made;
}

/// A front is made while its two children live, and they are freed after it. Fronts grow from about 4 KiB at the
/// leaves to about 64 MiB at the root.
inline void add_front(trace& made, random_source& random, std::uint32_t slot, int height) {
    if (height > 0) {
        const auto children = static_cast<std::uint32_t>(2 * height);
        add_front(made, random, children, height - 1);
        add_front(made, random, children + 1, height - 1);
    }
    made.cycle.push_back({slot, static_cast<std::uint32_t>(4096 * std::pow(2.64, height) * (0.5 + random.unit()))});
    for (int child = 0; child < 2 && height > 0; ++child)
        made.cycle.push_back({static_cast<std::uint32_t>(2 * height + child), 0});
}

inline trace multifrontal(int seed) {
    constexpr int height = 10;
    random_source random{seed};
    trace made{2 * height + 2};
    while (made.cycle.size() < cycle_length) {
        add_front(made, random, 0, height);
        made.cycle.push_back({0, 0});
    }
    return made;
}

/// Reads the format of traces/record.py. What the program left allocated is freed at the end, so the cycle can repeat.
inline trace recorded(std::istream& text) {
    trace made;
    std::vector<std::uint32_t> slot_of, unused;
    std::vector<bool> is_live;
    const auto free = [&](std::size_t block) {
        made.cycle.push_back({unused.emplace_back(slot_of[block]), 0});
        is_live[block] = false;
    };
    char sign = 0;
    for (std::size_t number = 0; text >> sign;) {
        text >> number;
        if (text && sign == '+' && number > 0 && number <= UINT32_MAX) {
            if (unused.empty()) unused.push_back(static_cast<std::uint32_t>(made.slots++));
            made.cycle.push_back({slot_of.emplace_back(unused.back()), static_cast<std::uint32_t>(number)});
            is_live.push_back(true);
            unused.pop_back();
        } else if (text && sign == '-' && number < is_live.size() && is_live[number]) {
            free(number);
        } else {
            throw std::runtime_error{"line " + std::to_string(made.cycle.size() + 1) +
                                     " is neither '+ BYTES', under 4 GiB, nor '- NUMBER' of a live block"};
        }
    }
    if (made.cycle.empty()) throw std::runtime_error{"it is empty"};
    for (std::size_t block = 0; block < is_live.size(); ++block)
        if (is_live[block]) free(block);
    return made;
}

inline std::size_t allocations_in(const trace& steps) {
    std::size_t count = 0;
    for (const operation& next : steps.cycle) count += next.bytes > 0 ? 1 : 0;
    return count;
}

} // namespace bench
