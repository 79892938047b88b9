#include "support/plan_interpreter.hpp"

#include <cfloat>
#include <cmath>

#include "base/collections.hpp"
#include "plan/nest.hpp"

namespace fusion_cache::test {
namespace {

using ir::Number;
using ir::Op;
using plan::ValueId;
using plan::Variable;
using Point = std::array<std::int64_t, plan::kVariableCount>;

Point moved(Point point, Variable variable, std::int64_t to) {
  point.at(static_cast<std::size_t>(variable)) = to;
  return point;
}

class KernelRun {
 public:
  KernelRun(const plan::Kernel& kernel, const Sizes& sizes, std::map<std::size_t, Elements>& tensors,
            const Elements& scalars)
      : kernel_(kernel),
        nest_(plan::lower(kernel.descriptor).value()),
        sizes_(mapped(kernel.wiring.dimensions, [&](std::uint32_t which) { return sizes.at(which); })),
        tensors_(tensors),
        scalars_(scalars) {}

  void run() {
    const std::int64_t rows = size(nest_.domain.rows);
    for (const plan::Store& store : nest_.stores) {
      std::int64_t width = store.per_row ? 1 : size(nest_.domain.columns);
      for (const plan::Section& section : nest_.sections) {
        if (std::ranges::count(section.stores, store.tensor, &plan::Store::tensor) > 0) width = size(section.columns);
      }
      Elements result(static_cast<std::size_t>(size(nest_.domain.batches) * rows * width));
      for (std::int64_t i = 0; i < std::ssize(result); ++i) {
        const Point point{i / width / rows, i / width % rows, i % width, 0, 0};
        result.at(static_cast<std::size_t>(index(store.address, point))) = at(store.value, point);
      }
      tensors_[kernel_.wiring.tensors[store.tensor]] = std::move(result);
    }
  }

 private:
  [[nodiscard]] std::int64_t size(const ir::Size& size) const { return size.evaluate(sizes_); }

  std::int64_t index(const plan::Index& position, const Point& point) {
    std::int64_t sum = size(position.constant());
    for (const plan::Index::Term& term : position.terms()) sum += size(term.coefficient) * atom(*term.atom, point);
    return sum;
  }

  std::int64_t atom(const plan::Atom& part, const Point& point) {
    using Kind = plan::Atom::Kind;
    if (part.kind == Kind::Variable) return point.at(part.number);
    if (part.kind == Kind::Lookup) return at(part.number, point).bits;
    // Atoms share their inner atoms, and a plain walk would take exponential time.
    auto& known = inner_values_[&part];
    if (!known || known->first != point) known = {point, index(part.inner, point)};
    const std::int64_t inner = known->second;
    if (part.kind == Kind::Within) return inner >= 0 && inner < size(*part.extent) ? inner : 0;
    if (inner < 0) throw std::out_of_range("a kernel divides a negative index");
    return part.wraps ? inner / size(part.divisor) % size(*part.extent) : inner / size(part.divisor);
  }

  /// Keeps each value until one of its variables changes.
  Number at(ValueId id, Point point) {
    const plan::Value& value = nest_.values[id];
    for (std::size_t i = 0; i < point.size(); ++i) point.at(i) *= value.variables >> i & 1U;
    if (!latest_[id] || latest_[id]->first != point) latest_[id] = {point, compute(value, point)};
    return latest_[id]->second;
  }

  Number compute(const plan::Value& value, const Point& point) {
    std::array<Number, 3> x{};
    const DType from = value.operands.empty() ? value.type : nest_.values[value.operands.back()].type;
    switch (value.kind) {
      case plan::Value::Kind::Load:
        return tensors_.at(kernel_.wiring.tensors[value.argument])
            .at(static_cast<std::size_t>(index(value.index, point)));
      case plan::Value::Kind::Scalar: return scalars_.at(kernel_.wiring.scalars[value.argument]);
      case plan::Value::Kind::Constant: return value.constant;
      case plan::Value::Kind::Size: return convert(Number{size(value.size)}, DType::I64, value.type);
      case plan::Value::Kind::Position: return {index(value.index, point)};
      case plan::Value::Kind::Inside: {
        const std::int64_t position = index(value.index, point);
        return {position >= 0 && position < size(value.size) ? 1 : 0};
      }
      case plan::Value::Kind::Clamp: {
        const ir::Wide wanted = at(value.operands[0], point).integer(from);
        const std::int64_t extent = size(value.size);
        return Number::of_integer(std::clamp<ir::Wide>(wanted < 0 ? wanted + extent : wanted, 0, extent - 1),
                                  DType::I64);
      }
      case plan::Value::Kind::Reduce: return reduce(value, from, point);
      case plan::Value::Kind::Sort: return {sorted(value, from, point)};
      case plan::Value::Kind::Product: {
        double sum = 0;
        std::uint64_t whole = 0;
        for (std::int64_t k = 0; k < size(nest_.domain.depth); ++k) {
          const Number a = at(value.operands[0], moved(point, Variable::Depth, k));
          const Number b = at(value.operands[1], moved(point, Variable::Depth, k));
          sum += a.real() * b.real();
          whole += static_cast<std::uint64_t>(a.bits) * static_cast<std::uint64_t>(b.bits);
        }
        return ir::is_float(value.type) ? Number::of_real(ir::rounded(sum, value.type))
                                        : Number::of_integer(whole, value.type);
      }
      case plan::Value::Kind::Attend: return Number::of_real(ir::rounded(attend(value, point), value.type));
      case plan::Value::Kind::Apply: break;
    }
    for (std::size_t i = 0; i < value.operands.size(); ++i) x.at(i) = at(value.operands[i], point);
    if (value.op == Op::Cast) return convert(x[0], from, value.type);
    if (value.op == Op::Where) return x[0].bits != 0 ? x[1] : x[2];
    return convert(ir::compute(ir::operation(value.op), from, x[0], x[1], x[2]), value.type, value.type);
  }

