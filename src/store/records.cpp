#include "store/records.hpp"

#include "base/statistics.hpp"

namespace fusion_cache::store {

std::string_view name_of(Outcome outcome) {
  switch (outcome) {
    case Outcome::Right: return "ok";
    case Outcome::BuildFailed: return "build failed";
    case Outcome::LaunchFailed: return "launch failed";
    case Outcome::Wrong: return "wrong";
    case Outcome::Crashed: return "crashed";
    case Outcome::TimedOut: return "timed out";
  }
  return "unknown";
}

double Trial::time_ns() const { return median(samples_ns); }

}  // namespace fusion_cache::store
