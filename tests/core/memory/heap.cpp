#include <affinity/detail/heap.hpp>

#include <doctest/doctest.h>

#include <algorithm>
#include <map>
#include <random>

namespace heap_test {
namespace {

using affinity::detail::block;
using affinity::detail::chunk;
using affinity::detail::heap;
using affinity::detail::largest_size;
using affinity::detail::pointer_to;

constexpr std::uintptr_t base = 0x7000'0000'0000;
constexpr std::size_t unit = affinity::detail::block_alignment;

block* take(heap& blocks, std::size_t size) {
    block* found = blocks.best_fit(size, largest_size);
    return found != nullptr ? blocks.take(found, size) : nullptr;
}

/// The largest gap between the `live` blocks of one chunk that starts at `base`.
std::size_t largest_gap(const std::map<std::uintptr_t, std::size_t>& live, std::size_t chunk_size) {
    std::size_t largest = 0;
    std::uintptr_t end = base;
    for (const auto& [address, size] : live) {
        REQUIRE(address >= end);
        largest = std::max(largest, address - end);
        end = address + size;
    }
    REQUIRE(end <= base + chunk_size);
    return std::max(largest, base + chunk_size - end);
}

TEST_CASE("freed neighbours merge in any order") {
    std::array order{0U, 1U, 2U};
    do {
        heap blocks;
        chunk only{base, 3 * unit};
        blocks.add(only);
        const std::array taken{take(blocks, unit), take(blocks, unit), take(blocks, unit)};
        CHECK(take(blocks, unit) == nullptr);
        for (const unsigned index : order) {
            CHECK_FALSE(only.is_empty());
            blocks.free(taken.at(index));
        }
        CHECK(only.is_empty());
    } while (std::next_permutation(order.begin(), order.end()));
}

TEST_CASE("chunks whose addresses touch never merge") {
    heap blocks;
    std::array chunks{chunk{base, 4 * unit}, chunk{base + 4 * unit, 4 * unit}};
    for (chunk& each : chunks) blocks.add(each);
    blocks.free(take(blocks, 4 * unit));
    CHECK(take(blocks, 5 * unit) == nullptr);
}

TEST_CASE("a search passes over chunks that are larger than its limit") {
    heap blocks;
    chunk large{base, 100 * affinity::detail::mib};
    blocks.add(large);
    CHECK(blocks.best_fit(unit, large.size - 1) == nullptr);
    CHECK(blocks.quick_fit(unit) == nullptr);
    CHECK(blocks.best_fit(unit, large.size) == large.first);
}

TEST_CASE("only the start of one of the program's blocks is found") {
    heap blocks;
    chunk only{base, 8 * unit};
    blocks.add(only);
    block* live = take(blocks, 2 * unit);
    CHECK(blocks.find(pointer_to(base)) == nullptr);
    blocks.publish(live, block::state::pointer);
    CHECK(blocks.find(pointer_to(base)) == live);
    for (const std::uintptr_t address : {std::uintptr_t{0}, base + 1, base + unit, base + 2 * unit})
        CHECK(blocks.find(pointer_to(address)) == nullptr);
    heap::withdraw(live);
    CHECK(blocks.find(pointer_to(base)) == nullptr);
}

TEST_CASE("a block of the largest size has a bin") {
    heap blocks;
    chunk largest{base, largest_size};
    blocks.add(largest);
    CHECK(take(blocks, largest_size) != nullptr);
}

TEST_CASE("a heap refuses only what no gap holds") {
    heap blocks;
    chunk only{base, 20'000 * unit};
    blocks.add(only);
    std::map<std::uintptr_t, std::size_t> live;
    std::mt19937 random{1};
    std::size_t refusals = 0;
    for (int step = 0; step < 4000; ++step) {
        if (random() % 5 < 3 || live.empty()) {
            const std::size_t size = (1 + random() % (1U << random() % 11)) * unit;
            block* taken = take(blocks, size);
            REQUIRE((taken != nullptr) == (size <= largest_gap(live, only.size)));
            refusals += taken == nullptr ? 1 : 0;
            if (taken == nullptr) continue;
            blocks.publish(taken, block::state::pointer);
            REQUIRE(live.emplace(taken->address, size).second);
            continue;
        }
        const auto chosen = std::next(live.begin(), static_cast<std::ptrdiff_t>(random() % live.size()));
        block* found = blocks.find(pointer_to(chosen->first));
        REQUIRE((found != nullptr && found->size == chosen->second));
        heap::withdraw(found);
        blocks.free(found);
        live.erase(chosen);
    }
    CHECK(refusals > 100);
}

} // namespace
} // namespace heap_test
