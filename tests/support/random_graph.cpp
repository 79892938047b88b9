#include "support/random_graph.hpp"

#include <numeric>

#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/random.hpp"
#include "base/system.hpp"
#include "base/text.hpp"

namespace fusion_cache::test {
namespace {

using ir::Category;
using ir::Op;
using ir::Operand;
using ir::Shape;
using ir::Size;

constexpr std::int64_t kMaxElements = 12'000;
const std::vector<std::string> kDimensions{"L", "M", "N"};

/// Proposes operations at random, and keeps those that the composer accepts. Braces and statements fix the order of the
/// draws, which the arguments of a call would leave to the compiler.
class Grower {
 public:
  explicit Grower(std::uint64_t seed) : random_(seed) {
    for (const std::string& name : kDimensions) {
      composer_.dimension(name);
      sizes_.push_back(one_in(30) ? 0 : pick(Sizes{1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 33, 64, 70, 128, 300, 1031}));
    }
  }

  RandomGraph run() {
    Shape shape;
    do {
      shape.resize(pick<std::size_t>({1, 2, 2, 2, 3, 3, 4}));
      for (Size& size : shape) size = one_in(2) ? Size::symbol(random_.below(sizes_.size())) : extent();
    } while (element_count(shape).evaluate(sizes_) > kMaxElements / 2);
    const DType type = any_type();
    values_.push_back(input(type, shape));
    for (const std::size_t wanted = 4 + random_.below(12); values_.size() < wanted;) {
      try {
        const Operand value = step(one_in(4) ? pick(values_) : values_.back());
        if (element_count(shape_of(value)).evaluate(sizes_) <= kMaxElements && finished({value}))
          values_.push_back(value);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the proposal did not fit its operands
      }
    }
    std::vector<Operand> outputs{values_.back()};
    for (std::size_t more = random_.below(4); more > 0; --more) outputs.push_back(pick(values_));
    return *finished(outputs);
  }

 private:
  bool one_in(std::size_t count) { return random_.below(count) == 0; }
  template <class T>
  T pick(const std::vector<T>& items) {
    return items[random_.below(items.size())];
  }
  DType any_type() { return one_in(3) ? DType::F32 : pick(all_types()); }
  [[nodiscard]] Shape shape_of(Operand x) const {
    return mapped(composer_.node(x).shape, [](const Size& size) { return size.unclamped(); });
  }
  std::int64_t axis(Operand x) { return random_.between(-1, std::max<std::int64_t>(std::ssize(shape_of(x)) - 1, 0)); }

  /// A constant, or a dimension that an input has.
  Size extent() {
    if (!values_.empty() && one_in(3)) return pick(shape_of(values_.front()));
    return pick(Sizes{1, 2, 3, 4, 5, 6, 8, 9, 16, 20, 32});
  }

  const ir::Operation& row_of(Category category) {
    for (;;) {
      const ir::Operation& row = ir::operations()[random_.below(ir::operations().size())];
      // Long chains of costly functions leave the reference no digits to judge by.
      if (row.category == category && !row.internal && row.op != Op::Cast && (row.cost == 1 || one_in(4))) return row;
    }
  }

  Operand input(DType type, const Shape& shape) {
    const std::int64_t count = element_count(shape).evaluate(sizes_);
    if (count > kMaxElements || std::ranges::any_of(evaluate(shape, sizes_), [](std::int64_t n) { return n < 0; }))
      refuse("not a shape to test");
    return composer_.tensor(fmt::format("x{}", parameters_++), type, shape);
  }

  /// Something of this type that broadcasts against `x`.
  Operand partner(Operand x, DType type) {
    const Operand earlier = pick(values_);
    if (one_in(2) && earlier.id != x.id) return composer_.cast(earlier, type);
    if (one_in(8)) return composer_.scalar(fmt::format("x{}", parameters_++), type, {});
    if (one_in(4) && type != DType::Bool) {
      return one_in(3) ? composer_.literal(extent())
                       : composer_.literal(ir::is_float(type) ? Scalar(pick(Numbers{0.1, 2, -1.5})) : Scalar(3));
    }
    Shape shape = shape_of(x);
    for (Size& size : shape) size = size == 1 && one_in(3) ? extent() : one_in(4) ? 1 : size;
    if (one_in(3)) shape = part_of(shape, random_.below(shape.size() + 1), shape.size());
    if (one_in(8) && !shape.empty()) return composer_.cast(composer_.arange(0, shape_of(x).back(), 1), type);
    return one_in(4) ? composer_.transpose(input(type, {shape.rbegin(), shape.rend()}), {}) : input(type, shape);
  }

