#include "search/history.hpp"

#include <cmath>
#include <numeric>
#include <set>

#include "base/collections.hpp"
#include "base/random.hpp"

namespace fusion_cache::search {
namespace {

/// Older ones are forgotten, so that points which are never reported cannot slow the search.
constexpr std::size_t kMostPending = 16;
constexpr std::size_t kMostLatest = 40;

template <class Item>
void push_bounded(std::vector<Item>& items, const Item& item, std::size_t limit) {
  if (items.size() == limit) items.erase(items.begin());
  items.push_back(item);
}

}  // namespace

History::History(std::size_t points) : order_(points), open_count_(points), tried_(points) {
  std::iota(order_.begin(), order_.end(), 0U);
  places_ = order_;
}

void History::give_out(std::size_t point) {
  close(point);
  push_bounded(pending_, point, kMostPending);
}

void History::record(std::size_t point, std::optional<double> time) {
  close(point);
  std::erase(pending_, point);
  if (tried_[point]) {
    const auto is_earlier = [&](const Trial& trial) { return trial.point == point; };
    std::erase_if(ranking_, is_earlier);
    std::erase_if(latest_, is_earlier);
  }
  tried_[point] = true;
  const Trial trial{time && std::isfinite(*time) ? *time : HUGE_VAL, point};
  ranking_.insert(std::ranges::upper_bound(ranking_, trial), trial);
  push_bounded(latest_, trial, kMostLatest);
}

std::vector<std::size_t> History::draw_open(std::size_t count, Random& random) {
  std::vector<std::size_t> points;
  for (std::size_t place = 0; place < std::min(count, open_count_); ++place) {
    swap_places(place, place + random.below(open_count_ - place));
    points.push_back(order_[place]);
  }
  return points;
}

std::vector<std::size_t> History::latest_taken(std::size_t count) const {
  const auto taken = std::span(order_).subspan(open_count_, std::min(count, taken_count()));
  return {taken.begin(), taken.end()};
}

std::vector<Observation> History::observations(std::size_t count, Random& random) const {
  const auto fastest = std::span(ranking_).first(ranking_.size() <= count ? ranking_.size() : count / 3);
  std::set<Trial> chosen(fastest.begin(), fastest.end());
  for (std::size_t i = latest_.size(); i > 0 && chosen.size() < count; --i) chosen.insert(latest_[i - 1]);
  while (chosen.size() < std::min(count, ranking_.size())) chosen.insert(ranking_[random.below(ranking_.size())]);

  std::vector<Observation> observations;
  double last_time = 0;
  for (const auto& [time, point] : chosen) {
    const bool tied = !observations.empty() && time == last_time;
    observations.push_back({point, tied ? observations.back().score : -static_cast<double>(observations.size())});
    last_time = time;
  }
  return observations;
}

void History::close(std::size_t point) {
  if (is_open(point)) swap_places(places_[point], --open_count_);
}

void History::swap_places(std::size_t a, std::size_t b) {
  std::swap(places_[order_[a]], places_[order_[b]]);
  std::swap(order_[a], order_[b]);
}

}  // namespace fusion_cache::search
