#include "plan/variant.hpp"

#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "base/collections.hpp"
#include "base/text.hpp"

namespace fusion_cache::plan {
namespace {

using ir::Size;

constexpr std::int64_t kMaxAlignment = 1024;
constexpr std::size_t kMostLayoutsListed = 16;

/// In doubles, so that a bound can pass 64 bits.
struct Interval {
  double low;
  double high;
};

Interval times(Interval a, Interval b) {
  const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high};
}

Interval bounds(const Size& size, const std::vector<Range>& ranges);

Interval bounds(const Size::Factor& factor, const std::vector<Range>& ranges) {
  if (factor.kind == Size::Kind::Symbol) {
    const Range& range = ranges.at(factor.symbol);
    return {static_cast<double>(range.low), static_cast<double>(range.high)};
  }
  const Interval a = bounds(factor.operands[0], ranges);
  const Interval b = bounds(factor.operands[1], ranges);
  if (factor.kind == Size::Kind::NotNegative) return {std::max(a.low, 0.0), std::max(a.high, 0.0)};
  if (factor.kind == Size::Kind::Quotient) {
    const double magnitude = std::max(-a.low, a.high);
    if (a.low < 0 || b.low < 1) return {-magnitude, magnitude};
    return {std::floor(a.low / b.high), std::floor(a.high / b.low)};
  }
  const double floor = factor.kind == Size::Kind::ForwardBound ? 0 : -1;
  if (a.low >= 0) return {std::min(a.low, b.low + floor), std::min(a.high, b.high + floor)};
  if (a.high < 0) return {std::max(a.low + b.low, floor), std::max(a.high + b.high, floor)};
  return {floor, b.high + floor};
}

Interval bounds(const Size& size, const std::vector<Range>& ranges) {
  Interval sum{static_cast<double>(size.constant()), static_cast<double>(size.constant())};
  for (const Size::Term& term : size.terms()) {
    Interval product{static_cast<double>(term.coefficient), static_cast<double>(term.coefficient)};
    for (const Size::Factor& factor : term.factors) product = times(product, bounds(factor, ranges));
    sum = {sum.low + product.low, sum.high + product.high};
  }
  return sum;
}

std::int64_t saturated(double bound) { return static_cast<std::int64_t>(std::clamp(bound, -0x1p60, 0x1p60)); }

std::int64_t power_of_two_in(std::int64_t value) { return (value | kMaxAlignment) & -(value | kMaxAlignment); }

bool is_product_of_symbols(const Size& size) {
  return size.constant() == 0 && size.terms().size() == 1 &&
         std::ranges::all_of(size.terms()[0].factors,
                             [](const Size::Factor& f) { return f.kind == Size::Kind::Symbol; });
}

/// Two slices may be equal only because both are cut short. Their types then stop agreeing if just one becomes a
/// constant, as a dimension below 3 does. This is 0 at such sizes, so that all dimensions become constants.
Size zero_where_cut_beside_constant(const ir::Condition& equality) {
  Size none_is_constant = 1;
  for (const Size& side : {equality.left, equality.right}) {
    for (const std::uint32_t symbol : side.symbols())
      none_is_constant = none_is_constant * floor_divide(Size::symbol(symbol), 3);
  }
  return floor_divide(equality.left, equality.left.unclamped()) + none_is_constant;
}

}  // namespace

Range Range::bucket_of(std::int64_t size) {
  if (size <= 2) return {size, size};
  const auto high = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(std::min(size, INT64_MAX / 2))));
  return {high / 2 + 1, high};
}

bool holds(std::span<const Range> ranges, std::span<const std::int64_t> sizes) {
  return std::ranges::equal(ranges, sizes, [](const Range& range, std::int64_t size) { return range.holds(size); });
}

bool Variant::holds(const Variant& other) const {
  return dense == other.dense && layouts == other.layouts &&
         std::ranges::equal(dimensions, other.dimensions, [](const Range& a, const Range& b) { return a.holds(b); });
}

bool Variant::is_region() const {
  return std::ranges::any_of(dimensions,
                             [](const Range& range) { return range.low < Range::bucket_of(range.high).low; });
}

std::int64_t Variant::least(const Size& size) const { return saturated(bounds(size, dimensions).low); }
std::int64_t Variant::greatest(const Size& size) const { return saturated(bounds(size, dimensions).high); }

std::int64_t Variant::alignment(const Size& size) const {
  std::int64_t result = power_of_two_in(size.constant());
  for (const Size::Term& term : size.terms()) {
    std::int64_t product = power_of_two_in(term.coefficient);
    for (const Size::Factor& factor : term.factors) {
      if (factor.kind != Size::Kind::Symbol || factor.symbol >= dimensions.size()) continue;
      product = std::min(product * dimensions[factor.symbol].multiple, kMaxAlignment);
    }
    result = std::min(result, product);
  }
  return result;
}