  std::int64_t sorted(const plan::Value& value, DType type, const Point& point) {
    auto& order = orders_[moved(point, Variable::Column, 0)];
    if (order.empty()) {
      order = tabulated(size(nest_.domain.columns), std::identity());
      const auto keys = mapped(order, [&](std::int64_t column) {
        const Number key = at(value.operands[0], moved(point, Variable::Column, column));
        const bool is_nan = ir::is_float(type) && std::isnan(key.real());
        return std::tuple(is_nan, ir::is_float(type) && !is_nan ? key.real() : 0,
                          ir::is_float(type) ? 0 : key.integer(type));
      });
      std::ranges::stable_sort(order, [&](std::int64_t a, std::int64_t b) {
        if (value.constant.bits != 0) std::swap(a, b);
        return keys.begin()[a] < keys.begin()[b];
      });
    }
    return order.at(static_cast<std::size_t>(point.at(static_cast<std::size_t>(Variable::Column))));
  }

  double attend(const plan::Value& value, const Point& point) {
    const Point row = moved(point, Variable::Column, 0);
    if (!weights_ || weights_->first != row) {
      auto scores = tabulated(size(nest_.domain.keys), [&](std::int64_t key) {
        return at(value.operands[0], moved(row, Variable::Key, key)).real();
      });
      const double peak = value.constant.bits != 0 ? std::ranges::max(scores) : 0;
      for (double& score : scores) score = ir::rounded(std::exp(score - peak), DType::F32);
      weights_ = {row, std::move(scores)};
    }
    double sum = 0;
    double total = 0;
    for (std::int64_t key = 0; const double weight : weights_->second) {
      sum += weight * at(value.operands[1], moved(point, Variable::Key, key++)).real();
      total += weight;
    }
    return static_cast<ir::Weighing>(value.constant.bits) == ir::Weighing::Guarded && !(total > 0) ? 0 : sum / total;
  }

  double compound_reduction(const plan::Value& value, const Point& point) {
    auto row = tabulated(size(nest_.domain.columns), [&](std::int64_t column) {
      return at(value.operands[0], moved(point, Variable::Column, column)).real();
    });
    if (std::ranges::any_of(row, [](double x) { return std::isnan(x); })) return NAN;
    std::ranges::sort(row);
    double sum = 0;
    if (value.op == Op::BoundedMean) {
      for (const double x : row) sum += x;
      sum = ir::rounded(sum, value.type);
      if (std::isinf(sum) && row.front() != row.back()) return sum;
      return std::clamp(sum / static_cast<double>(row.size()), row.front(), row.back());
    }
    for (const double x : row) sum += x == 0 ? 0 : std::exp(x);
    return sum + static_cast<double>(std::ranges::count(row, 0.0) - 1);
  }

  Number reduce(const plan::Value& value, DType type, const Point& point) {
    if (value.op == Op::BoundedMean || value.op == Op::ExpRest)
      return Number::of_real(ir::rounded(compound_reduction(value, point), type));
    static const std::map<Op, std::string_view> kSteps{
        {Op::Sum, "+"},        {Op::Prod, "*"},         {Op::Any, "|"},
        {Op::All, "&"},        {Op::Min, "minimum"},    {Op::Max, "maximum"},
        {Op::Peak, "maximum"}, {Op::ArgMin, "minimum"}, {Op::ArgMax, "maximum"}};
    const ir::Operation& step = *ir::find_operation(kSteps.at(value.op));
    Number result = at(value.operands[0], moved(point, Variable::Column, 0));
    std::int64_t position = 0;
    for (std::int64_t column = 1; column < size(nest_.domain.columns); ++column) {
      const Number next =
          ir::compute(step, type, result, at(value.operands[0], moved(point, Variable::Column, column)));
      if (ir::is_float(type) ? !std::isnan(result.real()) && next.real() != result.real() : next != result)
        position = column;
      result = next;
    }
    const double greatest = type == DType::F64 ? DBL_MAX : FLT_MAX;
    if (value.op == Op::Peak) return Number::of_real(std::clamp(result.real(), -greatest, greatest));
    return value.op == Op::ArgMin || value.op == Op::ArgMax ? Number{position} : convert(result, type, type);
  }

  const plan::Kernel& kernel_;
  plan::Nest nest_;
  Sizes sizes_;
  std::map<std::size_t, Elements>& tensors_;
  const Elements& scalars_;
  std::map<const plan::Atom*, std::optional<std::pair<Point, std::int64_t>>> inner_values_;
  std::map<Point, std::vector<std::int64_t>> orders_;
  std::optional<std::pair<Point, std::vector<double>>> weights_;  // of the last row that attended
  std::vector<std::optional<std::pair<Point, Number>>> latest_{nest_.values.size()};
};

}  // namespace

std::vector<Elements> interpret(const plan::Partition& plan, const ir::Signature& signature, const Sizes& sizes,
                                std::vector<Elements> inputs, const Elements& scalars) {
  std::map<std::size_t, Elements> tensors;
  for (std::size_t t = 0; t < inputs.size(); ++t) tensors[t] = std::move(inputs[t]);
  for (const plan::Kernel& kernel : plan.kernels) KernelRun(kernel, sizes, tensors, scalars).run();
  std::vector<Elements> outputs;
  for (std::size_t t = inputs.size(); t < signature.tensor_count(); ++t) outputs.push_back(std::move(tensors[t]));
  return outputs;
}

}  // namespace fusion_cache::test
