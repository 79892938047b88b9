// How a worker's measurements are made of single samples.

#include "base/collections.hpp"
#include "tune/worker_pool.hpp"

namespace fusion_cache::tune {
namespace {

/// How long to sample: at least `least` rounds, and up to `most` while time remains.
struct Sampling {
  std::size_t least;
  std::size_t most;
  double seconds;
};
constexpr Sampling kTrial{3, 9, 0.03};
constexpr Sampling kRace{5, 41, 0.25};
/// A kernel this slow is timed well enough by fewer samples.
constexpr double kSlowSeconds = 1;

}  // namespace

Reply Worker::measure(const Command& command, double deadline_seconds) {
  Lookout* const lookout = pool_.setup_.lookout;
  for (;;) {
    if (lookout != nullptr) lookout->await_idle();
    Reply reply = exchange(command, deadline_seconds);
    if (!reply.is_right() || lookout == nullptr || lookout->stayed_idle()) return reply;
  }
}

Reply Worker::sample(const Command& command, double deadline_seconds) {
  using Kind = Command::Kind;
  std::vector<std::uint32_t> slots{command.slot};
  if (command.kind == Kind::Duel && command.slot > 0) slots = {0, command.slot};
  if (command.kind == Kind::Race)
    slots = tabulated(slots_, [](std::size_t i) { return static_cast<std::uint32_t>(i); });
  const Sampling& sampling = command.kind == Kind::Time ? kTrial : kRace;
  const double seconds = sampling.seconds * static_cast<double>(slots.size());

  Reply all{.samples_ns = std::vector<std::vector<double>>(slots.size())};
  double spent = 0;
  for (std::size_t round = 0; round < sampling.most; ++round) {
    if ((round >= sampling.least && spent > seconds) || (round > sampling.least / 2 && spent > kSlowSeconds + seconds))
      break;
    for (std::size_t i = 0; i < slots.size(); ++i) {
      const std::size_t which = (i + round) % slots.size();
      Reply one = measure({Kind::Sample, slots[which]}, deadline_seconds);
      if (!one.is_right()) return one;
      all.samples_ns[which].push_back(one.samples_ns.at(0).at(0));
      spent += last_seconds_;
    }
    if (round == 0 && command.cutoff_ns > 0 && all.samples_ns[0][0] > command.cutoff_ns) break;
  }
  return all;
}

}  // namespace fusion_cache::tune
