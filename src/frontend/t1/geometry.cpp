// Kernel Tuner divides a problem's size into groups. KTT gives the global size itself.

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "frontend/t1/context.hpp"

namespace fusion_cache::frontend::t1 {
namespace {

constexpr std::array kAxes{"X", "Y", "Z"};

using Texts = std::vector<std::string>;

bool is_in_groups(const Field& spec) {
  if (contains(Texts{"cuda", "vulkan"}, lowercase(spec.text_or("GlobalSizeType", "")))) return true;
  return spec.has("GlobalSizeType") && spec["GlobalSizeType"].choice({"OpenCL", "CUDA", "Vulkan"}) != 0;
}

/// The sizes of one launch. `launch` is the specification, or a stage.
class Extents {
 public:
  Extents(const Context& context, const Field& launch)
      : context_(context),
        launch_(launch),
        axes_(static_cast<std::size_t>(launch.has("WorkDimensions") ? launch["WorkDimensions"].integer(1, 3) : 3)),
        counts_groups_(is_in_groups(context.spec)) {}

  [[nodiscard]] bool counts_groups() const { return counts_groups_; }

  /// Each in brackets. None where the key is missing.
  [[nodiscard]] Texts given(const char* key, const char* otherwise = "1") const {
    if (!launch_.has(key)) return {};
    return tabulated(axes_, [&](std::size_t axis) {
      const bool is_given = launch_[key].has(kAxes.at(axis)) || (axis == 0 && otherwise[0] == '1');
      return is_given ? "(" + context_.expression(launch_[key][kAxes.at(axis)]) + ")" : otherwise;
    });
  }

  /// Without a `LocalSize`, the driver chooses.
  [[nodiscard]] Texts local() const {
    if (counts_groups_ || !launch_.has("GlobalSize")) static_cast<void>(launch_["LocalSize"]);
    return given("LocalSize");
  }

  /// In work-items, as KTT works it out.
  [[nodiscard]] Texts exact_global() const {
    static_cast<void>(launch_["GlobalSize"]);
    const Texts sizes = given("GlobalSize");
    return tabulated(axes_, [&](std::size_t axis) {
      return fmt::format("int({}){}", sizes[axis], counts_groups_ ? " * " + local()[axis] : "");
    });
  }

