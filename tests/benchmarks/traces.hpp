#pragma once

// The seeded allocation patterns that every allocator is given.

#include <cmath>
#include <cstdint>
#include <random>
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

class dice {
public:
    explicit dice(int seed) : engine_{static_cast<std::uint64_t>(seed) + 1} {}

    double unit() { return static_cast<double>(engine_() >> 11U) * 0x1p-53; }
    std::uint32_t below(std::size_t limit) { return static_cast<std::uint32_t>(engine_() % limit); }
    /// Log-uniform from 256 B to `largest`.
    std::uint32_t size(std::size_t largest) {
        return static_cast<std::uint32_t>(256 * std::pow(static_cast<double>(largest) / 256, unit()));
    }

private:
    std::mt19937_64 engine_;
};

/// Long enough that a branch predictor cannot learn it.
inline constexpr std::size_t cycle_length = std::size_t{1} << 18U;

/// A step frees a random one of `live` blocks and allocates a new one.
inline trace churn(int seed, std::size_t live = 64, std::size_t largest = 16 * mib) {
    dice random{seed};
    trace made{live};
    for (std::uint32_t slot = 0; slot < live; ++slot) made.prologue.push_back({slot, random.size(largest)});
    while (made.cycle.size() < std::max(cycle_length, 8 * live)) {
        const std::uint32_t slot = random.below(live);
        made.cycle.push_back({slot, 0});
        made.cycle.push_back({slot, random.size(largest)});
    }
    return made;
}

/// Random blocks are freed only as far as the next one needs to stay within the quota. The second half of the cycle
/// undoes the first.
inline trace nearly_full(int seed, std::size_t quota) {
    dice random{seed};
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
inline void add_front(trace& made, dice& random, std::uint32_t slot, int height) {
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
    dice random{seed};
    trace made{2 * height + 2};
    while (made.cycle.size() < cycle_length) {
        add_front(made, random, 0, height);
        made.cycle.push_back({0, 0});
    }
    return made;
}

} // namespace bench
