#include "tune/contest.hpp"

#include <cmath>
#include "base/collections.hpp"

namespace fusion_cache::tune {
namespace {

/// A search seldom gains this much after its first trials.
constexpr double kHopelessLag = 1.5;
constexpr std::size_t kTrialsBeforeJudging = 3;

/// The root keeps a plan that takes a millisecond from starving one that takes ten microseconds.
double weight_of(double plan_ns) { return std::pow(std::max(plan_ns, 1e3), 0.25); }

}  // namespace

std::map<const Problem*, double> stakes_of(std::span<const Contest> contests, const std::deque<Job>& jobs) {
  std::map<const Problem*, double> times;
  for (const Job& job : jobs) times[&job.problem()] = job.best_ns();
  std::map<const Problem*, double> stakes;
  for (const Contest& contest : contests) {
    for (const std::vector<const Problem*>& cut : contest.cuts) {
      std::map<const Problem*, double> spent;
      double total = 0;
      for (const Problem* kernel : cut) {
        spent[kernel] += times[kernel];
        total += times[kernel];
      }
      for (const auto& [kernel, time_ns] : spent) {
        if (time_ns > 0) stakes[kernel] = std::max(stakes[kernel], time_ns / total * weight_of(total));
      }
    }
  }
  for (const auto& [kernel, time_ns] : times) stakes.try_emplace(kernel, weight_of(time_ns));
  return stakes;
}

std::set<const Problem*> outrun_kernels(std::span<const Contest> contests, const std::deque<Job>& jobs) {
  if (std::ranges::all_of(contests, [](const Contest& contest) { return contest.cuts.size() < 2; })) return {};
  std::map<const Problem*, double> times;
  for (const Job& job : jobs)
    times[&job.problem()] = job.best_ns() > 0 && job.trials().size() >= kTrialsBeforeJudging ? job.best_ns() : NAN;

  std::set<const Problem*> outrun;
  std::set<const Problem*> needed;
  for (const Contest& contest : contests) {
    // Kernels that two cuts share say nothing about them. An unknown time makes the comparison false.
    const auto time_apart = [&](const std::vector<const Problem*>& cut, const std::vector<const Problem*>& other) {
      double total = 0;
      for (const Problem* kernel : cut) total += contains(other, kernel) ? 0 : times.at(kernel);
      return total;
    };
    for (const std::vector<const Problem*>& cut : contest.cuts) {
      const bool lags = std::ranges::any_of(contest.cuts, [&](const auto& other) {
        return time_apart(cut, other) > kHopelessLag * time_apart(other, cut);
      });
      (lags ? outrun : needed).insert(cut.begin(), cut.end());
    }
  }
  std::erase_if(outrun, [&](const Problem* kernel) { return needed.contains(kernel); });
  return outrun;
}

}  // namespace fusion_cache::tune
