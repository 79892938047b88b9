#include "stream/sequence.hpp"

#include "base/collections.hpp"
#include "base/text.hpp"
#include "ir/typing.hpp"
#include "stream/dimensions.hpp"

namespace fusion_cache::stream {
namespace {

using ir::Op;
using ir::Shape;
using Kind = Source::Kind;

class Fuser {
 public:
  Fuser(const Sequence& sequence, const std::vector<std::size_t>& outputs) : sequence_(sequence), outputs_(outputs) {
    std::vector<bool> is_live(sequence.items.size());
    for (const std::size_t position : outputs) is_live[position] = true;
    for (std::size_t position = is_live.size(); position-- > 0;) {
      for (const Source& source : sequence.sources_of(sequence.items[position])) {
        if (is_live[position] && source.kind == Kind::Result) is_live[source.index] = true;
      }
    }
    for (std::size_t position = 0; position < is_live.size(); ++position) {
      if (is_live[position]) analyse(position);
    }
  }

  [[nodiscard]] Fused compose(std::size_t most_dimensions) {
    const std::vector<std::int64_t> sizes = dimensions_.settle(most_dimensions);
    composer_.emplace("stream");
    fused_ = {};
    values_.clear();
    for (std::size_t i = 0; i < sizes.size(); ++i) composer_->dimension(fmt::format("D{}", i));
    for (const auto& [source, shape] : shapes_) {
      if (source.first == Kind::Result) values_[source] = write(source.second, settled(shape));
    }
    ir::NamedDescriptor named = composer_->finish(mapped(outputs_, [&](std::size_t position) {
      return std::pair(fmt::format("y{}", position_of(outputs_, position)), values_.at({Kind::Result, position}));
    }));
    named.names.fusion += "_" + named.descriptor.id().short_hex();
    auto own_sizes = mapped(named.names.dimensions, [&](const std::string& name) {
      return sizes[parse_number<std::size_t>(name.substr(1)).value_or(0)];
    });
    fused_.launch =
        runtime::Case::of(std::make_shared<const definition::Definition>(std::move(named)), std::move(own_sizes));
    fused_.launch.definition->signature().check(fused_.launch.sizes);
    return fused_;
  }

 private:
  using Key = std::pair<Kind, std::size_t>;

  [[nodiscard]] Shape settled(const Shape& shape) const {
    return mapped(shape, [&](const ir::Size& size) { return dimensions_.settled(size); });
  }

  void analyse(std::size_t position) {
    const Step& step = *sequence_.items[position].step;
    std::vector<Shape> operands;
    for (const auto [kind, index] : sequence_.sources_of(sequence_.items[position])) {
      if (!shapes_.contains({kind, index}))
        shapes_[{kind, index}] = dimensions_.fresh(step.operands[operands.size()].shape);
      operands.push_back(shapes_.at({kind, index}));
    }
    shapes_[{Kind::Result, position}] = dimensions_.result(step.node, operands);
    if (step.node.op != Op::Slice) return;
    // A slice that runs backwards is one that runs forwards through the reversed axis.
    const ir::Size& extent = step.operands[0].shape[step.node.axis()];
    const ir::SliceRange range = slice_range(step.node, extent);
    starts_[position] = dimensions_.fresh((range.step > 0 ? range.first : extent - 1 - range.first).constant());
  }

  ir::Operand value_of(const Source& source, const ir::Node& operand) {
    const Key key{source.kind, source.index};
    if (source.kind == Kind::Constant) return composer_->add(operand, {});
    if (values_.contains(key)) return values_.at(key);
    std::vector<std::size_t>& taken = source.kind == Kind::Input ? fused_.inputs : fused_.scalars;
    taken.push_back(source.index);
    return values_[key] =
               source.kind == Kind::Input
                   ? composer_->tensor(fmt::format("x{}", taken.size() - 1), operand.type, settled(shapes_.at(key)))
                   : composer_->scalar(fmt::format("s{}", taken.size() - 1), operand.type, std::nullopt);
  }

  ir::Operand slice(ir::Operand value, const ir::Node& node, const ir::Size& start, const Shape& shape) {
    const std::int64_t step = node.integers[1];
    std::vector<ir::Subscript> items(node.axis() + 1);
    items.back().step = step > 0 ? 1 : -1;
    value = composer_->subscript(value, items);
    items.back() = {ir::Subscript::Kind::Range, start, start + shape[node.axis()] * std::abs(step), std::abs(step)};
    return composer_->reshape(composer_->subscript(value, items), shape);
  }

  ir::Operand write(std::size_t position, const Shape& shape) {
    const Step& step = *sequence_.items[position].step;
    std::vector<ir::Operand> operands;
    for (const Source& source : sequence_.sources_of(sequence_.items[position]))
      operands.push_back(value_of(source, step.operands[operands.size()]));
    ir::Node node = step.node;
    if (node.op == Op::Slice) return slice(operands[0], node, dimensions_.settled(starts_.at(position)), shape);
    if (!node.sizes.empty() && node.op != Op::Unfold && node.op != Op::Conv) node.sizes = shape;
    // Scalars of a narrow float travel as f32.
    const ir::Operand result = composer_->add(node, operands);
    return composer_->type_of(result) == node.type ? result : composer_->cast(result, node.type);
  }

  const Sequence& sequence_;
  const std::vector<std::size_t>& outputs_;
  Dimensions dimensions_;
  std::map<Key, Shape> shapes_;
  std::map<std::size_t, ir::Size> starts_;

  std::optional<ir::Composer> composer_;
  std::map<Key, ir::Operand> values_;
  Fused fused_;
};

}  // namespace

Fused fuse(const Sequence& sequence, const std::vector<std::size_t>& outputs) {
  Fuser fuser(sequence, outputs);
  try {
    return fuser.compose(ir::kMaxSymbols);
  } catch (const Error&) {
    // Sizes can fit in this run without fitting in general. Each operation has been checked with the constants.
    return fuser.compose(0);
  }
}

}  // namespace fusion_cache::stream