 private:
  const Context& context_;
  Field launch_;
  std::size_t axes_;
  bool counts_groups_;
};

OwnKernel::Stage read_stage(Context& context, const Field& launch, Texts arguments) {
  const Extents extents(context, launch);
  OwnKernel::Stage stage{launch["KernelName"].text(), std::move(arguments), extents.exact_global(), extents.local(),
                         extents.given("GlobalOffset", "0")};
  for (std::size_t axis = 0; axis < stage.local.size(); ++axis)
    context.kernel.constraints.push_back(dividing(stage.global[axis], stage.local[axis]));
  return stage;
}

Texts divided_problem(const Context& context, const Texts& local) {
  return tabulated(local.size(), [&](std::size_t axis) {
    const Texts divisors = mapped(context.spec.items(std::string("GridDiv") + kAxes.at(axis)),
                                  [&](const Field& divisor) { return "(" + context.expression(divisor) + ")"; });
    return fmt::format("ceil({} / ({})) * {}", axis < context.problem_size.size() ? context.problem_size[axis] : "1",
                       divisors.empty() ? local[axis] : join(divisors, " * "), local[axis]);
  });
}

/// Kernel Tuner's schema asks for a `GlobalSize` too, which it does not read.
void compare_with_ktt(const Context& context, const Extents& extents) {
  PythonScope first;
  for (const auto& [name, values] : context.kernel.parameters) {
    if (!values.empty()) first[name] = PythonValue::from_text(values[0]);
  }
  bool agrees = false;
  try {
    agrees = sizes_of("", extents.exact_global(), first) == sizes_of("", context.kernel.entry.global, first);
  } catch (const Error&) {
    context.spec.pass_over("GlobalSize");
  }
  if (!agrees)
    context.spec["GlobalSize"].remark("differs from the ProblemSize, which decides, as it does in Kernel Tuner");
}

/// Kernels that were written for it expect its macros, and set their own defaults unless it defines its name.
void stand_in_for_kernel_tuner(Context& context) {
  OwnKernel& kernel = context.kernel;
  program::Source& source = kernel.entry.source;
  const auto mentions = [&](const std::string& word) { return source.text.find(word) != std::string::npos; };
  const bool has_grid = mentions("grid_size_");
  const bool declares_grid =
      std::ranges::any_of(Texts{"int", "long", "size_t", "unsigned", "float"},
                          [&](const std::string& type) { return mentions(type + " grid_size_"); });
  if (has_grid ? context.problem_size.empty() || declares_grid : !mentions("kernel_tuner")) return;
  // The options are part of the ID, and a source that asks for the grid had an ID without them.
  const auto define = [&](const std::string& name, const std::string& value) {
    if (context.lists.contains(name)) return;
    if (has_grid) kernel.macros.push_back({name, value});
    if (!has_grid) source.options += fmt::format(" -D{}={}", name, value);
  };
  define("kernel_tuner", "1");
  for (std::size_t axis = 0; axis < kernel.entry.local.size(); ++axis) {
    const std::string letter = lowercase(kAxes.at(axis));
    if (const auto size = parse_number<std::int64_t>(context.spec["LocalSize"].text_or(kAxes.at(axis), "1")))
      define("block_size_" + letter, std::to_string(*size));
    if (has_grid)
      define("grid_size_" + letter, fmt::format("{} // {}", kernel.entry.global[axis], kernel.entry.local[axis]));
  }
}

void read_single_launch(Context& context) {
  const Field& spec = context.spec;
  OwnKernel::Entry& entry = context.kernel.entry;
  const Extents extents(context, spec);
  entry.local = extents.local();
  const bool has_divisors = spec.has("GridDivX") || spec.has("GridDivY") || spec.has("GridDivZ");
  if (!context.problem_size.empty() && (has_divisors || extents.counts_groups() || !spec.has("GlobalSize"))) {
    static_cast<void>(spec["LocalSize"]);
    entry.global = divided_problem(context, entry.local);
    if (spec.has("GlobalSize")) compare_with_ktt(context, extents);
  } else if (entry.local.empty()) {
    entry.global = extents.exact_global();
  } else {
    // These texts are part of the ID.
    context.kernel.exact_global = extents.exact_global();
    for (const std::string& size : extents.given("GlobalSize")) {
      const std::string& local = entry.local[entry.global.size()];
      entry.global.push_back(extents.counts_groups() ? fmt::format("{} * {}", size, local)
                                                     : fmt::format("ceil({0} / {1}) * {1}", size, local));
    }
  }
  stand_in_for_kernel_tuner(context);
}

}  // namespace

void read_geometry(Context& context) {
  const Field& spec = context.spec;
  OwnKernel& kernel = context.kernel;
  if (spec.has("Stages")) {
    for (const Field& stage : spec.items("Stages"))
      kernel.stages.push_back(read_stage(context, stage, mapped(stage.items("Arguments"), std::mem_fn(&Field::text))));
  } else if (spec.has("GlobalOffset")) {
    kernel.stages = {read_stage(context, spec, mapped(kernel.arguments, std::mem_fn(&OwnKernel::Argument::name)))};
  } else {
    read_single_launch(context);
  }
}

void remark_on_rounding(const Field& spec, const OwnKernel& kernel) {
  if (kernel.exact_global.empty() || has_dividing_group(kernel) || !has_configuration(kernel)) return;
  spec["LocalSize"].remark(fmt::format("divides the GlobalSize in no configuration, so {}",
                                       knows_its_groups(kernel.entry.source)
                                           ? "that is rounded up to whole groups, and the kernel must check its bounds"
                                           : "the driver chooses the groups"));
}

}  // namespace fusion_cache::frontend::t1