void Variant::set_layouts(std::span<const Layout> of_tensors) {
  const auto all_are = [&](Layout layout) { return std::ranges::count(of_tensors, layout) == std::ssize(of_tensors); };
  dense = all_are(Layout::Dense);
  layouts.clear();
  if (!dense && !all_are(Layout::Strided)) layouts.assign(of_tensors.begin(), of_tensors.end());
  for (Range& range : dimensions) range.multiple = is_general() ? 1 : range.multiple;
}

Variant Variant::restricted(const std::vector<std::uint32_t>& chosen) const {
  return {mapped(chosen, [&](std::uint32_t dimension) { return dimensions[dimension]; })};
}

Variant Variant::ragged() const {
  Variant variant = *this;
  for (Range& range : variant.dimensions) range.multiple = 1;
  return variant;
}

Variant Variant::general() const { return {ragged().dimensions, false}; }

std::string Variant::describe_ranges(std::span<const std::string> names) const {
  std::vector<std::string> parts;
  for (const Range& range : dimensions) {
    std::string text = fmt::format("{}={}", Size::symbol(parts.size()).to_string(names), range.low);
    if (!range.is_exact()) text += fmt::format("..{}", range.high);
    if (range.multiple > 1) text += fmt::format(" by {}", range.multiple);
    parts.push_back(text);
  }
  return join(parts);
}

std::string Variant::describe(std::span<const std::string> names) const {
  const auto name_of = [](Layout layout) -> std::string {
    return layout == Layout::Dense ? "dense" : layout == Layout::Pitched ? "pitched" : "strided";
  };
  std::string text = name_of(layout_of(0));
  if (layouts.size() > kMostLayoutsListed) {
    text = fmt::format("{} dense, {} pitched, {} strided", std::ranges::count(layouts, Layout::Dense),
                       std::ranges::count(layouts, Layout::Pitched), std::ranges::count(layouts, Layout::Strided));
  } else if (!layouts.empty()) {
    text = join(mapped(layouts, name_of), "/");
  }
  return dimensions.empty() ? text : describe_ranges(names) + ", " + text;
}

Classifier::Classifier(const ir::Descriptor& descriptor) : useful_multiples_(descriptor.symbol_count, 1) {
  const bool has_small_elements = std::ranges::any_of(descriptor.nodes, [](const ir::Node& node) {
    return size_of(node.type) < 4 && (node.op == ir::Op::Tensor || node.op == ir::Op::Cast);
  });
  const std::int64_t vector = has_small_elements ? kWideMultiple : kMultiple;
  // The innermost named size decides whether rows are whole vectors. The outermost axis is a row only when reduced.
  const auto note_rows = [&](const ir::Shape& shape, std::size_t first_axis) {
    std::size_t end = shape.size();
    std::int64_t inner = 1;
    for (; end > 0 && shape[end - 1].is_constant(); --end)
      inner = inner * (shape[end - 1].constant() % vector) % vector;
    if (end <= first_axis || inner == 0) return;
    for (const std::uint32_t symbol : shape[end - 1].symbols()) useful_multiples_[symbol] = vector;
  };
  for (const ir::Node& node : descriptor.nodes) {
    note_rows(node.shape, 1);
    const ir::Category category = ir::operation(node.op).category;
    if (category == ir::Category::Reduction || category == ir::Category::RowFunction ||
        category == ir::Category::Product) {
      note_rows(descriptor.operand(node).shape, 0);
    }
    for (const Size& size : node.shape) {
      if (!size.is_constant() && !is_product_of_symbols(size)) intern(may_vanish_, size);
    }
  }
  for (const ir::Condition& condition : descriptor.conditions) {
    const bool both_can_be_cut =
        condition.left != condition.left.unclamped() && condition.right != condition.right.unclamped();
    if (both_can_be_cut && condition.left.symbols() != condition.right.symbols())
      intern(may_vanish_, zero_where_cut_beside_constant(condition));
  }
}

bool Classifier::is_emptied(std::span<const std::int64_t> sizes) const {
  return std::ranges::any_of(may_vanish_, [&](const Size& size) { return size.evaluate(sizes) == 0; });
}

void Classifier::classify(std::span<const std::int64_t> sizes, bool dense, Variant& variant) const {
  const bool exact = is_emptied(sizes);
  variant.dense = dense;
  variant.layouts.clear();
  variant.dimensions.resize(sizes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    Range& range = variant.dimensions[i] = exact ? Range{sizes[i], sizes[i]} : Range::bucket_of(sizes[i]);
    const std::int64_t multiple = useful_multiple(i);
    if (dense && !range.is_exact() && (sizes[i] & (multiple - 1)) == 0) range.multiple = multiple;
  }
}

Variant Classifier::classify(std::span<const std::int64_t> sizes, bool dense) const {
  Variant variant;
  classify(sizes, dense, variant);
  return variant;
}

}  // namespace fusion_cache::plan
