#include "codegen/emit/functions.hpp"

#include <fmt/core.h>

#include <cmath>

#include "base/text.hpp"
#include "codegen/emit/function_table.hpp"
#include "codegen/isa/ptx.hpp"

namespace fusion_cache::codegen {

std::string Functions::define(const std::string& result, const std::string& name, const std::string& parameters,
                              const std::string& body) {
  if (defined_.insert(name).second) {
    text_ += fmt::format("HELPER {} {}({}) {{\n  {}\n}}\n\n", result, name, parameters,
                         replace_all(std::string(trimmed(body)), "\n", "\n  "));
  }
  return name;
}

/// `native_exp2` spends three more instructions on subnormal results.
std::string Functions::flushing_exp2(const Vector& vector) {
  const auto lane = [&](std::int64_t i) {
    return fmt::format("{}({})", flushing_exp2({DType::F32}), vector.lane("x", i));
  };
  return define(vector.name(), "flushing_exp2_" + vector.name(), vector.name() + " x",
                vector.width == 1 ? ptx::ex2_approx_ftz("x", "x") + "\nreturn x;"
                                  : fmt::format("return {};", vector_of(vector.name(), vector.width, lane)));
}

std::string Functions::instantiate(std::string_view name, const Vector& vector) {
  if (name == "flushing_exp2") return flushing_exp2(vector);
  const FunctionTemplate* row = find_function(name, target_, vector.type);
  if (row == nullptr) return std::string(name);
  std::string instance =
      fmt::format("{}_{}", name, vector.type == DType::Bool ? fmt::format("bool{}", vector.width) : vector.name());
  if (defined_.contains(instance)) return instance;
  return define(expand(row->result, vector), instance, expand(row->parameters, vector), expand(row->body, vector));
}

std::string Functions::expand(std::string_view code, const Vector& vector, const std::vector<std::string>& operands) {
  std::string text;
  for (std::size_t i = 0; i < code.size(); ++i) {
    if (code[i] == '@') {
      const std::size_t end = code.find('(', i);
      text += instantiate(code.substr(i + 1, end - i - 1), vector);
      i = end - 1;
    } else if (code[i] != '$') {
      text += code[i];
    } else {
      switch (const char letter = code[++i]) {
        case 'T': text += vector.name(); break;
        case 'U': text += vector.integers(false).name(); break;
        case 'I': text += vector.integers(true).name(); break;
        case 'H': text += vector.of(DType::F16).storage_name(); break;
        case 'N': text += vector.width == 1 ? "" : std::to_string(vector.width); break;
        case 'B': text += std::to_string(8 * size_of(register_type(vector.type))); break;
        default: text += operands.at(static_cast<std::size_t>(letter - '0'));
      }
    }
  }
  return text;
}

/// Drivers' saturating conversions disagree at the ends of the range and for NaN.
std::string Functions::saturating_cast(const Vector& from, DType to) {
  const Vector result = from.of(to);
  const DType real = register_type(from.type);
  const auto limit = static_cast<double>(ir::greatest_value(to) + 1);
  const double below_limit =
      real == DType::F64 ? std::nextafter(limit, 0.0) : std::nextafter(static_cast<float>(limit), 0.0F);
  const std::string body =
      fmt::format("const {0} inside = x != x ? {1} : x < {2} ? {2} : x > {3} ? {3} : x;\nreturn {4};", from.name(),
                  from.constant(0), from.constant(static_cast<double>(ir::least_value(to))), from.constant(below_limit),
                  result.select(from.truth("x >= " + from.constant(limit)), result.constant(limit),
                                fmt::format("convert_{}(inside)", result.name())));
  return define(result.name(), fmt::format("{}_from_{}", name_of(to), from.name()), from.name() + " x", body);
}

std::string Functions::cast(const std::string& value, const Vector& from, DType to) {
  const Vector result = from.of(to);
  if (to == DType::Bool) return from.truth(value + " != 0");
  if (from.type == DType::Bool) return fmt::format("convert_{}({} & 1)", result.name(), value);
  if (!ir::is_float(to)) {
    if (ir::is_float(from.type)) return fmt::format("{}({})", saturating_cast(from, to), value);
    return result.wrap(expand("as_$T(convert_$U($0))", result, {value}));
  }
  std::string real = from.name() == result.name() ? value : fmt::format("convert_{}({})", result.name(), value);
  // Both narrow floats hold every byte exactly.
  return ir::is_narrow_float(to) && size_of(from.type) > 1
             ? expand(fmt::format("@from_{0}(@to_{0}($0))", name_of(to)), result, {real})
             : real;
}

}  // namespace fusion_cache::codegen
