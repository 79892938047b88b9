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
  std::set<opencl::Format> formats = {};  ///< in which it has machine code for every step
};

/// By the device's model.
using Offers = std::map<std::pair<std::string, plan::Variant>, Offer>;

struct Version {
  std::string name;
  Hash id;
  std::string text;
  Offers offers = {};
};

Offer offer_of(const store::Plan& plan, const Contents& contents, store::Store& store, std::string variant) {
  Offer offer{
      std::move(variant), plan.time_ns, 0, {opencl::Format::Native, opencl::Format::Ptx, opencl::Format::Cubin}};
  for (const store::PlanStep& step : plan.steps) {
    if (const store::Tuning* tuning = contents.tuning_of(step)) offer.noise = std::max(offer.noise, tuning->noise);
    const auto stored = mapped(store.list<store::BinaryRecord>(step.source),
                               [](const auto& record) { return record.binary.needs.format; });
    std::erase_if(offer.formats, [&](opencl::Format format) { return !contains(stored, format); });
  }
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
        const Offer offer = offer_of(plan, contents, *store, plan.variant.describe(fusion.dimensions));
        // Several releases may have planned the same thing.
        Offer& kept = version.offers.emplace(std::pair(plan.device, plan.variant), offer).first->second;
        if (offer.time_ns > 0 && (kept.time_ns == 0 || offer.time_ns < kept.time_ns)) kept = offer;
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

const Offer* counterpart(const Offers::key_type& place, const Version& old, const Version* now) {
  if (now == nullptr) return nullptr;
  if (now->offers.contains(place)) return &now->offers.at(place);
  // An edit may change which sizes are worth telling apart.
  for (const auto& [other, offer] : now->offers) {
    if (now->id != old.id && other.first == place.first && other.second.ragged() == place.second.ragged())
      return &offer;
  }
  return nullptr;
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
      const Offer* other = *matched.insert(counterpart(place, old, now)).first;
      report(old, place.first, &offer, other, now != nullptr && now->text != old.text);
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
