#include "support/harness.hpp"

#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/random.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "build/problem.hpp"
#include "codegen/generator.hpp"
#include "frontend/definitions.hpp"
#include "plan/partition.hpp"
#include "reference/evaluator.hpp"
#include "verify/rig.hpp"

namespace fusion_cache::test {
namespace {

constexpr char kUntouched = '\x5A';
constexpr std::int64_t kMarginBytes = 256;
constexpr std::int64_t kReferenceWork = 3'000'000;

std::int64_t count_of(const Sizes& shape) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

plan::Layout layout_of(Layout layout, std::size_t tensor) {
  using enum plan::Layout;
  if (layout == Layout::Mixed) return std::array{Pitched, Dense, Strided}.at(tensor % 3);
  return layout == Layout::Dense ? Dense : layout == Layout::Pitched ? Pitched : Strided;
}

std::size_t byte_of(const verify::Placement& place, DType type, std::int64_t index) {
  return static_cast<std::size_t>(place.position_of(index)) * size_of(type);
}

void compare(const ir::TensorType& tensor, const verify::Placement& place, std::string memory,
             const std::vector<reference::Estimate>& expected) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const std::size_t at = byte_of(place, tensor.type, static_cast<std::int64_t>(i));
    const ir::Number actual = ir::load_element(&memory[at], tensor.type);
    if (!agrees(actual, expected[i], tensor.type)) {
      FAIL_CHECK(fmt::format("{}[{}] is {}, not {} within {}", tensor.name, i, to_string(actual, tensor.type),
                             to_string(expected[i].value, tensor.type), expected[i].error));
      return;
    }
    memory.replace(at, size_of(tensor.type), size_of(tensor.type), kUntouched);
  }
  CHECK(memory.find_first_not_of(kUntouched) == std::string::npos);
}

}  // namespace

plan::Variant variant_of(const definition::Definition& definition, const Sizes& sizes, Layout layout) {
  plan::Variant variant = definition.classify(sizes, true);
  variant.set_layouts(
      tabulated(definition.signature().tensor_count(), [&](std::size_t i) { return layout_of(layout, i); }));
  return variant;
}

bool skips(bool condition, const char* reason) {
  if (condition) MESSAGE("skipped: ", std::string(reason));
  return condition;
}

std::vector<program::Target> targets() {
  const program::Target own = queue().device().target;
  program::Target portable_gpu{.compute_units = 4, .has_exact_division = own.has_exact_division};
  program::Target cpu = portable_gpu;
  cpu.is_cpu = true;
  cpu.vector_bytes = 64;
  if (own.compute_capability > 0) return {own, portable_gpu};
  return {portable_gpu, own.is_cpu ? own : cpu};
}

const opencl::Queue& queue() {
  static const auto* const kQueue = new opencl::Queue(opencl::select_device(""));
  return *kQueue;
}

Cache& cache() {
  static auto* const kCache =
      new Cache(queue().get(), {.path = "", .log = [](std::string_view warning) { FAIL_CHECK(std::string(warning)); }});
  return *kCache;
}

Fusion fusion_of(const std::string& text) { return parse_fusions(text, "test.fuse").back(); }
definition::SharedDefinition definition_of(const std::string& text) { return detail::Access::shared(fusion_of(text)); }

std::string bytes_of(DType type, const Numbers& values) {
  std::string bytes;
  for (const double value : values)
    bytes += ir::element_bytes(type, ir::convert(ir::Number::of_real(value), DType::F64, type));
  return bytes;
}

Numbers numbers_of(DType type, const std::string& bytes) {
  Numbers values;
  for (std::size_t at = 0; at < bytes.size(); at += size_of(type))
    values.push_back(ir::load_element(&bytes[at], type).as_double(type));
  return values;
}

std::vector<Numbers> compute(const Fusion& fusion, const std::vector<Input>& inputs, Cache& through,
                             const std::vector<Scalar>& scalars) {
  const opencl::Queue device(through.queue());
  std::vector<opencl::Memory> buffers;
  const auto filled = [&](DType type, const Input& input) {
    const std::int64_t bytes = count_of(input.shape) * ir::bytes_of(type);
    device.repeat(buffers.emplace_back(device.allocate(bytes)).get(), bytes, bytes_of(type, input.values));
    return TensorView{buffers.back().get(), input.shape};
  };
  const auto shapes = fusion.output_shapes(mapped(inputs, [](const Input& input) { return input.shape; }));
  std::vector<TensorView> sources;
  std::vector<TensorView> targets;
  for (const Fusion::Port& port : fusion.inputs()) sources.push_back(filled(port.type, inputs[sources.size()]));
  for (const Fusion::Port& port : fusion.outputs())
    targets.push_back(filled(port.type, {shapes[targets.size()], {std::nan("")}}));
  through.launch(fusion, sources, targets, {scalars});
  std::size_t which = 0;
  return mapped(fusion.outputs(), [&](const Fusion::Port& port) {
    const std::int64_t bytes = count_of(shapes[which]) * ir::bytes_of(port.type);
    return numbers_of(port.type, device.read(targets[which++].buffer, 0, bytes));
  });
}

std::vector<Numbers> compute(const std::string& text, const std::vector<Input>& inputs) {
  return compute(fusion_of(text), inputs);
}

bool identical(const Numbers& a, const Numbers& b) {
  return std::ranges::equal(a, b, [](double x, double y) {
    return std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y);
  });
}