  Operand fitted(Operand x, const ir::Operation& row) {
    return row.takes(composer_.type_of(x)) ? x : composer_.cast(x, any_type());
  }

  Operand apply(const ir::Operation& row, Operand x) {
    x = fitted(x, row);
    std::vector<Operand> operands{x};
    while (std::ssize(operands) < row.arity) operands.push_back(partner(x, composer_.type_of(x)));
    if (row.category == Category::RowFunction) operands.back() = composer_.literal(Scalar(0.01));
    if (row.category == Category::Elementwise && one_in(2)) std::ranges::reverse(operands);
    if (row.op == Op::Where) operands[0] = partner(x, DType::Bool);
    return composer_.apply(row, operands);
  }

  Operand reduce(const ir::Operation& row, Operand x) {
    if (row.arity > 1) return apply(row, x);
    std::vector<std::int64_t> axes{axis(x)};
    while (one_in(3)) axes.push_back(axis(x));
    const ir::Axes chosen = one_in(10) ? ir::Axes() : axes;
    const bool keepdims = row.category == Category::Reduction && one_in(2);
    const Operand result = composer_.reduce(row.op, fitted(x, row), chosen, keepdims);
    if (!keepdims || one_in(2)) return result;
    return composer_.apply(ir::operation(Op::Subtract), {composer_.cast(x, composer_.type_of(result)), result});
  }

  Operand subscript(Operand x) {
    using Kind = ir::Subscript::Kind;
    std::vector<ir::Subscript> items;
    for (const Size& size : shape_of(x)) {
      const auto bound = [&]() -> std::optional<Size> {
        if (one_in(2)) return std::nullopt;
        return pick(Shape{1, 2, 3, -1, -2, 9, size - 1, floor_divide(size, 2), extent()});
      };
      if (one_in(12)) items.push_back({Kind::NewAxis});
      items.push_back(one_in(2)   ? ir::Subscript{}
                      : one_in(5) ? ir::Subscript{Kind::Index, random_.between(-2, 2)}
                                  : ir::Subscript{Kind::Range, bound(), bound(), pick(Sizes{1, 1, 1, 2, 3, -1, -2})});
    }
    const Operand result = composer_.subscript(x, items);
    return element_count(composer_.node(result).shape).evaluate(sizes_) > 0 || one_in(20) ? result : x;
  }

  Operand reshape(Operand x) {
    Shape shape = shape_of(x);
    if (shape.empty() || one_in(6)) return composer_.reshape(x, {-1});
    const auto at = shape.begin() + random_.between(0, std::ssize(shape) - 1);
    if (one_in(3)) {
      std::iter_swap(at, shape.begin());
    } else if (at + 1 != shape.end() && one_in(2)) {
      at[1] = at[0] * at[1];
      shape.erase(at);
    } else {
      *at = -1;
      const std::int64_t side = random_.between(0, 1);
      shape.insert(at + side, extent());
    }
    return composer_.reshape(x, shape);
  }

  Operand transpose(Operand x) {
    Sizes order(shape_of(x).size());
    std::iota(order.begin(), order.end(), 0);
    for (std::size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[random_.below(i + 1)]);
    return composer_.transpose(x, order);
  }

  Operand broadcast(Operand x) {
    Shape shape = shape_of(x);
    for (Size& size : shape) size = size == 1 ? extent() : size;
    if (one_in(2)) shape.insert(shape.begin(), extent());
    return composer_.broadcast_to(x, shape);
  }

  Operand concat(Operand x) {
    const std::int64_t along = axis(x);
    std::vector<Operand> parts{x};
    for (std::size_t more = one_in(10) ? 7 : 1 + random_.below(2); more > 0; --more) {
      Shape shape = shape_of(x);
      const std::size_t which = composer_.axis_of(x, along);
      if (one_in(2)) shape[which] = extent();
      const Operand earlier = pick(values_);
      parts.push_back(one_in(2) ? input(composer_.type_of(x), shape) : one_in(2) ? x : earlier);
    }
    if (one_in(2)) std::ranges::reverse(parts);
    return composer_.concat(parts, along);
  }

