#include "profile_rows.hpp"

#include "base/collections.hpp"
#include "base/text.hpp"
#include "codegen/generator.hpp"
#include "plan/nest.hpp"
#include "plan/origins.hpp"
#include "plan/workload.hpp"
#include "search/space.hpp"
#include "verify/test_case.hpp"

namespace fusion_cache::cli {
namespace {

struct OriginNumbers {
  std::set<std::uint32_t> all;
  std::set<std::uint32_t> main;  ///< they are listed first, since a narrow column shows only a few

  void add(const OriginNumbers& more) {
    all.insert(more.all.begin(), more.all.end());
    main.insert(more.main.begin(), more.main.end());
  }
};

/// What the planner knows of one step of a plan.
struct StepFacts {
  std::string name = "kernel";
  plan::Workload work = {};
  OriginNumbers origins = {};
};

/// That of its product or its reduction, else of its output.
std::uint32_t main_origin(const ir::Descriptor& kernel) {
  const auto is_product = [](const ir::Node& node) { return ir::operation(node.op).category == ir::Category::Product; };
  const auto reduces = [](const ir::Node& node) { return ir::is_reduction(node.op) || node.op == ir::Op::ArgSort; };
  if (const auto found = std::ranges::find_if(kernel.nodes, is_product); found != kernel.nodes.end())
    return found->origin;
  const auto found = std::ranges::find_if(kernel.nodes, reduces);
  return found != kernel.nodes.end() ? found->origin : kernel.output(0).origin;
}

std::string name_by_domain(const ir::Descriptor& kernel, std::span<const std::int64_t> sizes) {
  const plan::Domain domain = plan::Domain::of(kernel);
  const auto spelt = [&](std::string_view kind, ir::Shape extents) {
    if (domain.batches.evaluate(sizes) != 1) extents.insert(extents.begin(), domain.batches);
    return fmt::format("{} {}", kind,
                       join(mapped(evaluate(extents, sizes), [](auto n) { return std::to_string(n); }), "x"));
  };
  using enum plan::Domain::Kind;
  switch (domain.kind) {
    case Reduce: return spelt("reduce", {domain.rows, domain.columns});
    case Sort: return spelt("sort", {domain.rows, domain.columns});
    case Product: return spelt("product", {domain.rows, domain.depth, domain.columns});
    case Attention: return spelt("attention", {domain.rows, domain.keys, domain.depth});
    case Map: break;
  }
  return spelt("map", {domain.rows});
}

/// A stored plan knows its kernels only by their IDs, so the fusion is cut again. Nothing where neither cut has them.
std::optional<std::vector<StepFacts>> facts_of(const runtime::Recording& recording, const program::Target& target) {
  const auto& [definition, sizes, variant] = recording.launched;
  if (definition->fusion() == nullptr) {
    const auto bytes = static_cast<double>(verify::TestCase::shaped(definition->signature(), sizes).bytes());
    return std::vector{StepFacts{definition->title(), {bytes}}};
  }
  const ir::Descriptor& fusion = definition->fusion()->descriptor;
  for (const plan::Fusing& fusing : {codegen::fusing_for(target), plan::Fusing::plain()}) {
    const plan::Partition cut =
        plan::partition(fusion, variant, fusing, codegen::weights_for(target, definition->weight_count));
    if (mapped(cut.kernels, [](const plan::Kernel& kernel) { return kernel.descriptor.id(); }) !=
        mapped(recording.plan->labels, std::mem_fn(&runtime::KernelLabel::kernel)))
      continue;
    const auto origins = plan::trace_origins(fusion, cut);
    return tabulated(cut.kernels.size(), [&](std::size_t step) {
      const plan::Kernel& kernel = cut.kernels[step];
      const auto own = mapped(kernel.wiring.dimensions, [&](std::uint32_t i) { return recording.launched.sizes[i]; });
      return StepFacts{name_by_domain(kernel.descriptor, own),
                       plan::Workload::of(kernel.descriptor, own),
                       {origins[step], {main_origin(kernel.descriptor)}}};
    });
  }
  return std::nullopt;
}

/// The steps of a run follow each other, so their least times add up.
void add_roofline(Profile::Row& row, std::span<const StepFacts> steps, DeviceLimits& limits) {
  double by_memory = 0;
  double by_compute = 0;
  bool is_known = true;
  const auto least_ns = [&](double amount, const auto& limit) {
    if (amount == 0) return 0.0;
    is_known = is_known && limit() > 0;
    return is_known ? amount / limit() : 0;
  };
  for (const StepFacts& step : steps) {
    row.bytes += step.work.bytes;
    row.flops += step.work.flops;
    const double moving = least_ns(step.work.bytes, [&] { return limits.bandwidth(); });
    const double computing = least_ns(step.work.flops, [&] { return limits.peak(step.work.type); });
    (moving >= computing ? by_memory : by_compute) += std::max(moving, computing);
  }
  if (!is_known || by_memory + by_compute == 0) return;
  row.least_ns = by_memory + by_compute;
  row.bound = by_memory >= by_compute ? "memory" : "compute";
}

bool launches_winner(const runtime::KernelLabel& label, store::Catalog& catalog) {
  const auto tuning = catalog.find<store::Tuning>({label.kernel, label.tuning});
  return tuning && tuning->config == label.config;
}

std::vector<ir::Origin> spelt_origins(const definition::Definition& definition, const OriginNumbers& origins) {
  if (definition.fusion() == nullptr) return {{definition.title(), "hand-written"}};
  std::vector<std::uint32_t> numbers(origins.all.begin(), origins.all.end());
  std::ranges::stable_partition(numbers, [&](std::uint32_t number) { return origins.main.contains(number); });
  return mapped(numbers, [&](std::uint32_t number) { return definition.fusion()->origins.at(number - 1); });
}

void sort_by_time(Profile& profile) {
  std::vector<std::size_t> order = tabulated(profile.rows.size(), std::identity());
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t row) { return profile.rows[row].time_ns; });
  profile.rows = mapped(order, [&](std::size_t row) { return std::move(profile.rows[row]); });
  for (Profile::Call& call : profile.calls) call.row = position_of(order, call.row);
}

}  // namespace

