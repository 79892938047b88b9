#include "frontend/t1.hpp"

#include <nlohmann/json.hpp>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "definition/includes.hpp"
#include "frontend/kernel/mistakes.hpp"
#include "frontend/python/value.hpp"

namespace fusion_cache::frontend {
namespace {

using Json = nlohmann::json;
using Role = OwnKernel::Argument::Role;

constexpr int kMaxNesting = 64;
constexpr std::size_t kMaxItems = 1000;
constexpr std::size_t kMaxSourceBytes = 16'000'000;
constexpr std::size_t kMaxDataBytes = 200'000'000;

/// A JSON value that knows its path, for messages.
class Field {
 public:
  Field(const Json& json, std::string path) : json_(&json), path_(std::move(path)) {}

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool has(const char* key) const {
    return json_->is_object() && json_->contains(key) && !json_->at(key).is_null();
  }
  Field operator[](const char* key) const {
    const std::string path = path_.empty() ? key : path_ + "." + key;
    if (!has(key)) refuse("{} is missing", path);
    return {json_->at(key), path};
  }
  /// A value that is not a list is its only item.
  [[nodiscard]] std::vector<Field> items(const char* key, std::size_t most = kMaxItems) const {
    if (!has(key)) refuse_misspelling_of(key);
    if (!has(key)) return {};
    const Field list = (*this)[key];
    if (!list.json_->is_array()) return {list};
    if (list.json_->size() > most) refuse("{} can have at most {} items", list.path_, most);
    std::size_t position = 0;
    return mapped(*list.json_,
                  [&](const Json& item) { return Field(item, fmt::format("{}[{}]", list.path_, position++)); });
  }
  /// Numbers and lists are read as the Python that they look like.
  [[nodiscard]] std::string text() const {
    if (json_->is_boolean()) return json_->get<bool>() ? "1" : "0";
    return json_->is_string() ? json_->get<std::string>() : json_->dump();
  }
  [[nodiscard]] std::string text_or(const char* key, const std::string& otherwise) const {
    return has(key) ? (*this)[key].text() : otherwise;
  }
  [[nodiscard]] PythonValue value(const PythonScope& scope) const { return Formula(path_, text()).evaluate(scope); }

 private:
  /// Other tools add keys of their own, so only a near miss is refused.
  void refuse_misspelling_of(const std::string& key) const {
    if (!json_->is_object()) return;
    for (const auto& [other, value] : json_->items()) {
      if (other != key && (lowercase(other) == lowercase(key) || lowercase(other) + "s" == lowercase(key)))
        refuse("{} has the key '{}'; did you mean '{}'?", path_, other, key);
    }
  }

  const Json* json_;
  std::string path_;
};

/// Blanks comments, and commas before closing brackets, which JSON as people save it may have. Refuses deep nesting.
std::string strict_json(std::string_view json) {
  std::string text(json);
  std::size_t last = 0;  // the latest character that means something
  int depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text.compare(i, 2, "//") == 0 || text.compare(i, 2, "/*") == 0) {
      const std::string_view closing = text[i + 1] == '/' ? "\n" : "*/";
      const std::size_t end = std::min(text.find(closing, i + 2), text.size()) + closing.size();
      for (; i < std::min(end, text.size()); ++i) text[i] = text[i] == '\n' ? '\n' : ' ';
      --i;
      continue;
    }
    if (std::isspace(static_cast<unsigned char>(text[i])) != 0) continue;
    if (text[i] == '}' || text[i] == ']') {
      --depth;
      if (text[last] == ',') text[last] = ' ';
    }
    if ((text[i] == '{' || text[i] == '[') && ++depth > kMaxNesting)
      refuse("values nest more than {} deep", kMaxNesting);
    last = i;
    if (text[i] != '"') continue;
    for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\' ? 1U : 0U;
  }
  return text;
}

/// The element type, and how many of them the named type holds.
std::pair<DType, std::int64_t> type_of(const Field& field) {
  static const std::map<std::string, DType> kTypes{
      {"bool", DType::Bool},  {"int8", DType::I8},   {"uint8", DType::U8},   {"int16", DType::I16},
      {"uint16", DType::U16}, {"int32", DType::I32}, {"uint32", DType::U32}, {"int64", DType::I64},
      {"uint64", DType::U64}, {"half", DType::F16},  {"float", DType::F32},  {"double", DType::F64}};
  for (const auto& [name, type] : kTypes) {
    for (const std::int64_t width : {1, 2, 4, 8, 16}) {
      if (field.text() == name + (width == 1 ? "" : std::to_string(width)) && (width == 1 || ir::is_float(type)))
        return {type, width};
    }
  }
  refuse("{}: the type '{}' is not supported", field.path(), field.text());
}

