#include "base/collections.hpp"
#include "base/text.hpp"
#include "commands.hpp"
#include "contents.hpp"
#include "store/names.hpp"

namespace fusion_cache::cli {
namespace {

/// Past this spread, the samples excuse a slowdown only because they say little.
constexpr double kMostTrustedNoise = 0.25;

/// What a cache offers for one fusion, variant and device.
struct Offer {
  std::string variant;
  double time_ns = 0;
  double noise = 0;
  std::set<opencl::Format> formats = {};                    ///< in which it has machine code for every step
  std::map<Hash, std::vector<std::int64_t>> timed_at = {};  ///< by kernel
  Hash generator = {};
};

/// The device's model, and the variant.
using Place = std::pair<std::string, plan::Variant>;
/// A place has several where drivers reported different limits, or where releases differ in their buckets.
using Offers = std::multimap<Place, Offer>;

struct Version {
  std::string name;
  Hash id;
  std::string text;
  Offers offers = {};
};

Offer offer_of(const store::Plan& plan, const Contents& contents, store::Store& store, std::string variant) {
  Offer offer{
      std::move(variant), plan.time_ns, 0, {opencl::Format::Native, opencl::Format::Ptx, opencl::Format::Cubin}};
  for (const store::PlanStep* step : plan.needed_steps()) {
    if (const store::Tuning* tuning = contents.tuning_of(*step)) {
      offer.noise = std::max(offer.noise, tuning->noise);
      offer.timed_at[step->kernel] = tuning->sizes;
    }
    const auto stored = mapped(store.list<store::BinaryRecord>(step->source),
                               [](const auto& record) { return record.binary.needs.format; });
    std::erase_if(offer.formats, [&](opencl::Format format) { return !contains(stored, format); });
  }
  offer.generator = plan.generator;
  return offer;
}

/// What programs can still ask a cache for: its fusions, without the superseded ones.
class Side {
 public:
  explicit Side(const std::string& path) {
    const auto store = open_existing(path);
    const Contents contents(*store);
    for (const Contents::Fusion& fusion : contents.fusions) {
      if (store::is_superseded(fusion.name, fusion.id)) continue;
      Version& version = by_name_.emplace(fusion.name, Version{fusion.name, fusion.id, fusion.text})->second;
      by_id_[fusion.id] = &version;
      for (const store::Plan& plan : fusion.plans) {
        version.offers.emplace(Place(plan.device, plan.variant),
                               offer_of(plan, contents, *store, plan.variant.describe(fusion.dimensions)));
      }
    }
  }

  [[nodiscard]] const std::multimap<std::string, Version>& versions() const { return by_name_; }
  [[nodiscard]] std::size_t holders(const std::string& name) const { return by_name_.count(name); }

  /// An edited fusion is followed by its name, and a renamed one by its ID.
  [[nodiscard]] const Version* successor(const Version& old) const {
    if (holders(old.name) == 1) return &by_name_.find(old.name)->second;
    return by_id_.contains(old.id) ? by_id_.at(old.id) : nullptr;
  }

