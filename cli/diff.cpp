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
  std::string name;
  std::string text;
  std::string variant;
  double time_ns = 0;
  double noise = 0;
  bool has_machine_code = true;
};

struct Place {
  Hash id;
  std::string model;
  plan::Variant variant;
  auto operator<=>(const Place&) const = default;
};

struct Side {
  explicit Side(const std::string& path) {
    const auto store = open_existing(path);
    const Contents contents(*store);
    for (const Contents::Fusion& fusion : contents.fusions) {
      holders[fusion.name].insert(fusion.id);
      for (const store::Plan& plan : fusion.plans) {
        Offer offer{fusion.name,  fusion.text, plan.variant.describe(fusion.dimensions),
                    plan.time_ns, 0,           has_machine_code(*store, plan)};
        for (const store::Step& step : plan.steps) {
          if (const store::Tuning* tuning = contents.tuning_of(step))
            offer.noise = std::max(offer.noise, tuning->noise);
        }
        // Several releases may have planned the same thing.
        const auto [entry, is_new] = offers.emplace(Place{fusion.id, plan.device, plan.variant}, offer);
        if (!is_new && offer.time_ns > 0 && (entry->second.time_ns == 0 || offer.time_ns < entry->second.time_ns))
          entry->second = offer;
      }
    }
  }

  [[nodiscard]] std::size_t holder_count(const std::string& name) const {
    return holders.contains(name) ? holders.at(name).size() : 0;
  }

  /// What now serves in place of an old offer. An edited fusion is followed by its name.
  [[nodiscard]] const Offer* successor(Place place, const std::string& name) const {
    const bool is_edit = holder_count(name) == 1 && !holders.at(name).contains(place.id);
    if (is_edit) place.id = *holders.at(name).begin();
    if (offers.contains(place)) return &offers.at(place);
    // An edit may change which sizes are worth telling apart.
    for (auto offer = offers.lower_bound({place.id, place.model, {{}, false}});
         offer != offers.end() && offer->first.id == place.id; ++offer) {
      const plan::Variant& variant = offer->first.variant;
      if (is_edit && offer->first.model == place.model && variant.ragged() == place.variant.ragged())
        return &offer->second;
    }
    return nullptr;
  }

  std::map<Place, Offer> offers;
  store::Holders holders;
};

struct Change {
  std::string_view word;
  bool fails;
};

/// Either side may be null.
Change compare(const Offer* old, const Offer* now, double allowed) {
  if (old == nullptr) return {"new", false};
  if (now == nullptr) return {"lost", true};
  if (old->has_machine_code && !now->has_machine_code) return {"lost machine code", true};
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
  const auto judge = [&](const Place& place, const Offer* old, const Offer* now) {
    ++compared;
    const Offer& offer = now != nullptr ? *now : *old;
    const bool became_ambiguous =
        after.holder_count(offer.name) > std::max<std::size_t>(before.holder_count(offer.name), 1) &&
        before.holder_count(offer.name) > 0;
    const Change change = became_ambiguous ? Change{"name is ambiguous", true} : compare(old, now, allowed);
    const bool is_edited = old != nullptr && now != nullptr && old->text != now->text;
    if (change.word == "same" && !is_edited) return;
    failures += change.fails ? 1 : 0;
    const double old_ns = old != nullptr ? old->time_ns : 0;
    const double new_ns = now != nullptr ? now->time_ns : 0;
    table.add({offer.name, offer.variant, place.model, duration_or_dash(old_ns), duration_or_dash(new_ns),
               speedup(old_ns, new_ns),
               change.word == "same" ? "edited" : fmt::format("{}{}", is_edited ? "edited, " : "", change.word)});
    changes.push_back({{"name", offer.name},
                       {"id", place.id.hex()},
                       {"variant", offer.variant},
                       {"model", place.model},
                       {"old_us", microseconds(old_ns)},
                       {"new_us", microseconds(new_ns)},
                       {"change", change.word},
                       {"edited", is_edited},
                       {"regression", change.fails}});
  };
  std::set<const Offer*> matched;
  for (const auto& [place, old] : before.offers) {
    const Offer* now = after.successor(place, old.name);
    // An earlier version may go, and is not new if it stays.
    if (now != nullptr || !store::is_superseded(old.name, place.id)) judge(place, &old, now);
    matched.insert(now);
  }
  for (const auto& [place, now] : after.offers) {
    if (!matched.contains(&now) && !before.offers.contains(place)) judge(place, nullptr, &now);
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
