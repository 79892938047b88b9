#include "runtime/narrowing.hpp"

#include <set>

namespace fusion_cache::runtime {
namespace {

/// A kernel with less of a plan's time is not worth splitting.
constexpr double kLeastShare = 0.05;
/// Of the budget, for the halves of the ranges, and for the halves of those that gained.
constexpr std::array kRoundShares{0.7, 0.3};

std::vector<const build::Problem*> slowest_kernels(const Draft& draft, store::Catalog& catalog) {
  std::map<const build::Problem*, double> uses;
  for (const Draft::Part& part : std::span(draft.parts()).subspan(draft.skipped_steps())) {
    for (const build::Problem* piece : part.pieces) ++uses[piece];
  }
  double total = 0;
  for (auto& [piece, time_ns] : uses)
    total += time_ns *= piece->stored_tuning(catalog).value_or(store::Tuning{}).time_ns;
  std::vector<const build::Problem*> slowest;
  for (const build::Problem* piece : draft.problems()) {
    if (const auto use = uses.extract(piece); use && use.mapped() > kLeastShare * total) slowest.push_back(piece);
  }
  return slowest;
}

}  // namespace

bool can_narrow(const std::vector<Draft*>& drafts) {
  return std::ranges::any_of(drafts, [](const Draft* draft) {
    return std::ranges::any_of(draft->parts(),
                               [](const Draft::Part& part) { return !narrower_pieces(*part.typical).empty(); });
  });
}

void tune_narrower_pieces(const opencl::Device& device, store::Catalog& catalog, const std::vector<Draft*>& drafts,
                          Problems& problems, tune::Options options, tune::Totals& totals) {
  const double seconds = options.budget_seconds;
  std::set<const build::Problem*> tried;
  for (const double share : kRoundShares) {
    std::vector<tune::Task> tasks;
    for (const Draft* draft : drafts) {
      for (const build::Problem* wider : slowest_kernels(*draft, catalog)) {
        if (!totals.built.contains(wider->key()) || !tried.insert(wider).second) continue;
        for (const Piece& piece : narrower_pieces(*wider)) {
          build::Problem* narrower = problem_for(piece, *wider, device, problems);
          if (std::ranges::count(tasks, narrower, &tune::Task::problem) == 0)
            tasks.push_back({narrower, true, tune::Wider{wider, totals.built.at(wider->key()).config}});
        }
      }
    }
    options.budget_seconds = seconds * share;
    totals.add(tune::tune(device, catalog, tasks, options));
    for (Draft* draft : drafts) draft->add_narrower_pieces(device, problems, catalog);
  }
}

}  // namespace fusion_cache::runtime