definition::Threshold::Method method_of(const Field& reference) {
  using Method = definition::Threshold::Method;
  const std::string name = reference.text_or("ValidationMethod", "SideBySideComparison");
  if (name == "SideBySideComparison") return Method::EachDifference;
  if (name == "SideBySideRelativeComparison") return Method::EachRelativeDifference;
  if (name == "AbsoluteDifference") return Method::SumOfDifferences;
  refuse("{} is {}; it must be SideBySideComparison, SideBySideRelativeComparison or AbsoluteDifference",
         reference["ValidationMethod"].path(), name);
}

class T1Reader {
 public:
  T1Reader(const Field& root, std::filesystem::path folder)
      : space_(root["ConfigurationSpace"]), spec_(root["KernelSpecification"]), folder_(std::move(folder)) {}

  OwnKernel run() {
    if (lowercase(spec_["Language"].text()) != "opencl")
      refuse("{} is {}, and only OpenCL is supported", spec_["Language"].path(), spec_["Language"].text());
    kernel_.entry.name = spec_["KernelName"].text();
    const std::filesystem::path file = folder_ / spec_["KernelFile"].text();
    const std::string options =
        join(mapped(spec_.items("CompilerOptions"), [](const Field& option) { return option.text(); }), " ");
    kernel_.entry.source =
        definition::keyable_source(kernel_.entry.name, {read_file(file, kMaxSourceBytes), options}, file.parent_path());

    const auto problem_size = mapped(spec_.items("ProblemSize"), [](const Field& size) { return size.value({}); });
    scope_["ProblemSize"] = PythonValue::list(problem_size);
    for (const Field& parameter : space_.items("TuningParameters", OwnKernel::kMaxParameters)) add_parameter(parameter);
    for (const Field& condition : space_.items("Conditions"))
      kernel_.constraints.push_back(expression(condition["Expression"]));
    add_geometry(problem_size);
    stand_in_for_kernel_tuner();
    for (const Field& argument : spec_.items("Arguments")) add_argument(argument);
    for (const Field& reference : spec_.items("ReferenceArguments")) add_reference(reference);
    refuse_mistakes(kernel_);
    return std::move(kernel_);
  }

 private:
  /// The text, with the problem's sizes written in.
  [[nodiscard]] std::string expression(const Field& field) const {
    static_cast<void>(Formula(field.path(), field.text()));
    const auto sizes = mapped(scope_.at("ProblemSize").items(), [](const PythonValue& size) { return size.text(); });
    return replace_all(std::string(trimmed(field.text())), "ProblemSize", "[" + join(sizes) + "]");
  }

  void add_parameter(const Field& field) {
    const PythonValue values = scope_[field["Name"].text()] = field["Values"].value(scope_);
    OwnKernel::Parameter parameter{field["Name"].text(),
                                   mapped(values.items(), [](const PythonValue& value) { return value.text(); })};
    for (const Field& wanted : field.items("Default", 1)) {
      const std::string text = wanted.text();
      const auto number = parse_number<double>(text);
      const auto preferred = std::ranges::find_if(parameter.values, [&](const std::string& value) {
        return value == text || (number && parse_number<double>(value) == number);
      });
      if (preferred != parameter.values.end()) std::rotate(parameter.values.begin(), preferred, preferred + 1);
    }
    kernel_.parameters.push_back(std::move(parameter));
  }

  /// Kernel Tuner divides a problem size into groups; KTT gives the global size itself.
  void add_geometry(const std::vector<PythonValue>& problem_size) {
    const bool counts_groups = spec_.text_or("GlobalSizeType", "OpenCL") != "OpenCL";
    const bool has_divisors = spec_.has("GridDivX") || spec_.has("GridDivY") || spec_.has("GridDivZ");
    const bool divides_problem = !problem_size.empty() && (has_divisors || counts_groups || !spec_.has("GlobalSize"));
    for (const std::string axis : {"X", "Y", "Z"}) {
      const auto size = [&](const char* key) {
        return axis == "X" || spec_[key].has(axis.c_str()) ? "(" + expression(spec_[key][axis.c_str()]) + ")" : "1";
      };
      const std::string local = size("LocalSize");
      std::string global = divides_problem ? "" : size("GlobalSize");
      if (divides_problem) {
        const std::size_t position = kernel_.entry.global.size();
        const auto divisors = mapped(spec_.items(("GridDiv" + axis).c_str()),
                                     [&](const Field& divisor) { return "(" + expression(divisor) + ")"; });
        global = fmt::format("ceil({} / ({}))", position < problem_size.size() ? problem_size[position].text() : "1",
                             divisors.empty() ? local : join(divisors, " * "));
      }
      kernel_.entry.global.push_back(divides_problem || counts_groups
                                         ? fmt::format("{} * {}", global, local)
                                         : fmt::format("ceil({0} / {1}) * {1}", global, local));
      kernel_.entry.local.push_back(local);
    }
  }