Profile Profile::of(const LaunchTimes& times, store::Catalog& catalog, const opencl::Device& device,
                    DeviceLimits& limits) {
  const runtime::Recording& recording = times.recording;
  const std::vector<runtime::KernelLabel>& labels = recording.plan->labels;
  const std::optional<std::vector<StepFacts>> known = facts_of(recording, device.target);
  const std::vector<StepFacts> facts = known.value_or(std::vector<StepFacts>(labels.size()));
  Profile profile{.launched = recording.launched,
                  .model_ns = times.model,
                  .rounds = times.rounds,
                  .is_by_host = recording.waits,
                  .knows_origins = known.has_value()};
  std::vector<std::string> keys;
  std::vector<OriginNumbers> row_origins;
  for (std::size_t i = 0; i < times.kernels.size(); ++i) {
    const runtime::KernelLabel& label = *recording.kernels[i].label;
    const std::span steps = std::span(facts).subspan(label.first, label.end - label.first);
    std::string key = label.config;
    OriginNumbers origins;
    for (std::size_t step = label.first; step < label.end; ++step) {
      key += labels[step].kernel.hex() + facts[step].name;
      origins.add(facts[step].origins);
    }
    const std::size_t position = intern(keys, key);
    if (position == profile.rows.size()) {
      const bool is_run = steps.size() > 1;
      const std::string name = is_run ? fmt::format("run of {} steps", steps.size()) : steps[0].name;
      profile.rows.push_back(
          {fmt::format("#{} {}", label.first + 1, name), label.config, launches_winner(label, catalog)});
      add_roofline(profile.rows.back(), steps, limits);
      row_origins.emplace_back();
    }
    profile.gaps_ns += times.gaps[i];
    profile.calls.push_back(
        {position, profile.total_ns(), times.kernels[i], spelt_origins(*profile.launched.definition, origins)});
    profile.kernels_ns += times.kernels[i];
    profile.rows[position].time_ns += times.kernels[i];
    ++profile.rows[position].calls;
    row_origins[position].add(origins);
  }
  for (std::size_t row = 0; row < row_origins.size(); ++row)
    profile.rows[row].origins = spelt_origins(*profile.launched.definition, row_origins[row]);
  sort_by_time(profile);
  return profile;
}

std::string Profile::Row::family() const {
  const auto settings = search::settings_of(config);
  return !settings.empty() && settings[0].first == "family" ? settings[0].second : "";
}

std::string Profile::Row::describe_limit() const {
  return share_of_limit() > 0 ? fmt::format("{:.0f}% of {}", 100 * share_of_limit(), bound) : "-";
}

std::string Profile::label() const {
  const ir::Signature& signature = launched.definition->signature();
  return launched.sizes.empty() ? signature.name : signature.name + " " + signature.describe(launched.sizes);
}

std::string Profile::summary() const {
  if (calls.empty()) return "It launches no kernel.";
  return fmt::format(
      "The kernels take {} and the gaps {}: {} in all, or {:.0f}% of the {} that an ordinary launch takes.",
      format_duration(kernels_ns), format_duration(gaps_ns), format_duration(total_ns()), 100 * total_ns() / model_ns,
      format_duration(model_ns));
}

std::vector<std::string> Profile::caveats() const {
  constexpr double kTolerance = 0.1;
  std::vector<std::string> texts;
  if (calls.empty()) return texts;
  if (is_by_host)
    texts.emplace_back("This driver's events are useless, so the host timed each kernel, with its launch and a wait.");
  if (std::abs(total_ns() - model_ns) > kTolerance * model_ns)
    texts.emplace_back(
        "The two times are more than 10% apart: the device is busy, or timing slows such short kernels.");
  if (!knows_origins)
    texts.emplace_back("Origins and limits are unknown, since another release made this plan. A warm makes it again.");
  return texts;
}

double Profile::untuned_share() const {
  double time_ns = 0;
  for (const Row& row : rows) time_ns += row.is_tuned ? 0 : row.time_ns;
  return share(time_ns);
}

std::string Profiles::describe_limits() const {
  std::vector<std::string> parts;
  if (bandwidth > 0) parts.push_back(format_bytes(bandwidth * 1e9) + "/s");
  for (const auto& [type, peak] : peaks) {
    if (peak == 0) continue;
    parts.push_back(fmt::format("{:.3g} {}FLOP/s in {}{}", peak < 999.5 ? peak : peak / 1e3, peak < 999.5 ? 'G' : 'T',
                                name_of(type), ir::is_narrow_float(type) ? " (by a large generated product)" : ""));
  }
  return parts.empty() ? "not measured" : join(parts);
}

std::string percent_of(double share) { return fmt::format("{:.1f}%", 100 * share); }

}  // namespace fusion_cache::cli
