#include "runtime/draft.hpp"

#include <numeric>
#include <ranges>

#include "base/collections.hpp"
#include "codegen/generator.hpp"

namespace fusion_cache::runtime {
namespace {

using ir::Size;

/// A plain cut that writes more than this to memory cannot win, and would take long to tune.
constexpr std::int64_t kMostContendingBytes = 64 << 20;
/// What a kernel of its own must gain for a piece, besides the noise, to be worth loading.
constexpr double kLeastGain = 1.05;

/// What `others` allows for each output and `own` does not; empty where that is nothing.
std::vector<std::vector<std::uint32_t>> beyond(std::vector<std::vector<std::uint32_t>> others,
                                               const std::vector<std::vector<std::uint32_t>>& own) {
  for (std::size_t i = 0; i < others.size(); ++i)
    std::erase_if(others[i], [&](std::uint32_t input) { return contains(own[i], input); });
  if (std::ranges::all_of(others, [](const auto& inputs) { return inputs.empty(); })) others.clear();
  return others;
}

std::vector<std::uint32_t> first_numbers(std::size_t count) {
  std::vector<std::uint32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// The kernel's dimensions, then its tensors' strides: the caller's own, or those of a contiguous temporary.
ir::Shape symbols_of(const ir::Signature& kernel, const plan::Wiring& wiring, const ir::Signature& fusion) {
  const ir::Shape dimensions = mapped(wiring.dimensions, Size::symbol);
  std::vector<std::size_t> first_stride{fusion.dimensions.size()};
  for (std::size_t i = 0; i < fusion.tensor_count(); ++i)
    first_stride.push_back(first_stride.back() + fusion.tensor(i).shape.size());
  ir::Shape symbols = dimensions;
  for (std::size_t i = 0; i < kernel.tensor_count(); ++i) {
    ir::Shape strides = substitute(dense_strides(kernel.tensor(i).shape), dimensions);
    for (std::size_t axis = 0; wiring.tensors[i] < fusion.tensor_count() && axis < strides.size(); ++axis) {
      strides[axis] = Size::symbol(first_stride[wiring.tensors[i]] + axis);
    }
    append(symbols, strides);
  }
  return symbols;
}

/// The problem, which is made unless it is known.
build::Problem* interned(const definition::SharedDefinition& kernel, const Piece& piece, const opencl::Device& device,
                         const std::string& name, Problems& problems) {
  std::unique_ptr<build::Problem>& problem = problems[{kernel->id(), piece.variant}];
  if (!problem) problem = build::Problem::make(kernel, piece.variant, piece.sizes, device, name);
  return problem.get();
}

/// A kernel in one configuration, before it is wired into a plan.
store::PlanStep step_of(const build::Problem& problem, const std::string& config) {
  program::Program program = problem.program(config);
  return {problem.identity().kernel, problem.key(), config, hash_of(program.source), std::move(program.schedule)};
}

/// What equal steps share.
struct Settled {
  Settled(const build::Problem& problem, const std::string& config, store::Catalog& catalog)
      : step(step_of(problem, config)) {
    const auto tuning = catalog.find<store::Tuning>(problem.identity().address());
    if (!tuning) return;
    if (tuning->config == config) time_ns = tuning->time_ns;
    if (tuning->rival_ns > 0 && tuning->rival_ns < tuning->time_ns && problem.knows(tuning->rival_config)) {
      rival = step_of(problem, tuning->rival_config);
      catalog.write(
          [&](store::Store& store) { store.put(store::SourceRecord{problem.program(rival->config).source}); });
    }
  }

  store::PlanStep step;
  std::optional<store::PlanStep> rival;
  std::optional<double> time_ns;
};

}  // namespace

build::Problem* problem_for(const Piece& piece, const build::Problem& wider, const opencl::Device& device,
                            Problems& problems) {
  const std::string& name = wider.identity().name;
  return interned(wider.shared_definition(), piece, device,
                  fmt::format("{} at {}", name.substr(0, name.find(" at ")), piece.variant.describe_ranges()),
                  problems);
}

program::Schedule Draft::Part::rewired(program::Schedule schedule) const {
  using Kind = program::Argument::Kind;
  const auto rename = [&](Size& size) { size = size.substitute(symbols); };
  const ir::Signature& kernel = typical->definition().signature();
  const auto start_of = [&](std::size_t tensor) -> Size {
    const auto window = std::ranges::find(wiring.windows, tensor, &plan::Wiring::Window::tensor);
    if (window == wiring.windows.end()) return 0;
    std::size_t stride = kernel.dimensions.size() + window->axis;
    for (std::size_t earlier = 0; earlier < tensor; ++earlier) stride += kernel.tensor(earlier).shape.size();
    return window->start * symbols[stride];
  };
  rename(schedule.scratch_bytes);
  for (program::Launch& launch : schedule.launches) {
    std::ranges::for_each(launch.global, rename);
    std::ranges::for_each(launch.local, rename);
    std::ranges::for_each(launch.offset, rename);
    for (program::Argument& argument : launch.arguments) {
      rename(argument.size);
      if (argument.kind == Kind::Offset) argument.size = start_of(argument.index);
      if (argument.kind == Kind::Tensor || argument.kind == Kind::Offset)
        argument.index = wiring.tensors.at(argument.index);
      if (argument.kind == Kind::Scalar) argument.index = wiring.scalars.at(argument.index);
    }
  }
  if (!schedule.gemm) return schedule;
  std::ranges::for_each(schedule.gemm->extents, rename);
  for (program::Gemm::Matrix* matrix : {&schedule.gemm->a, &schedule.gemm->b}) {
    matrix->tensor = wiring.tensors.at(matrix->tensor);
    for (Size* size : {&matrix->first, &matrix->pitch, &matrix->batch_stride}) rename(*size);
  }
  return schedule;
}

std::vector<plan::Range> Draft::Part::ranges_of(const build::Problem& piece, std::vector<plan::Range> ranges) const {
  for (std::size_t i = 0; i < wiring.dimensions.size(); ++i) {
    const plan::Range& own = piece.identity().variant.dimensions[i];
    plan::Range& range = ranges[wiring.dimensions[i]];
    range = {std::max(range.low, own.low), std::min(range.high, own.high), std::max(range.multiple, own.multiple)};
  }
  return ranges;
}

store::Plan plan_key(const Hash& fusion, const plan::Variant& variant, const opencl::Device& device) {
  // The first generator's version. Later ones keep its addresses, so that its plans serve until they are replaced.
  constexpr std::uint32_t kAddressVersion = 1;
  return {fusion, variant, device.model, hash_of(kAddressVersion, plan::kBucketVersion, device.target)};
}

Draft::Draft(const Case& wanted, const opencl::Device& device, Problems& problems, Cut cut)
    : plan_(plan_key(wanted.definition->id(), wanted.variant, device)) {
  const ir::Signature& signature = wanted.definition->signature();
  const auto add = [&](const definition::SharedDefinition& kernel, const plan::Variant& variant,
                       const plan::Wiring& wiring, const std::string& name) {
    const auto sizes = mapped(wiring.dimensions, [&](std::uint32_t dimension) { return wanted.sizes[dimension]; });
    const auto pieces = mapped(first_pieces(*kernel, {variant, sizes}, device.target),
                               [&](const Piece& piece) { return interned(kernel, piece, device, name, problems); });
    const auto typical = std::ranges::find_if(pieces | std::views::reverse, [&](const build::Problem* piece) {
      return piece->identity().variant.holds(sizes);
    });
    parts_.push_back({pieces, typical.base() == pieces.begin() ? pieces.back() : *typical, wiring,
                      symbols_of(kernel->signature(), wiring, signature)});
  };
  if (wanted.definition->fusion() == nullptr) {
    plan_.in_place.resize(signature.outputs.size());
    add(wanted.definition, wanted.variant,
        {first_numbers(wanted.sizes.size()), first_numbers(signature.tensor_count()),
         first_numbers(signature.scalars.size())},
        wanted.label());
    return;
  }
  const ir::Descriptor& fusion = wanted.definition->fusion()->descriptor;
  const plan::Weights weights = codegen::weights_for(device.target, wanted.definition->weight_count);
  plan::Partition chosen = plan::partition(fusion, wanted.variant, codegen::fusing_for(device.target), weights);
  if (chosen.is_fused) {
    plan::Partition other = plan::partition(fusion, wanted.variant, plan::Fusing::plain(), weights);
    std::int64_t bytes = 0;
    for (const Size& temporary : std::span(other.temporaries).subspan(other.prepared_temporaries))
      bytes += temporary.evaluate(wanted.sizes);
    has_fallback_ = cut == Cut::Fused;
    // The plain cut would copy all that is appended to, which no trial shows.
    has_contender_ = has_fallback_ && bytes <= kMostContendingBytes && chosen.appended.empty();
    if (cut == Cut::Plain) std::swap(chosen, other);
    // What a caller may do must not depend on the cut.
    plan_.in_place_by_copy = beyond(std::move(other.in_place), chosen.in_place);
  }
  plan_.temporaries = std::move(chosen.temporaries);
  plan_.in_place = std::move(chosen.in_place);
  plan_.prepared_steps = chosen.prepared_kernels;
  plan_.appended = std::move(chosen.appended);
  for (plan::Kernel& kernel : chosen.kernels) {
    has_attention_ = has_attention_ || std::ranges::count(kernel.descriptor.nodes, ir::Op::Attend, &ir::Node::op) > 0;
    ir::Names names = ir::Names::generic(kernel.descriptor);
    add(std::make_shared<const definition::Definition>(
            ir::NamedDescriptor{std::move(kernel.descriptor), std::move(names)}),
        kernel.variant, kernel.wiring,
        chosen.kernels.size() == 1 ? wanted.label() : fmt::format("{} #{}", wanted.label(), parts_.size() + 1));
  }
}

Draft Draft::preferred(const Case& wanted, const opencl::Device& device, Problems& problems, store::Catalog& catalog) {
  Draft best(wanted, device, problems);
  if (best.has_contender()) {
    Draft plain(wanted, device, problems, Cut::Plain);
    const double fused_ns = best.tuned_ns(catalog);
    const double plain_ns = plain.tuned_ns(catalog);
    // A kernel's time on a CPU leaves out waking the driver's threads.
    constexpr double kWakingNs = 10e3;
    const auto more_kernels = static_cast<double>(std::ssize(plain.parts_) - std::ssize(best.parts_));
    const double waking_ns = device.target.is_cpu ? more_kernels * kWakingNs : 0;
    if (plain_ns > 0 && (fused_ns == 0 || plain_ns + waking_ns < fused_ns)) best = std::move(plain);
  }
  best.add_narrower_pieces(device, problems, catalog);
  return best;
}

void Draft::add_narrower_pieces(const opencl::Device& device, Problems& problems, store::Catalog& catalog) {
  std::map<build::Problem*, std::vector<build::Problem*>> refined;
  const auto refine = [&](const auto& self, build::Problem* problem) -> const std::vector<build::Problem*>& {
    if (refined.contains(problem)) return refined.at(problem);
    std::vector<build::Problem*> pieces;
    for (const Piece& piece : narrower_pieces(*problem)) {
      store::Tuning key = problem->identity();
      key.variant = piece.variant;
      const auto tuning = catalog.find<store::Tuning>(key.address());
      if (tuning && tuning->wider_ns > tuning->time_ns * (kLeastGain + tuning->noise))
        append(pieces, self(self, problem_for(piece, *problem, device, problems)));
    }
    pieces.push_back(problem);
    return refined[problem] = std::move(pieces);
  };
  for (Part& part : parts_) {
    std::vector<build::Problem*> pieces;
    for (build::Problem* piece : part.pieces) {
      for (build::Problem* finer : refine(refine, piece)) intern(pieces, finer);
    }
    part.pieces = std::move(pieces);
  }
}

double Draft::tuned_ns(store::Catalog& catalog) const {
  double total = 0;
  for (const Part& part : std::span(parts_).subspan(skipped_steps())) {
    const std::optional<store::Tuning> tuning = part.typical->stored_tuning(catalog);
    if (!tuning) return 0;
    total += tuning->time_ns;
  }
  return total;
}

std::vector<build::Problem*> Draft::problems() const {
  std::vector<build::Problem*> all;
  for (const Part& part : parts_) append(all, part.pieces);
  return all;
}

store::Plan Draft::finish(const std::map<Hash, build::Built>& built, store::Catalog& catalog) const {
  store::Plan plan = plan_;
  plan.generator_version = codegen::kGeneratorVersion;
  plan.judge = {store::Judge::Kind::Evaluator};
  std::map<const build::Problem*, Settled> known;
  const auto settled = [&](const build::Problem* piece) -> const Settled& {
    if (known.contains(piece)) return known.at(piece);
    return known.try_emplace(piece, *piece, built.at(piece->key()).config, catalog).first->second;
  };
  bool is_tuned = true;
  for (const Part& part : parts_) {
    const auto wired = [&](store::PlanStep step) {
      step.schedule = part.rewired(std::move(step.schedule));
      return step;
    };
    const auto position = static_cast<std::uint32_t>(plan.steps.size());
    for (const build::Problem* piece : std::span(part.pieces).first(part.pieces.size() - 1)) {
      plan.choices.push_back(
          {position, position + 1, part.ranges_of(*piece, plan.variant.dimensions), wired(settled(piece).step)});
    }
    const Settled& last = settled(part.pieces.back());
    plan.steps.push_back(wired(last.step));
    plan.rivals.push_back(last.rival ? std::optional(wired(*last.rival)) : std::nullopt);
    if (!part.typical->is_generated()) plan.judge = built.at(part.typical->key()).judge;
    if (position < skipped_steps()) continue;
    const std::optional<double> time_ns = settled(part.typical).time_ns;
    is_tuned = is_tuned && time_ns;
    plan.time_ns = is_tuned ? plan.time_ns + *time_ns : 0;
  }
  return plan;
}

}  // namespace fusion_cache::runtime
