#pragma once

#include <affinity/api/version.hpp>

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <vector>

// The core's one sort and one index of names. Each instance of the standard ones costs every program a second to
// compile.
namespace AFFINITY_NAMESPACE::detail {

[[nodiscard, gnu::noinline]] inline std::vector<std::size_t>
sorted_positions(std::size_t count, const std::function<bool(std::size_t, std::size_t)>& less) {
    std::vector<std::size_t> positions(count);
    std::iota(positions.begin(), positions.end(), 0);
    std::sort(positions.begin(), positions.end(), [&](std::size_t left, std::size_t right) {
        return left < right ? !less(right, left) : less(left, right);
    });
    return positions;
}

/// Stable, and ascending by `key(item)`.
template <class Item, class Key = std::identity>
void sort_by(std::vector<Item>& items, Key key = {}) {
    const auto less = [&](const Item& left, const Item& right) {
        return std::invoke(key, left) < std::invoke(key, right);
    };
    if (std::is_sorted(items.begin(), items.end(), less)) return;
    std::vector<Item> sorted;
    for (const std::size_t position : sorted_positions(
             items.size(), [&](std::size_t left, std::size_t right) { return less(items[left], items[right]); }))
        sorted.push_back(std::move(items[position]));
    items.swap(sorted);
}

/// Ascending, and each once.
[[nodiscard]] inline std::vector<int> sorted_set(std::vector<int> numbers) {
    sort_by(numbers);
    numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
    return numbers;
}

/// Numbers names from 0, in the order in which they first come.
class name_index {
public:
    [[gnu::noinline]] std::size_t number_of(const std::string& name) {
        return numbers_.try_emplace(name, numbers_.size()).first->second;
    }
    [[nodiscard]] std::size_t size() const { return numbers_.size(); }

private:
    std::map<std::string, std::size_t> numbers_;
};

} // namespace AFFINITY_NAMESPACE::detail
