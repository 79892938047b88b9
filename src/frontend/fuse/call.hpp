#pragma once

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "frontend/fuse/context.hpp"

namespace fusion_cache::frontend {

/// The arguments of one call of a built-in function, by position.
class Call {
 public:
  Call(Context& context, std::string_view function, const Arguments& arguments, std::vector<std::string> parameters)
      : context_(context),
        composer_(context.composer),
        function_(function),
        parameters_(std::move(parameters)),
        given_(arguments.respelt(parameters_).match(function, parameters_)) {}

  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] const FuseValue& value(std::size_t i) const {
    if (!given_[i]) refuse("{} is missing; write {}({})", what(i), function_, join(parameters_));
    return *given_[i];
  }
  [[nodiscard]] bool has(std::size_t i) const { return given_[i] && !given_[i]->is_none(); }
  [[nodiscard]] bool omits(std::size_t i) const { return !given_[i]; }
  [[nodiscard]] bool is_list(std::size_t i) const { return value(i).is_list(); }
  [[nodiscard]] ir::Operand operand(std::size_t i) const { return context_.tensor(value(i), what(i)); }
  [[nodiscard]] DType type(std::size_t i) const { return value(i).type(what(i)); }
  [[nodiscard]] ir::Size size(std::size_t i) const { return value(i).size(composer_, what(i)); }
  [[nodiscard]] std::int64_t integer(std::size_t i) const { return value(i).integer(composer_, what(i)); }
  [[nodiscard]] std::vector<ir::Operand> operands(std::size_t i) const {
    return mapped(value(i).items(),
                  [&](const FuseValue& item) { return context_.tensor(item, "each item of " + what(i)); });
  }
  [[nodiscard]] ir::Shape shape(std::size_t i) const {
    return mapped(value(i).items(),
                  [&](const FuseValue& item) { return item.size(composer_, "each item of " + what(i)); });
  }
  [[nodiscard]] ir::Axes axes(std::size_t i) const {
    if (!has(i)) return std::nullopt;
    return mapped(value(i).items(), [&](const FuseValue& item) { return item.integer(composer_, what(i)); });
  }
  [[nodiscard]] ir::Term term(std::size_t i, const std::optional<ir::Term>& partner = {}) const {
    return composer_.term(operand(i), partner);
  }
  [[nodiscard]] std::vector<ir::Term> terms(std::size_t i) const {
    return mapped(operands(i), [&](ir::Operand item) { return composer_.term(item); });
  }
  /// An axis of the first argument.
  [[nodiscard]] std::size_t axis(std::size_t i, std::optional<std::int64_t> otherwise = {}) const {
    return composer_.axis_of(operand(0), omits(i) && otherwise ? *otherwise : integer(i));
  }
  [[nodiscard]] std::vector<std::int64_t> integers(std::size_t i) const {
    return axes(i).value_or(std::vector<std::int64_t>());
  }
  [[nodiscard]] std::vector<double> reals(std::size_t i) const {
    return mapped(operands(i), [&](ir::Operand item) {
      const std::optional<Scalar> constant = composer_.as_constant(item);
      if (!constant) refuse("{} must be made of numbers", what(i));
      return ir::number_from(*constant, DType::F64).value().real();
    });
  }
  /// The firsts and the seconds of a list of pairs, where one size stands for a pair of equal ones.
  [[nodiscard]] std::array<ir::Shape, 2> pairs(std::size_t i) const {
    std::array<ir::Shape, 2> sides;
    for (const FuseValue& item : has(i) ? value(i).items() : std::vector<FuseValue>()) {
      const std::vector<FuseValue> pair = item.items();
      if (pair.empty() || pair.size() > 2) refuse("each item of {} must be a size or a pair of sizes", what(i));
      sides[0].push_back(pair.front().size(composer_, what(i)));
      sides[1].push_back(pair.back().size(composer_, what(i)));
    }
    return sides;
  }
  [[nodiscard]] bool is_flat(std::size_t i) const {
    return std::ranges::none_of(value(i).items(), &FuseValue::is_list);
  }
  [[nodiscard]] bool is_text(std::size_t i) const {
    return has(i) && std::holds_alternative<std::string>(value(i).content);
  }
  [[nodiscard]] std::string text(std::size_t i, const std::string& otherwise) const {
    if (has(i) && !is_text(i)) refuse("{} must be a string", what(i));
    return has(i) ? std::get<std::string>(value(i).content) : otherwise;
  }
  [[nodiscard]] bool flag(std::size_t i, bool otherwise = false) const {
    if (!has(i)) return otherwise;
    const auto constant = composer_.as_constant(operand(i));
    const auto number = constant ? ir::number_from(*constant, DType::Bool) : std::nullopt;
    if (!number) refuse("{} must be True or False", what(i));
    return number->bits != 0;
  }

 private:
  [[nodiscard]] std::string what(std::size_t i) const {
    return fmt::format("argument '{}' of {}", parameters_[i], function_);
  }

  Context& context_;
  ir::Composer& composer_;
  std::string_view function_;
  std::vector<std::string> parameters_;
  std::vector<std::optional<FuseValue>> given_;
};

// The functions on images and indices.
std::optional<std::vector<std::string>> layer_parameters(const std::string& name);
FuseValue call_layer(const std::string& name, const Call& call);
std::vector<std::string> layer_names();

}  // namespace fusion_cache::frontend
