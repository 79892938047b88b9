#include "frontend/t1/reader.hpp"

#include <iomanip>
#include <sstream>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "definition/includes.hpp"
#include "frontend/kernel/mistakes.hpp"
#include "frontend/t1/context.hpp"

namespace fusion_cache::frontend {
namespace t1 {
namespace {

constexpr std::size_t kMaxSourceBytes = 16'000'000;

/// An item may hold several options, or one folder with a space in its name.
std::string option_of(const Field& field) {
  std::string text = field.text();
  if (text.starts_with("-std=c++")) {
    field.remark("is an option for CUDA, and is left out");
    return "";
  }
  const std::string folder(text.starts_with("-I") ? trimmed(std::string_view(text).substr(2)) : "");
  std::error_code ignored;
  if (folder.find(' ') == std::string::npos || !std::filesystem::is_directory(folder, ignored)) return text;
  std::ostringstream option;
  option << "-I " << std::quoted(folder);
  return option.str();
}

void read_source(Context& context) {
  const Field& spec = context.spec;
  if (lowercase(spec["Language"].text()) != "opencl")
    refuse("{} is {}, and only OpenCL is supported", spec["Language"].path(), spec["Language"].text());
  OwnKernel::Entry& entry = context.kernel.entry;
  entry.name = spec["KernelName"].text();
  const std::filesystem::path file = context.folder / spec["KernelFile"].text();
  const std::string options = join(mapped(spec.items("CompilerOptions"), option_of), " ");
  entry.source =
      definition::keyable_source(entry.name, {read_file(file, kMaxSourceBytes), options}, file.parent_path());
}

void read_problem_size(Context& context) {
  std::vector<PythonValue> sizes;
  for (const Field& size : context.spec.items("ProblemSize")) {
    const bool is_fixed = Formula(size.path(), size.text()).names().empty();
    sizes.push_back(is_fixed ? size.value() : PythonValue{fmt::format("int({})", trimmed(size.text()))});
    context.problem_size.push_back(sizes.back().text());
  }
  context.lists["ProblemSize"] = PythonValue::list(sizes);
}

/// KTT casts the values to their type, and Kernel Tuner defines them as they are written.
void check_value_types(const Field& parameter, const std::vector<std::string>& values) {
  if (!parameter.has("Type")) return;
  const Field type = parameter["Type"];
  const auto is_misfit = [&, name = type.text()](const std::string& value) {
    const std::optional<std::int64_t> whole = parse_number<std::int64_t>(value);
    if (name == "float") return whole || !parse_number<double>(value);
    if (name == "bool") return whole != 0 && whole != 1;
    return name != "string" && (!whole || (name == "uint" && *whole < 0));
  };
  if (!contains(std::array{"int", "uint", "float", "bool", "string"}, type.text())) {
    type.remark(fmt::format("is {}, which is no type of T1; the values are defined as they are written", type.text()));
  } else if (const auto misfit = std::ranges::find_if(values, is_misfit); misfit != values.end()) {
    type.remark(fmt::format(
        "is {}, but the value {} is defined as it is written, as Kernel Tuner does and KTT does not{}", type.text(),
        *misfit, type.text() == "float" ? fmt::format("; write {}.0 to get a float", *misfit) : ""));
  }
}

void read_parameter(Context& context, const Field& field) {
  const PythonValue values = context.lists[field["Name"].text()] = field["Values"].value(context.lists);
  OwnKernel::Parameter parameter{field["Name"].text(), mapped(values.items(), std::mem_fn(&PythonValue::text))};
  check_value_types(field, parameter.values);
  for (const Field& wanted : field.items("Default", 1)) {
    const std::string text = wanted.text();
    const auto number = parse_number<double>(text);
    const auto preferred = std::ranges::find_if(parameter.values, [&](const std::string& value) {
      return value == text || (number && parse_number<double>(value) == number);
    });
    if (preferred == parameter.values.end()) {
      wanted.remark("is not one of the values, and has no effect");
    } else {
      std::rotate(parameter.values.begin(), preferred, preferred + 1);
    }
  }
  context.kernel.parameters.push_back(std::move(parameter));
}

void read_space(Context& context, const Field& space) {
  for (const Field& parameter : space.items("TuningParameters", OwnKernel::kMaxParameters))
    read_parameter(context, parameter);
  for (const Field& condition : space.items("Conditions")) {
    // The expression tells which they are.
    condition.pass_over("Parameters");
    context.kernel.constraints.push_back(context.expression(condition["Expression"]));
  }
}

definition::Budget read_budget(const Field& root) {
  definition::Budget budget;
  const std::array limits{&budget.seconds, &budget.trials, &budget.share_of_space};
  for (const Field& entry : root.has("Budget") ? root.items("Budget") : std::vector<Field>()) {
    const auto kind = entry["Type"].lenient_choice({"TuningDuration", "ConfigurationCount", "ConfigurationFraction"});
    const double value = entry["BudgetValue"].value().real();
    if (!(value > 0)) entry["BudgetValue"].remark("is not above 0, and has no effect");
    if (kind && value > 0) *limits.at(*kind) = std::min(limits.at(*kind)->value_or(value), value);
  }
  return budget;
}

void remark_on_the_rest(Document& document, const Field& root, const Field& spec) {
  const auto explain = [](const Field& parent, const std::string& key, std::string_view advice) {
    if (parent.has(key)) parent[key].remark(fmt::format("has no effect; {}", advice));
    parent.pass_over(key);
  };
  if (root.has("General")) {
    root["General"].pass_over("FormatVersion");
    explain(root["General"], "OutputFile", "`fusion-cache export results.t4.json` writes the results");
  }
  if (root.has("Search")) {
    for (const Field& attribute : root["Search"].items("Attributes")) {
      attribute.pass_over("Name");
      attribute.pass_over("Value");
    }
  }
  explain(root, "Search", "fusion-cache has one strategy, which tries a small space in full");
  explain(spec, "Device", "choose one with --device");
  explain(spec, "SimulationInput", "every time is measured");
  if (spec.text_or("Profiling", "0") != "0") explain(spec, "Profiling", "no hardware counters are read");
  if (const std::vector<std::string> paths = document.unread_paths(); !paths.empty())
    document.remarks.push_back(fmt::format("{} {} no effect", join(paths), paths.size() == 1 ? "has" : "have"));
}

}  // namespace

std::string Context::expression(const Field& field) const {
  static_cast<void>(Formula(field.path(), field.text()));
  const std::string text(trimmed(field.text()));
  // Kernel Tuner also takes a bare number.
  const bool is_bare = problem_size.size() == 1 && !spec["ProblemSize"].text().starts_with('[') &&
                       text.find("ProblemSize[") == std::string::npos &&
                       text.find("(ProblemSize)") == std::string::npos;
  return replace_all(text, "ProblemSize", is_bare ? problem_size[0] : "[" + join(problem_size) + "]");
}

}  // namespace t1

definition::Definition parse_t1(std::string_view text, const std::filesystem::path& folder) {
  t1::Document document(text);
  const t1::Field root = document.root();
  const t1::Field space = root["ConfigurationSpace"];
  t1::Context context{root["KernelSpecification"], folder};
  t1::read_source(context);
  t1::read_problem_size(context);
  t1::read_space(context, space);
  t1::read_arguments(context);
  t1::read_geometry(context);
  refuse_mistakes(context.kernel);
  definition::Definition definition(std::make_shared<ParsedKernel>(std::move(context.kernel)));
  t1::remark_on_rounding(context.spec, definition.own_kernel()->description);
  definition.budget = t1::read_budget(root);
  t1::remark_on_the_rest(document, root, context.spec);
  definition.remarks = std::move(document.remarks);
  append(definition.remarks, doubts_about(definition.own_kernel()->description));
  return definition;
}

}  // namespace fusion_cache::frontend
