#include <fmt/core.h>

#include <set>

#include "base/collections.hpp"
#include "base/text.hpp"
#include "frontend/fuse/file.hpp"
#include "frontend/python/expression.hpp"
#include "ir/layers.hpp"

namespace fusion_cache::frontend {
namespace {

using ir::Category;
using ir::Node;
using ir::NodeId;
using ir::Op;

/// A name from a model or a builder may be any text.
std::string identifier(std::string name, std::set<std::string>& taken) {
  constexpr std::array<std::string_view, 6> kLiterals{"True", "False", "None", "inf", "nan", "pi"};
  std::ranges::replace_if(
      name, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  if (name.empty() || name[0] <= '9' || is_keyword(name) || contains(kLiterals, name) || ir::parse_dtype(name))
    name.insert(0, "_");
  while (!taken.insert(name).second) name += fmt::format("_{}", taken.size());
  return name;
}

ir::Names spellable(ir::Names names) {
  std::set<std::string> taken;
  names.fusion = identifier(names.fusion, taken);
  taken.clear();
  for (std::string& name : names.dimensions) name = identifier(name, taken);
  // An output may have a parameter's name.
  std::set<std::string> taken_for_outputs = taken;
  for (std::string& name : names.parameters) name = identifier(name, taken);
  for (std::string& name : names.outputs) name = identifier(name, taken_for_outputs);
  return names;
}

class Printer {
 public:
  Printer(const ir::Descriptor& descriptor, const ir::Names& names)
      : descriptor_(descriptor), names_(names), variables_(names.parameters) {
    for (const auto* list : {&names.parameters, &names.outputs, &names.dimensions})
      taken_.insert(list->begin(), list->end());
    variables_.resize(descriptor.nodes.size());
    for (NodeId id = 0; id < descriptor.nodes.size(); ++id) stays_literal_.push_back(stays_literal(id));
  }

  std::string run() {
    const auto parameters = tabulated(descriptor_.parameter_count, [&](NodeId id) { return parameter(id); });
    std::string text = fmt::format("def {}({}):\n", names_.fusion, join(parameters));

    std::vector<std::string> late_names;
    std::vector<std::string> late_values;
    for (std::size_t i = 0; i < descriptor_.outputs.size(); ++i) {
      const NodeId id = descriptor_.outputs[i];
      // An output that reuses a parameter's name must wait until the parameter has been read.
      if (variables_[id].empty() && !is_inline(id) && !contains(names_.parameters, names_.outputs[i]))
        variables_[id] = names_.outputs[i];
    }
    for (NodeId id = descriptor_.parameter_count; id < descriptor_.nodes.size(); ++id) {
      if (is_inline(id)) continue;
      if (variables_[id].empty()) variables_[id] = fresh_name();
      text += fmt::format("    {} = {}\n", variables_[id], expression(descriptor_.nodes[id]));
    }
    for (std::size_t i = 0; i < descriptor_.outputs.size(); ++i) {
      if (variables_[descriptor_.outputs[i]] == names_.outputs[i]) continue;
      late_names.push_back(names_.outputs[i]);
      late_values.push_back(value(descriptor_.outputs[i], false));
    }
    if (!late_names.empty()) text += fmt::format("    {} = {}\n", join(late_names), join(late_values));
    return text + fmt::format("    return {}\n", join(names_.outputs));
  }

 private:
  [[nodiscard]] bool is_inline(NodeId id) const {
    return descriptor_.nodes[id].op == Op::Constant || descriptor_.nodes[id].op == Op::SizeValue;
  }

  /// Whether the value must be written without its type: a cast would round it, or all that it is made of.
  [[nodiscard]] bool stays_literal(NodeId id) const {
    const Node& node = descriptor_.nodes[id];
    if (!ir::is_narrow_float(node.type) || node.is_parameter() || node.op == Op::Cast) return false;
    if (node.op == Op::Constant) return convert(node.constant(), node.type, node.type) != node.constant();
    return std::ranges::all_of(std::span(node.operands).subspan(node.op == Op::Where ? 1 : 0),
                               [&](NodeId operand) { return stays_literal_[operand]; });
  }

  std::string fresh_name() {
    for (;;) {
      std::string name = fmt::format("t{}", counter_++);
      if (!taken_.contains(name)) return name;
    }
  }

  [[nodiscard]] std::string size(const ir::Size& size) const { return size.unclamped().to_string(names_.dimensions); }

  [[nodiscard]] std::string parameter(NodeId id) const {
    const Node& node = descriptor_.nodes[id];
    std::string text = fmt::format("{}: {}", variables_[id], name_of(node.type));
    if (node.op == Op::Tensor) return text + (node.shape.empty() ? "[()]" : to_string(node.shape, names_.dimensions));
    return names_.defaults[id] ? text + " = " + to_string(*names_.defaults[id], node.type) : text;
  }

  /// A literal is left bare where it will meet an operand of its type, or where a cast would round it.
  [[nodiscard]] std::string value(NodeId id, bool meets_its_type) const {
    if (!is_inline(id)) return variables_[id];
    const Node& node = descriptor_.nodes[id];
    const std::string text = node.op == Op::Constant ? to_string(node.constant(), node.type) : size(node.sizes[0]);
    if (!meets_its_type && !stays_literal_[id]) return fmt::format("cast({}, {})", text, name_of(node.type));
    return text.find(' ') != std::string::npos || text.starts_with('-') ? "(" + text + ")" : text;
  }

  [[nodiscard]] std::vector<std::string> operands(const Node& node) const {
    const auto values = std::span(node.operands).subspan(node.op == Op::Where ? 1 : 0);
    return mapped(node.operands, [&](const NodeId& id) {
      const bool meets = &id >= values.data() && node.op != Op::Take && std::ranges::any_of(values, [&](NodeId other) {
        return !is_inline(other) && !stays_literal_[other] &&
               descriptor_.nodes[other].type == descriptor_.nodes[id].type;
      });
      return value(id, meets);
    });
  }

  [[nodiscard]] std::string slice(const Node& node) const {
    std::vector<std::string> items(node.axis(), ":");
    const auto bound = [&](std::size_t which) { return node.integers[2 + which] != 0 ? size(node.sizes[which]) : ""; };
    items.push_back(bound(0) + ":" + bound(1) + (node.integers[1] == 1 ? "" : fmt::format(":{}", node.integers[1])));
    return fmt::format("{}[{}]", operands(node)[0], join(items));
  }

  /// A reshape that only adds and drops axes of 1, where its sizes cannot be written out.
  [[nodiscard]] std::optional<std::string> as_subscript(const Node& node) const {
    if (node.op != Op::Reshape || ir::has_plain_form(node.sizes)) return std::nullopt;
    std::vector<std::string> items;
    auto next = node.sizes.begin();
    const auto add_new_axes = [&] {
      for (; next != node.sizes.end() && *next == 1; ++next) items.emplace_back("None");
    };
    for (const ir::Size& extent : descriptor_.operand(node).shape) {
      add_new_axes();
      if (extent != 1 && (next == node.sizes.end() || *next++ != extent)) return std::nullopt;
      items.emplace_back(extent == 1 ? "0" : ":");
    }
    add_new_axes();
    return fmt::format("{}[{}]", operands(node)[0], join(items));
  }

  [[nodiscard]] std::string convolution(const Node& node, const std::vector<std::string>& arguments) const {
    const std::vector<ir::Sliding> slidings = slidings_of(node, descriptor_.operand(node, 1).shape);
    const auto padding = mapped(slidings, [&](const ir::Sliding& sliding) {
      return to_string(ir::Shape{sliding.before, sliding.after}, names_.dimensions);
    });
    return fmt::format("conv{}d({}, stride={}, padding=[{}], dilation={}, groups={})", slidings.size(), join(arguments),
                       ir::to_string(mapped(slidings, std::mem_fn(&ir::Sliding::stride))), join(padding),
                       ir::to_string(mapped(slidings, std::mem_fn(&ir::Sliding::dilation))), node.integers[0]);
  }

  [[nodiscard]] static std::string scatter(const Node& node, std::vector<std::string> arguments) {
    for (const char* reduce : {"sum", "prod", "amin", "amax"}) {
      if (ir::scatter_join(reduce) == static_cast<Op>(node.integers[1]))
        arguments.push_back(fmt::format("reduce='{}'", reduce));
    }
    return fmt::format("put_along_axis({})", join(arguments));
  }

  [[nodiscard]] std::string expression(const Node& node) const {
    const ir::Operation& row = ir::operation(node.op);
    if (node.op == Op::Slice) return slice(node);
    if (const auto text = as_subscript(node)) return *text;
    std::vector<std::string> arguments = operands(node);
    if (row.is_operator()) {
      return row.arity == 1 ? fmt::format("{}{}", row.name, arguments[0])
                            : fmt::format("{} {} {}", arguments[0], row.name, arguments[1]);
    }
    if (node.op == Op::Conv) return convolution(node, arguments);
    if (node.op == Op::Unfold) {
      return fmt::format("unfold({}, {}, {}, {}, {}, {}, {})", arguments[0], node.integers[0], node.integers[1],
                         node.integers[2], node.integers[3], to_string(node.sizes, names_.dimensions), arguments[1]);
    }
    if (node.op == Op::Concat) arguments = {"[" + join(arguments) + "]"};
    if (node.op == Op::Concat || node.op == Op::Take || node.op == Op::TakeAlong || row.category == Category::AlongAxis)
      arguments.push_back(fmt::format("axis={}", node.axis()));
    if (node.op == Op::ArgSort && node.integers[1] != 0) arguments.emplace_back("descending=True");
    if (node.op == Op::Scatter) return scatter(node, arguments);
    if (node.op == Op::Fold)
      arguments.push_back(fmt::format("'{}'", ir::operation(static_cast<Op>(node.integers[0])).name));
    if (node.op == Op::Arange) arguments.push_back(size(node.sizes[0]));
    if (node.op == Op::Cast) arguments.emplace_back(name_of(node.type));
    if (node.op == Op::Transpose) arguments.push_back(ir::to_string(node.integers));
    if (node.op == Op::Reshape || node.op == Op::BroadcastTo)
      arguments.push_back(to_string(node.sizes, names_.dimensions));
    if (row.category == Category::Reduction || (row.category == Category::RowFunction && row.arity == 1)) {
      arguments.push_back("axis=" + ir::to_string(std::span(node.integers).subspan(1)));
      if (node.keepdims()) arguments.emplace_back("keepdims=True");
    }
    return fmt::format("{}({})", row.name, join(arguments));
  }

  const ir::Descriptor& descriptor_;
  const ir::Names& names_;
  std::vector<std::string> variables_;
  std::vector<bool> stays_literal_;
  std::set<std::string> taken_;
  int counter_ = 0;
};

}  // namespace

std::string print_fuse(const ir::Descriptor& descriptor, const ir::Names& names) {
  return Printer(descriptor, spellable(names)).run();
}

}  // namespace fusion_cache::frontend
