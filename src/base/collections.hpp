#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <type_traits>
#include <vector>

namespace fusion_cache {

/// `function` of each item, in order.
template <class Items, class Function>
auto mapped(const Items& items, const Function& function) {
  std::vector<std::decay_t<decltype(function(*std::begin(items)))>> results;
  results.reserve(std::size(items));
  for (const auto& item : items) results.push_back(function(item));
  return results;
}

/// `function` of 0, 1 and so on, `count` times.
template <class Count, class Function>
auto tabulated(Count count, const Function& function) {
  std::vector<std::decay_t<decltype(function(count))>> results;
  results.reserve(static_cast<std::size_t>(count));
  for (Count i = 0; i < count; ++i) results.push_back(function(i));
  return results;
}

template <class Items, class Item>
bool contains(const Items& items, const Item& item) {
  return std::find(std::begin(items), std::end(items), item) != std::end(items);
}

/// The item's position, or the number of items where it is missing.
template <class Items, class Item>
std::size_t position_of(const Items& items, const Item& item) {
  return static_cast<std::size_t>(std::find(std::begin(items), std::end(items), item) - std::begin(items));
}

/// The item's position, after appending it where it was missing.
template <class Item>
std::size_t intern(std::vector<Item>& items, const Item& item) {
  const std::size_t position = position_of(items, item);
  if (position == items.size()) items.push_back(item);
  return position;
}

template <class Item>
void append(std::vector<Item>& items, const std::vector<Item>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

/// The items in [first, last).
template <class Item>
std::vector<Item> part_of(const std::vector<Item>& items, std::size_t first, std::size_t last) {
  return {items.data() + first, items.data() + last};
}

constexpr std::int64_t divide_up(std::int64_t count, std::int64_t step) { return (count + step - 1) / step; }

}  // namespace fusion_cache