void check_against_reference(const Fusion& fusion, const Sizes& sizes, Layout layout,
                             std::vector<std::string> arguments, Cache& through) {
  const definition::SharedDefinition definition = detail::Access::shared(fusion);
  const ir::Signature& signature = definition->signature();
  const ir::Descriptor& descriptor = definition->fusion()->descriptor;
  INFO(fusion.text(), signature.describe(sizes));
  std::vector<Scalar> scalars;
  std::vector<std::string> contents;
  for (std::size_t i = 0; i < descriptor.parameter_count; ++i) {
    const ir::Node& node = descriptor.nodes[i];
    if (i == arguments.size())
      arguments.push_back(verify::random_pattern(node.type, element_count(node.shape).evaluate(sizes), i));
    if (node.op == ir::Op::Tensor) contents.push_back(arguments[i]);
    if (node.op == ir::Op::Scalar)
      scalars.push_back(ir::scalar_from(ir::load_element(arguments[i].data(), node.type), node.type));
  }

  const auto tensors = verify::TestCase::shaped(
                           signature, sizes, layout == Layout::Dense ? verify::Layout::Word : verify::Layout::Scattered,
                           variant_of(*definition, sizes, layout))
                           .tensors;
  const auto bytes_around = [&](std::size_t t) { return tensors[t].bytes() + kMarginBytes; };
  std::vector<opencl::Memory> buffers;
  std::vector<TensorView> views;
  for (std::size_t t = 0; t < tensors.size(); ++t) {
    const verify::Placement& place = tensors[t].place;
    const std::size_t width = size_of(tensors[t].type);
    std::string memory(static_cast<std::size_t>(bytes_around(t)), kUntouched);
    for (std::int64_t i = 0; t < contents.size() && i < place.count(); ++i)
      contents[t].copy(&memory[byte_of(place, tensors[t].type, i)], width,
                       static_cast<std::size_t>(i) * width % contents[t].size());
    views.push_back({buffers.emplace_back(queue().upload(memory)).get(), place.shape, place.offset, place.strides});
  }
  through.launch(fusion, std::span(views).first(contents.size()), std::span(views).subspan(contents.size()), {scalars});

  const auto expected = reference::Evaluator(descriptor, sizes, {arguments.begin(), arguments.end()}).all_outputs();
  for (std::size_t t = contents.size(); t < views.size(); ++t) {
    compare(signature.tensor(t), tensors[t].place, queue().read(views[t].buffer, 0, bytes_around(t)),
            expected[t - contents.size()]);
  }
}

std::set<std::string> check_random_configurations(const Fusion& fusion, const Sizes& sizes, std::size_t count,
                                                  Layout layout) {
  return check_random_configurations(fusion, variant_of(detail::Access::definition(fusion), sizes, layout), sizes,
                                     count);
}

plan::Variant region_around(const definition::Definition& definition, const Sizes& sizes) {
  plan::Variant variant = definition.classify(sizes, true);
  if (definition.classifier().is_emptied(sizes)) return variant;
  for (plan::Range& range : variant.dimensions) {
    if (range.high > 0) range = {1, 8 * range.high};
  }
  return variant;
}

std::set<std::string> check_random_configurations(const Fusion& fusion, const plan::Variant& variant,
                                                  const Sizes& sizes, std::size_t count, const plan::Weights& weights,
                                                  const program::Target& planned_for) {
  const definition::SharedDefinition definition = detail::Access::shared(fusion);
  const auto seed = parse_number<std::uint64_t>(environment("FUSION_CACHE_TEST_SEED")).value_or(0);
  Random random(definition->id().low + hash_of(sizes).low + seed);
  std::set<std::string> families;
  for (const plan::Kernel& kernel :
       plan::partition(definition->fusion()->descriptor, variant, codegen::fusing_for(planned_for), weights).kernels) {
    const auto own = std::make_shared<const definition::Definition>(
        ir::NamedDescriptor{kernel.descriptor, ir::Names::generic(kernel.descriptor)});
    const Sizes own_sizes = mapped(kernel.wiring.dimensions, [&](std::uint32_t dimension) { return sizes[dimension]; });
    const auto problem = build::Problem::make(own, kernel.variant, own_sizes, queue().device(), "");
    verify::Rig rig(
        queue(), problem->test_case({.sizes = own_sizes,
                                     .layout = kernel.variant.dense ? verify::Layout::Word : verify::Layout::Scattered,
                                     .work = kReferenceWork}));
    for (const program::Target& target : targets()) {
      const codegen::KernelSpec spec(kernel.descriptor, kernel.variant, target);
      if (spec.nest.all(plan::Value::Kind::Product).size() > 1 && !codegen::fusing_for(target).shared_factors) continue;
      std::map<std::string, std::vector<codegen::Config>> by_family;
      for (const codegen::Config& config : codegen::search_space(spec)) by_family[config.family].push_back(config);
      for (const auto& [family, configs] : by_family) {
        families.insert(family);
        for (std::size_t i = 0; i < std::min(count, configs.size()); ++i) {
          const codegen::Config& config = configs[random.below(configs.size())];
          INFO(frontend::text_of(*own), kernel.variant.describe(), " at ", ir::to_string(own_sizes), "; ",
               config.text());
          const program::Program program = codegen::generate(spec, config);
          opencl::Executable built(opencl::build_from_source(queue(), program.source), program.schedule);
          CHECK(rig.check(built).value_or("") == "");
        }
      }
    }
  }
  return families;
}

}  // namespace fusion_cache::test