  Operand take(Operand x) {
    const DType type = pick<DType>({DType::I8, DType::I32, DType::I64, DType::U16, DType::U64});
    Shape shape(random_.below(3));
    for (Size& size : shape) size = extent();
    Operand indices = ir::is_integer(composer_.type_of(x)) && one_in(2) ? x : input(type, shape);
    const Operand table = indices.id == x.id ? pick(values_) : x;
    if (!one_in(4)) indices = composer_.apply(*ir::find_operation("fmod"), {indices, composer_.literal(Size(11))});
    return composer_.take(table, indices, axis(table));
  }

  Operand product(Operand x) {
    x = fitted(x, ir::operation(Op::MatMul));
    Shape shape = shape_of(x);
    if (shape.empty()) return x;
    const bool is_left = shape.size() == 1 || one_in(2);
    Shape other = one_in(2) ? Shape{} : part_of(shape, 0, std::max<std::size_t>(shape.size(), 2) - 2);
    for (Size& size : other) size = one_in(4) ? 1 : size;
    append(other, is_left ? Shape{shape.back(), extent()} : Shape{extent(), shape[shape.size() - 2]});
    if (one_in(10)) other = {other[other.size() - (is_left ? 2 : 1)]};
    const DType type = composer_.type_of(x);
    Operand y = one_in(3) ? composer_.transpose(input(type, {other.rbegin(), other.rend()}), {}) : input(type, other);
    if (one_in(6)) y = composer_.transpose(x, {});
    return composer_.apply(ir::operation(Op::MatMul), is_left ? std::vector{x, y} : std::vector{y, x});
  }

  Operand step(Operand x) {
    switch (random_.below(20)) {
      case 0:
      case 1: return subscript(x);
      case 2:
      case 3: return transpose(x);
      case 4:
      case 5: return reshape(x);
      case 6: return broadcast(x);
      case 7: return concat(x);
      case 8: return take(x);
      case 9: return product(x);
      case 10: return composer_.cast(x, any_type());
      case 11: return reduce(row_of(Category::RowFunction), x);
      case 12:
      case 13:
      case 14: return reduce(row_of(Category::Reduction), x);
      case 15:
      case 16: return apply(ir::operation(pick<Op>({Op::Add, Op::Subtract, Op::Multiply, Op::Where})), x);
      default: return apply(row_of(Category::Elementwise), x);
    }
  }

  /// Nothing where the chosen sizes break one of the fusion's conditions.
  std::optional<RandomGraph> finished(const std::vector<Operand>& outputs) {
    std::size_t count = 0;
    const auto definition = std::make_shared<const definition::Definition>(
        composer_.finish(mapped(outputs, [&](Operand y) { return std::pair(fmt::format("y{}", count++), y); })));
    const Sizes sizes = mapped(definition->signature().dimensions,
                               [&](const std::string& name) { return sizes_[position_of(kDimensions, name)]; });
    if (!definition->signature().accepts(sizes)) return std::nullopt;
    return RandomGraph{detail::Access::fusion(definition), sizes};
  }

  Random random_;
  ir::Composer composer_{"random"};
  Sizes sizes_;
  std::vector<Operand> values_;
  std::size_t parameters_ = 0;
};

}  // namespace

RandomGraph random_graph(std::uint64_t seed) { return Grower(seed).run(); }

std::vector<std::uint64_t> test_seeds(std::size_t count) {
  std::vector<std::uint64_t> seeds(count);
  std::iota(seeds.begin(), seeds.end(),
            parse_number<std::uint64_t>(environment("FUSION_CACHE_TEST_SEED")).value_or(0) * 1'000'000);
  return seeds;
}

std::vector<DType> all_types() {
  std::vector<DType> types;
  for (int number = 1; ir::is_known(static_cast<DType>(number)); ++number) types.push_back(static_cast<DType>(number));
  return types;
}

}  // namespace fusion_cache::test
