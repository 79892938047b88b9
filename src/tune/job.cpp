#include "tune/job.hpp"

#include "base/collections.hpp"
#include "build/pipeline.hpp"
#include "opencl/clblast.hpp"

namespace fusion_cache::tune {
namespace {

using store::Trial;

constexpr double kHopeless = 1.5;
constexpr double kRealGain = 0.99;
constexpr std::size_t kSeedsFromElsewhere = 6;
constexpr std::size_t kSecondChances = 16;
constexpr std::size_t kTrialsBeforeRivals = 24;

/// Buckets apart, in doublings. Another device counts as one more.
double distance(const store::Tuning& a, const store::Tuning& b) {
  double total = a.device == b.device ? 0 : 1;
  for (std::size_t i = 0; i < std::min(a.sizes.size(), b.sizes.size()); ++i) {
    total += std::abs(std::log2(static_cast<double>(a.sizes[i] + 1) / static_cast<double>(b.sizes[i] + 1)));
  }
  return total;
}

std::vector<Trial> fastest_first(std::vector<Trial> trials) {
  std::erase_if(trials, [](const Trial& trial) { return !trial.is_right(); });
  std::ranges::stable_sort(trials, {}, &Trial::time_ns);
  return trials;
}

}  // namespace

Job::Job(const Problem& problem, const opencl::Device& device, store::Catalog& catalog, bool searches,
         double deadline_seconds)
    : problem_(problem),
      catalog_(catalog),
      bytes_(static_cast<double>(problem.shape().bytes())),
      fixed_deadline_(deadline_seconds),
      previous_(problem.stored_tuning(catalog)),
      suite_(problem, device, build::Effort::Thorough) {
  if (!searches) {
    // Its share of a plan still counts.
    if (previous_) best_ns_ = previous_->time_ns;
    return;
  }
  trials_ = catalog.list<Trial>(problem.key());
  const std::vector<std::string> outdated = drop_outdated_trials();
  candidates_ = problem.candidates();
  strategy_ = std::make_unique<search::Strategy>(candidates_.space, problem.key().low, candidates_.prior);
  std::ranges::sort(trials_, {}, &Trial::order);
  const auto configs = mapped(trials_, [](const Trial& trial) { return trial.config; });
  const auto points = candidates_.space.find(configs);
  std::vector<Trial> known;
  for (std::size_t i = 0; i < points.size(); ++i) {
    if (points[i])
      strategy_->report(*points[i], trials_[i].is_right() ? std::optional(trials_[i].time_ns()) : std::nullopt);
    if (points[i] || is_rival(configs[i])) known.push_back(trials_[i]);
  }
  trials_ = std::move(known);
  if (const auto best = ranking(); !best.empty()) {
    best_ns_ = best[0].time_ns();
    trials_at_last_gain_ = std::min<std::size_t>(best[0].order, trials_.size());
  }
  for (const std::string& rival : candidates_.rivals) {
    if (!contains(configs, rival)) rivals_left_.push_back(rival);
  }
  suggest_starting_points(outdated);
}

std::vector<std::string> Job::drop_outdated_trials() {
  const store::Provenance& here = problem_.provenance();
  const auto has_new_family = [&](const Trial& trial) {
    return std::ranges::any_of(problem_.identity().families, [&](const std::string& family) {
      return !contains(previous_->families, family) && trial.config.starts_with(family.substr(0, family.find(' ') + 1));
    });
  };
  const auto is_current = [&](const Trial& trial) {
    if (previous_ && has_new_family(trial)) return false;
    if (!trial.is_right()) return trial.still_fails(here, fixed_deadline_);
    // Format 1 kept the sizes only with the tuning, and named no judge. The finals check such a trial again.
    if (trial.provenance.judge.kind == store::Judge::Kind::Unknown)
      return !previous_ || previous_->sizes == problem_.identity().sizes;
    return trial.provenance.judge.satisfies(here.judge) && trial.sizes == problem_.identity().sizes;
  };
  std::vector<Trial> outdated;
  std::ranges::copy_if(trials_, std::back_inserter(outdated), std::not_fn(is_current));
  if (outdated.empty()) return {};
  std::erase_if(trials_, std::not_fn(is_current));
  catalog_.write([&](store::Store& store) {
    for (const Trial& trial : outdated) store.erase<Trial>(trial.tuning, trial.address().key);
  });
  std::ranges::stable_sort(outdated, {}, &Trial::rank);
  return mapped(outdated, [](const Trial& trial) { return trial.config; });
}

/// The default, then what did best for this kernel in the nearest buckets and on other devices, then what
/// the rules of thumb put next, and then what gets a new chance.
void Job::suggest_starting_points(const std::vector<std::string>& outdated) {
  std::vector<store::Tuning> others = catalog_.list<store::Tuning>(problem_.identity().kernel);
  std::ranges::stable_sort(others, {},
                           [&](const store::Tuning& other) { return distance(other, problem_.identity()); });
  others.resize(std::min(others.size(), kSeedsFromElsewhere / 2));
  std::vector<std::string> configs{problem_.default_config()};
  for (const store::Tuning& other : others) intern(configs, other.config);
  for (const store::Tuning& other : others) {
    const std::vector<Trial> best = fastest_first(catalog_.list<Trial>(other.address().key));
    for (std::size_t i = 0; i < std::min<std::size_t>(best.size(), 3) && configs.size() <= kSeedsFromElsewhere; ++i)
      intern(configs, best[i].config);
  }
  for (const std::string& config : problem_.is_generated() ? problem_.leading_configs() : std::vector<std::string>())
    intern(configs, config);
  for (std::size_t i = 0; i < std::min(outdated.size(), kSecondChances); ++i) intern(configs, outdated[i]);
  suggest(configs);
}

void Job::suggest(const std::vector<std::string>& configs) {
  for (const std::optional<std::size_t>& point : candidates_.space.find(configs)) {
    if (point) strategy_->suggest(*point);
  }
}

bool Job::is_rival(const std::string& config) const { return contains(candidates_.rivals, config); }

double Job::priority(double bandwidth, double stake) const {
  if (!searches() || is_exhausted_ || has_given_up_ || has_had_enough()) return 0;
  // First every default, the largest first.
  if (trials_.empty()) return running_ == 0 ? 1e12 + bytes_ : 1e-9;
  double headroom = 0.5;
  if (problem_.is_bound_by_memory() && best_ns_ > 0) {
    // Well above a copy's speed, the data fits in a cache, and the copy is no limit.
    const double share_of_copy = bytes_ / bandwidth / best_ns_;
    if (share_of_copy < 1.2) headroom = std::clamp(1 - 0.85 * share_of_copy, 0.15, 0.5);
  }
  const auto fruitless = static_cast<double>(trials_.size() - trials_at_last_gain_ + running_);
  return headroom * stake / (8 + fruitless + 0.25 * static_cast<double>(trials_.size()));
}

std::optional<std::string> Job::start_trial(bool time_for_rivals) {
  std::optional<std::string> config;
  if (!put_back_.empty()) {
    config = put_back_.back();
    put_back_.pop_back();
  } else if (time_for_rivals && !rivals_left_.empty() && trials_.size() >= kTrialsBeforeRivals &&
             opencl::has_clblast()) {
    config = rivals_left_.front();
    rivals_left_.erase(rivals_left_.begin());
  } else if (const std::optional<std::size_t> point = strategy_->next()) {
    config = candidates_.space.text(*point);
    points_out_[*config] = *point;
  }
  is_exhausted_ = !config;
  running_ += config ? 1U : 0U;
  return config;
}

void Job::end_trial(const std::optional<Trial>& trial) {
  // An abandoned trial stays counted as running, so that the search is not taken for exhaustive.
  if (!trial) return;
  --running_;
  record(*trial);
  if (is_rival(trial->config)) return;
  strategy_->report(points_out_.extract(trial->config).mapped(),
                    trial->is_right() ? std::optional(trial->time_ns()) : std::nullopt);
  if (!trial->is_right()) return;
  if (best_ns_ == 0 || trial->time_ns() < kRealGain * best_ns_) trials_at_last_gain_ = trials_.size();
  if (best_ns_ == 0 || trial->time_ns() < best_ns_) best_ns_ = trial->time_ns();
}

void Job::put_back(const std::string& config) {
  --running_;
  is_exhausted_ = false;
  put_back_.push_back(config);
}

void Job::meet_group_limit(std::int64_t limit) {
  if (limit >= group_limit_) return;
  group_limit_ = limit;
  if (best_ns_ == 0) suggest(problem_.configs_within(limit));
}

void Job::record(Trial trial) {
  auto place = std::ranges::find(trials_, trial.config, &Trial::config);
  trial.order = place == trials_.end() ? static_cast<std::uint32_t>(trials_.size()) : place->order;
  record_trial(catalog_, problem_, trial, fixed_deadline_);
  if (place == trials_.end()) place = trials_.emplace(place);
  *place = std::move(trial);
}

std::vector<Trial> Job::ranking(bool rivals) const {
  std::vector<Trial> ranked = fastest_first(trials_);
  std::erase_if(ranked, [&](const Trial& trial) { return is_rival(trial.config) != rivals; });
  return ranked;
}

double Job::cutoff_ns() const { return kHopeless * best_ns_; }

double Job::deadline_seconds() const {
  constexpr double kWithNoClue = 60;
  return run_seconds_ > 0 ? 4 + 20 * run_seconds_ : kWithNoClue + best_ns_ * 1e-7;
}

}  // namespace fusion_cache::tune
