#include "runtime/draft.hpp"

#include <numeric>

#include "base/collections.hpp"
#include "codegen/generator.hpp"
#include "store/names.hpp"

namespace fusion_cache::runtime {
namespace {

using ir::Size;

/// A plain cut that writes more than this to memory cannot win, and would take long to tune.
constexpr std::int64_t kMostContendingBytes = 64 << 20;

/// What `others` allows for each output and `own` does not; empty where that is nothing.
std::vector<std::vector<std::uint32_t>> beyond(std::vector<std::vector<std::uint32_t>> others,
                                               const std::vector<std::vector<std::uint32_t>>& own) {
  for (std::size_t i = 0; i < others.size(); ++i)
    std::erase_if(others[i], [&](std::uint32_t input) { return contains(own[i], input); });
  if (std::ranges::all_of(others, [](const auto& inputs) { return inputs.empty(); })) others.clear();
  return others;
}

store::DefinitionRecord record_of(const definition::Definition& definition) {
  return {definition.id(), definition.signature().name, definition.encoded()};
}

void record_request(store::Store& store, const Case& wanted) {
  const store::Request request{wanted.definition->id(), wanted.variant, wanted.sizes};
  if (!store.find<store::Request>(request.address())) store.put(request);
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

void rewire(program::Schedule& schedule, const plan::Wiring& wiring, const ir::Shape& symbols) {
  using Kind = program::Argument::Kind;
  const auto rename = [&](Size& size) { size = size.substitute(symbols); };
  rename(schedule.scratch_bytes);
  for (program::Launch& launch : schedule.launches) {
    std::ranges::for_each(launch.global, rename);
    std::ranges::for_each(launch.local, rename);
    for (program::Argument& argument : launch.arguments) {
      rename(argument.size);
      if (argument.kind == Kind::Tensor || argument.kind == Kind::Offset)
        argument.index = wiring.tensors.at(argument.index);
      if (argument.kind == Kind::Scalar) argument.index = wiring.scalars.at(argument.index);
    }
  }
  if (!schedule.gemm) return;
  std::ranges::for_each(schedule.gemm->extents, rename);
  for (program::Gemm::Matrix* matrix : {&schedule.gemm->a, &schedule.gemm->b}) {
    matrix->tensor = wiring.tensors.at(matrix->tensor);
    for (Size* size : {&matrix->first, &matrix->pitch, &matrix->batch_stride}) rename(*size);
  }
}

}  // namespace

Case Case::of(definition::SharedDefinition definition, std::vector<std::int64_t> sizes, bool dense) {
  plan::Variant variant = definition->classify(sizes, dense);
  return {std::move(definition), std::move(sizes), std::move(variant)};
}

Case Case::laid_out(std::span<const plan::Layout> layouts) const {
  Case other = of(definition, sizes);
  other.variant.set_layouts(layouts);
  return other;
}

Case Case::pitched() const {
  const ir::Signature& signature = definition->signature();
  Case other = laid_out(tabulated(signature.tensor_count(), [&](std::size_t i) {
    const ir::TensorType& tensor = signature.tensor(i);
    const bool has_whole_rows = !tensor.shape.empty() && tensor.shape.back().is_constant() &&
                                tensor.shape.back().constant() * ir::bytes_of(tensor.type) % plan::kAlignedBytes == 0;
    return has_whole_rows ? plan::Layout::Pitched : plan::Layout::Strided;
  }));
  other.variant = other.variant.ragged();
  return other;
}

std::string Case::label() const {
  const ir::Signature& signature = definition->signature();
  return sizes.empty() ? signature.name : signature.name + " " + signature.describe(sizes);
}

std::vector<plan::Variant> Case::usable_variants() const {
  std::vector<plan::Variant> variants{variant};
  intern(variants, variant.ragged());
  if (definition->fusion() == nullptr) return variants;
  const plan::Variant sliced = pitched().variant;
  bool serves = true;
  for (std::size_t i = 0; i < sliced.layouts.size(); ++i) serves = serves && variant.layout_of(i) <= sliced.layouts[i];
  if (serves) intern(variants, sliced);
  intern(variants, variant.general());
  return variants;
}

void Case::record_launch(store::Store& store) const {
  store::record_launch(store, record_of(*definition));
  record_request(store, *this);
}

void Case::record_warm(store::Store& store) const {
  store::record_warm(store, record_of(*definition));
  record_request(store, *this);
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
    std::unique_ptr<build::Problem>& problem = problems[{kernel->id(), variant}];
    const auto sizes = mapped(wiring.dimensions, [&](std::uint32_t dimension) { return wanted.sizes[dimension]; });
    if (!problem) problem = build::Problem::make(kernel, variant, sizes, device, name);
    parts_.push_back({problem.get(), wiring, symbols_of(kernel->signature(), wiring, signature)});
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
    has_contender_ = has_fallback_ && bytes <= kMostContendingBytes;
    if (cut == Cut::Plain) std::swap(chosen, other);
    // What a caller may do must not depend on the cut.
    plan_.in_place_by_copy = beyond(std::move(other.in_place), chosen.in_place);
  }
  plan_.temporaries = std::move(chosen.temporaries);
  plan_.in_place = std::move(chosen.in_place);
  plan_.prepared_steps = chosen.prepared_kernels;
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
  Draft fused(wanted, device, problems);
  if (!fused.has_contender()) return fused;
  Draft plain(wanted, device, problems, Cut::Plain);
  const double fused_ns = fused.tuned_ns(catalog);
  const double plain_ns = plain.tuned_ns(catalog);
  // A kernel's time on a CPU leaves out waking the driver's threads.
  constexpr double kWakingNs = 10e3;
  const auto more_kernels = static_cast<double>(std::ssize(plain.parts_) - std::ssize(fused.parts_));
  const double waking_ns = device.target.is_cpu ? more_kernels * kWakingNs : 0;
  return plain_ns > 0 && (fused_ns == 0 || plain_ns + waking_ns < fused_ns) ? plain : fused;
}

double Draft::tuned_ns(store::Catalog& catalog) const {
  double total = 0;
  for (const Part& part : std::span(parts_).subspan(plan_.prepared_steps)) {
    const std::optional<store::Tuning> tuning = part.problem->stored_tuning(catalog);
    if (!tuning) return 0;
    total += tuning->time_ns;
  }
  return total;
}

std::vector<build::Problem*> Draft::problems() const {
  return mapped(parts_, [](const Part& part) { return part.problem; });
}

store::PlanStep Draft::step_of(const Part& part, const std::string& config) {
  program::Program program = part.problem->program(config);
  rewire(program.schedule, part.wiring, part.symbols);
  return {part.problem->identity().kernel, part.problem->key(), config, hash_of(program.source),
          std::move(program.schedule)};
}

store::Plan Draft::finish(const std::map<Hash, build::Built>& built, store::Catalog& catalog) const {
  store::Plan plan = plan_;
  plan.generator_version = codegen::kGeneratorVersion;
  plan.judge = {store::Judge::Kind::Evaluator};
  bool is_tuned = true;
  for (const Part& part : parts_) {
    const store::PlanStep& step = plan.steps.emplace_back(step_of(part, built.at(part.problem->key()).config));
    if (!part.problem->is_generated()) plan.judge = built.at(part.problem->key()).judge;
    const auto tuning = catalog.find<store::Tuning>(part.problem->identity().address());
    std::optional<store::PlanStep>& rival = plan.rivals.emplace_back();
    if (plan.steps.size() <= plan.prepared_steps) continue;
    is_tuned = is_tuned && tuning && tuning->config == step.config;
    plan.time_ns = is_tuned ? plan.time_ns + tuning->time_ns : 0;
    if (tuning && tuning->rival_ns > 0 && tuning->rival_ns < tuning->time_ns &&
        part.problem->knows(tuning->rival_config)) {
      rival = step_of(part, tuning->rival_config);
      catalog.write(
          [&](store::Store& store) { store.put(store::SourceRecord{part.problem->program(rival->config).source}); });
    }
  }
  return plan;
}

}  // namespace fusion_cache::runtime