  /// Kernels that were written for it set their own defaults, unless it defines its name. Grid sizes cannot be given.
  void stand_in_for_kernel_tuner() {
    program::Source& source = kernel_.entry.source;
    if (source.text.find("kernel_tuner") == std::string::npos || source.text.find("grid_size_") != std::string::npos)
      return;
    source.options += " -Dkernel_tuner=1";
    for (const std::string axis : {"X", "Y", "Z"}) {
      const std::string name = "block_size_" + lowercase(axis);
      const auto size = parse_number<std::int64_t>(spec_["LocalSize"].text_or(axis.c_str(), "1"));
      if (size && !scope_.contains(name)) source.options += fmt::format(" -D{}={}", name, *size);
    }
  }

  /// Empty for random values.
  [[nodiscard]] std::string contents(const Field& field, DType type) const {
    const std::string fill = field.text_or("FillType", field.has("FillValue") ? "Constant" : "Random");
    if (fill == "Random") return "";
    if (fill == "BinaryRaw") return read_file(folder_ / field["DataSource"].text(), kMaxDataBytes);
    if (fill != "Constant")
      refuse("{} is {}; only Constant, Random and BinaryRaw are supported", field["FillType"].path(), fill);
    const auto value = ir::number_from(field["FillValue"].value(scope_).real(), type);
    if (!value) refuse("{} is not a value of {}", field["FillValue"].path(), name_of(type));
    return ir::element_bytes(type, *value);
  }

  void add_argument(const Field& field) {
    const auto [type, width] = type_of(field["Type"]);
    OwnKernel::Argument argument{Role::Scalar,
                                 field.text_or("Name", fmt::format("argument{}", kernel_.arguments.size())), type};
    const std::string memory = field["MemoryType"].text();
    if (memory == "Local") {
      argument = {Role::Local,
                  argument.name,
                  DType::I64,
                  {fmt::format("({}) * {}", expression(field["Size"]), width * ir::bytes_of(type))}};
    } else if (memory == "Vector") {
      // An output keeps its fill, since a kernel may add to it or leave some of it alone.
      const bool is_read_only = field.text_or("AccessType", "") == "ReadOnly" && field.text_or("Output", "0") == "0";
      argument.role = is_read_only ? Role::Input : Role::InOut;
      argument.sizes = {(field["Size"].value(scope_).size() * width).to_string()};
      argument.sample = contents(field, type);
    } else if (memory == "Scalar" && width == 1) {
      argument.sample = contents(field, type);
      if (argument.sample.empty()) refuse("{}.FillValue is missing", field.path());
    } else {
      refuse("{}: a {} argument of type {} is not supported", field.path(), memory, field["Type"].text());
    }
    kernel_.arguments.push_back(std::move(argument));
  }

  void add_reference(const Field& field) {
    const auto target = std::ranges::find(kernel_.arguments, field["TargetName"].text(), &OwnKernel::Argument::name);
    if (target == kernel_.arguments.end() || !target->is_written())
      refuse("{} names no buffer that the kernel writes", field["TargetName"].path());
    target->expected = contents(field, target->type);
    if (target->expected.empty()) refuse("{} must be Constant or BinaryRaw", field.path());
    if (!field.has("ValidationThreshold") && !field.has("ValidationMethod")) return;
    definition::Threshold threshold{static_cast<std::uint32_t>(target - kernel_.arguments.begin()), method_of(field),
                                    OwnKernel::kDefaultTolerance};
    if (field.has("ValidationThreshold")) {
      // The tolerance is part of the ID.
      threshold.limit = kernel_.tolerance = field["ValidationThreshold"].value({}).real();
      if (!(threshold.limit >= 0)) refuse("{} cannot be negative", field["ValidationThreshold"].path());
    }
    kernel_.thresholds.push_back(threshold);
  }

  Field space_;
  Field spec_;
  std::filesystem::path folder_;
  PythonScope scope_;
  OwnKernel kernel_;
};

}  // namespace

OwnKernel parse_t1(std::string_view text, const std::filesystem::path& folder) {
  try {
    const Json root = Json::parse(strict_json(text));
    return T1Reader({root, ""}, folder).run();
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    refuse("{}", message.substr(message.find("] ") + 2));
  }
}

}  // namespace fusion_cache::frontend