 private:
  std::multimap<std::string, Version> by_name_;
  std::map<Hash, const Version*> by_id_;
};

/// The offer of a region that serves all of the place, a tuned one if there is any; or null.
const Offer* region_around(const Place& place, const Version& version) {
  const Offer* found = nullptr;
  for (const auto& [other, offer] : version.offers) {
    const bool serves = other.first == place.first && other.second.is_region() && other.second.holds(place.second);
    if (serves && (found == nullptr || found->time_ns == 0)) found = &offer;
  }
  return found;
}

/// What the new cache would launch in place of an old offer: the plan for the same driver's limits, and any for limits
/// that the old cache does not know.
std::vector<const Offer*> counterparts(const Place& place, const Offer& offer, const Version& old, const Version* now) {
  std::vector<const Offer*> found;
  if (now == nullptr) return {nullptr};
  const auto [first, last] = old.offers.equal_range(place);
  // An edit may change which sizes are worth telling apart.
  const bool is_loose = now->id != old.id && !now->offers.contains(place);
  for (const auto& [other, candidate] : now->offers) {
    if (other != place && !(is_loose && other.first == place.first && other.second.ragged() == place.second.ragged()))
      continue;
    const Hash& generator = candidate.generator;
    if (generator == offer.generator ||
        std::none_of(first, last, [&](const auto& entry) { return entry.second.generator == generator; }))
      found.push_back(&candidate);
  }
  if (is_loose) found.resize(std::min<std::size_t>(found.size(), 1));
  // A stale plan that was dropped is no loss, where its place still has another.
  if (found.empty() && !now->offers.contains(place)) found.push_back(region_around(place, *now));
  return found;
}

/// An edit gives kernels new IDs, so then the sizes are compared as sets.
bool were_timed_alike(const Offer& old, const Offer& now) {
  const auto sizes_in = [](const Offer& offer) {
    std::set<std::int64_t> all;
    for (const auto& [kernel, sizes] : offer.timed_at) all.insert(sizes.begin(), sizes.end());
    return all;
  };
  for (const auto& [kernel, sizes] : old.timed_at) {
    if (now.timed_at.contains(kernel) && now.timed_at.at(kernel) != sizes) return false;
  }
  const std::set<std::int64_t> before = sizes_in(old);
  const std::set<std::int64_t> after = sizes_in(now);
  return std::ranges::includes(before, after) || std::ranges::includes(after, before);
}

struct Change {
  std::string_view word;
  bool fails;
};

/// Either side may be null.
Change compare(const Offer* old, const Offer* now, double allowed) {
  if (old == nullptr) return {"new", false};
  if (now == nullptr) return {"lost", true};
  if (!std::ranges::includes(now->formats, old->formats)) return {"lost machine code", true};
  if (old->time_ns > 0 && now->time_ns == 0) return {"lost tuning", true};
  if (old->time_ns == 0) return {now->time_ns > 0 ? "now tuned" : "same", false};
  if (!were_timed_alike(*old, *now)) return {"timed at other sizes", false};
  const double noise = std::max(old->noise, now->noise);
  if (now->time_ns > old->time_ns * (1 + allowed + noise)) return {"slower", true};
  if (now->time_ns > old->time_ns * (1 + allowed + kMostTrustedNoise)) return {"too noisy to judge", false};
  return {now->time_ns * (1 + allowed + noise) < old->time_ns ? "faster" : "same", false};
}

double parse_percent(const std::string& text) {
  const std::optional<double> percent =
      parse_number<double>(std::string_view(text).substr(0, text.size() - (text.ends_with('%') ? 1 : 0)));
  const bool may_be_fraction = percent && *percent > 0 && *percent < 1 && !text.ends_with('%');
  if (!percent || !(*percent >= 0) || may_be_fraction)
    refuse("--max-slowdown needs a percentage such as 10%, not '{}'", text);
  return *percent / 100;
}

}  // namespace

int diff_command(const Arguments& arguments) {
  const double allowed = parse_percent(arguments.max_slowdown);
  const Side before(arguments.files.at(0));
  const Side after(arguments.files.at(1));

  Table table({"fusion", "variant", "device", "old>", "new>", "speed>", "change"});
  Json changes = Json::array();
  std::size_t compared = 0;
  std::size_t failures = 0;
  const auto report = [&](const Version& version, const std::string& model, const Offer* old, const Offer* now,
                          bool is_edited) {
    ++compared;
    const std::size_t holders = before.holders(version.name);
    const Change change = holders == 1 && after.holders(version.name) > 1 ? Change{"name is ambiguous", true}
                                                                          : compare(old, now, allowed);
    if (change.word == "same" && !is_edited) return;
    failures += change.fails ? 1 : 0;
    const std::string& variant = (now != nullptr ? now : old)->variant;
    const double old_ns = old != nullptr ? old->time_ns : 0;
    const double new_ns = now != nullptr ? now->time_ns : 0;
    table.add({version.name, variant, model, duration_or_dash(old_ns), duration_or_dash(new_ns),
               speedup(old_ns, new_ns),
               change.word == "same" ? "edited" : fmt::format("{}{}", is_edited ? "edited, " : "", change.word)});
    changes.push_back({{"name", version.name},
                       {"id", version.id.hex()},
                       {"variant", variant},
                       {"model", model},
                       {"old_us", microseconds(old_ns)},
                       {"new_us", microseconds(new_ns)},
                       {"change", change.word},
                       {"edited", is_edited},
                       {"regression", change.fails}});
  };
  std::set<const Offer*> matched;
  for (const auto& [name, old] : before.versions()) {
    const Version* now = after.successor(old);
    for (const auto& [place, offer] : old.offers) {
      for (const Offer* other : counterparts(place, offer, old, now)) {
        matched.insert(other);
        report(old, place.first, &offer, other, now != nullptr && now->text != old.text);
      }
    }
  }
  for (const auto& [name, now] : after.versions()) {
    for (const auto& [place, offer] : now.offers) {
      if (!matched.contains(&offer)) report(now, place.first, nullptr, &offer, false);
    }
  }
  if (arguments.json) {
    print_json({{"compared", compared}, {"regressions", failures}, {"changes", changes}});
  } else {
    if (!table.is_empty()) arguments.markdown ? table.print_markdown() : table.print();
    fmt::print("{}{} compared: {} changed, {}.\n", table.is_empty() ? "" : "\n", counted(compared, "variant"),
               changes.size(), counted(failures, "regression"));
  }
  return failures > 0 ? 1 : 0;
}

}  // namespace fusion_cache::cli
