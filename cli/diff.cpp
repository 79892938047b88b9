#include "base/collections.hpp"
#include "base/text.hpp"
#include "commands.hpp"
#include "contents.hpp"

namespace fusion_cache::cli {
namespace {

/// What a cache offers for one fusion, variant and device.
struct Offer {
  std::string name;
  std::string variant;
  double time_ns = 0;
  double noise = 0;
  bool has_machine_code = true;
};

using Offers = std::map<std::tuple<Hash, std::string, plan::Variant>, Offer>;

Offers offers_of(const std::string& path) {
  const auto store = open_existing(path);
  const Contents contents(*store);
  Offers offers;
  for (const Contents::Fusion& fusion : contents.fusions) {
    for (const store::Plan& plan : fusion.plans) {
      Offer offer{fusion.name, plan.variant.describe(fusion.dimensions), plan.time_ns};
      for (const store::Step& step : plan.steps) {
        if (const store::Tuning* tuning = contents.tuning_of(step)) offer.noise = std::max(offer.noise, tuning->noise);
        offer.has_machine_code = offer.has_machine_code && !store->list<store::BinaryRecord>(step.source).empty();
      }
      // Several releases may have planned the same thing.
      const auto [entry, is_new] = offers.emplace(std::tuple(fusion.id, plan.device, plan.variant), offer);
      if (!is_new && offer.time_ns > 0 && (entry->second.time_ns == 0 || offer.time_ns < entry->second.time_ns))
        entry->second = offer;
    }
  }
  return offers;
}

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
  const double margin = 1 + allowed + std::max(old->noise, now->noise);
  if (now->time_ns > old->time_ns * margin) return {"slower", true};
  return {now->time_ns * margin < old->time_ns ? "faster" : "same", false};
}

double parse_percent(const std::string& text) {
  const std::optional<double> percent =
      parse_number<double>(std::string_view(text).substr(0, text.size() - (text.ends_with('%') ? 1 : 0)));
  if (!percent || !(*percent >= 0)) refuse("--max-slowdown needs a percentage such as 10%, not '{}'", text);
  return *percent / 100;
}

}  // namespace

int diff_command(const Arguments& arguments) {
  const double allowed = parse_percent(arguments.max_slowdown);
  const Offers before = offers_of(arguments.files.at(0));
  const Offers after = offers_of(arguments.files.at(1));
  Offers all = after;
  all.insert(before.begin(), before.end());

  Table table({"fusion", "variant", "device", "old>", "new>", "speed>", "change"});
  Json changes = Json::array();
  std::size_t failures = 0;
  for (const auto& entry : all) {
    const auto find = [&](const Offers& offers) {
      return offers.contains(entry.first) ? &offers.at(entry.first) : nullptr;
    };
    const auto time_in = [&](const Offers& offers) { return find(offers) != nullptr ? find(offers)->time_ns : 0; };
    const Change change = compare(find(before), find(after), allowed);
    if (change.word == "same") continue;
    failures += change.fails ? 1 : 0;
    const Offer& offer = entry.second;
    const std::string& device = std::get<1>(entry.first);
    table.add({offer.name, offer.variant, device, duration_or_dash(time_in(before)), duration_or_dash(time_in(after)),
               speedup(time_in(before), time_in(after)), std::string(change.word)});
    changes.push_back({{"name", offer.name},
                       {"id", std::get<0>(entry.first).hex()},
                       {"variant", offer.variant},
                       {"device", device},
                       {"old_us", time_in(before) / 1e3},
                       {"new_us", time_in(after) / 1e3},
                       {"change", change.word},
                       {"regression", change.fails}});
  }
  if (arguments.json) {
    print_json({{"compared", all.size()}, {"regressions", failures}, {"changes", changes}});
  } else {
    if (!table.is_empty()) arguments.markdown ? table.print_markdown() : table.print();
    fmt::print("{}{} compared: {} changed, {}.\n", table.is_empty() ? "" : "\n", counted(all.size(), "variant"),
               changes.size(), counted(failures, "regression"));
  }
  return failures > 0 ? 1 : 0;
}

}  // namespace fusion_cache::cli
