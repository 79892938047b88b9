#include "search/neighbours.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/random.hpp"

namespace fusion_cache::search {
namespace {

constexpr std::uint32_t kEmpty = std::numeric_limits<std::uint32_t>::max();
constexpr std::size_t kMostValues = 32;

}  // namespace

Neighbours::Neighbours(const Space& space) : space_(space), slots_(std::bit_ceil(2 * space.size() + 1), kEmpty) {
  for (std::size_t i = 0; i < space.parameters().size(); ++i) {
    if (space.parameters()[i].values.size() > 1) varying_.push_back(i);
  }
  for (std::size_t point = 0; point < space.size(); ++point) {
    slots_[slot_of(space.choices(point))] = static_cast<std::uint32_t>(point);
  }
}

std::vector<std::size_t> Neighbours::adjacent(std::size_t point, Random& random) const {
  std::vector<std::size_t> points;
  std::vector<Space::Choice> moved(space_.choices(point).begin(), space_.choices(point).end());
  for (const std::size_t parameter : varying_) {
    const std::size_t count = space_.parameters()[parameter].values.size();
    const Space::Choice own = moved[parameter];
    for (std::size_t i = 0; i < std::min(count, kMostValues); ++i) {
      const std::size_t nearest = (own + count + i - kMostValues / 4) % count;
      const std::size_t value = count <= kMostValues ? i : i <= kMostValues / 2 ? nearest : random.below(count);
      moved[parameter] = static_cast<Space::Choice>(value);
      if (value != own) add_if_legal(moved, points);
    }
    moved[parameter] = own;
  }
  return points;
}

std::vector<std::size_t> Neighbours::nearby(std::size_t point, std::size_t attempts, Random& random) const {
  std::vector<std::size_t> points;
  std::vector<Space::Choice> moved;
  for (std::size_t attempt = 0; attempt < attempts && !varying_.empty(); ++attempt) {
    moved.assign(space_.choices(point).begin(), space_.choices(point).end());
    for (std::size_t move = 0; move < 2 + attempt % 2; ++move) {
      const std::size_t parameter = varying_[random.below(varying_.size())];
      const std::size_t count = space_.parameters()[parameter].values.size();
      moved[parameter] = static_cast<Space::Choice>((moved[parameter] + 1 + random.below(count - 1)) % count);
    }
    add_if_legal(moved, points);
  }
  return points;
}

std::size_t Neighbours::slot_of(Choices choices) const {
  std::uint64_t key = 0;
  for (const Space::Choice choice : choices) key = key * 0x100000001B3 + choice;
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = scramble(key) & mask;
  while (slots_[slot] != kEmpty && !std::ranges::equal(space_.choices(slots_[slot]), choices)) slot = (slot + 1) & mask;
  return slot;
}

void Neighbours::add_if_legal(Choices choices, std::vector<std::size_t>& points) const {
  if (const std::uint32_t point = slots_[slot_of(choices)]; point != kEmpty) points.push_back(point);
}

}  // namespace fusion_cache::search
