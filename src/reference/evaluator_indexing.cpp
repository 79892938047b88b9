// Windows, picks by index, running totals, sorts and scatters.

#include <map>
#include <utility>

#include "base/collections.hpp"
#include "ir/typing.hpp"
#include "reference/evaluator.hpp"

namespace fusion_cache::reference {
namespace {

ir::Wide counted_from_start(const Estimate& index, DType type, std::int64_t extent) {
  const ir::Wide position = index.value.integer(type);
  return position < 0 ? position + extent : position;
}

void accumulate(std::vector<Estimate>& line, ir::Op step, DType from, DType to) {
  Total total(to);
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (from != to) line[i] = cast(line[i], from, to);
    if (step == ir::Op::Add && ir::is_float(to)) {
      total.add(line[i]);
      line[i] = total.result();
    } else if (i > 0) {
      line[i] = apply(step, to, line[i - 1], line[i]);
      // As in `prod`: doubles that are multiplied in another order round where these do not.
      if (to == DType::F64 && std::isfinite(line[i].value.real()))
        line[i].error += std::abs(line[i].value.real()) * epsilon(to);
    }
  }
}

void accumulate_exponentials(std::vector<Estimate>& line, DType type) {
  // A device takes a few steps for each element, and each rounds an exponential, a logarithm and a sum.
  constexpr double kRoundings = 32;
  double total = -HUGE_VAL;
  double inherited = 0;
  for (Estimate& x : line) {
    const double value = x.value.real();
    const double peak = std::max(total, value);
    total = std::isnan(value) || std::isnan(total) ? NAN
            : std::isinf(peak)                     ? peak
                                                   : peak + std::log1p(std::exp(-std::abs(total - value)));
    inherited = std::max(inherited, x.error);
    const double scale = std::isfinite(total) ? std::abs(total) + 1 : 0;
    x = {ir::Number::of_real(total), inherited + kRoundings * epsilon(type) * scale};
  }
}

/// Elements that rounding could put in another order may land anywhere among each other.
std::vector<Estimate> sorted_positions(const std::vector<Estimate>& line, DType type, bool is_descending) {
  const auto is_less = [&](std::size_t i, std::size_t j) {
    if (!ir::is_float(type)) return line[i].value.integer(type) < line[j].value.integer(type);
    const double a = line[i].value.real();
    const double b = line[j].value.real();
    return a < b || (std::isnan(b) && !std::isnan(a));
  };
  std::vector<std::size_t> order = tabulated(line.size(), std::identity());
  std::ranges::stable_sort(order,
                           [&](std::size_t i, std::size_t j) { return is_descending ? is_less(j, i) : is_less(i, j); });
  const double slack = 2 * std::ranges::max(line, {}, &Estimate::error).error;
  const auto are_close = [&](std::size_t place) {
    const auto value = [&](std::size_t at) { return line[order[at]].value.as_double(type); };
    return slack > 0 && place > 0 && place < order.size() && !(std::abs(value(place) - value(place - 1)) > slack);
  };
  return tabulated(order.size(), [&](std::size_t place) {
    return Estimate{{static_cast<std::int64_t>(order[place])}, are_close(place) || are_close(place + 1) ? HUGE_VAL : 0};
  });
}

}  // namespace

Estimate Evaluator::picked(ir::NodeId table, std::size_t axis, const Estimate& chosen, DType index_type,
                           const std::function<std::int64_t(std::int64_t)>& element) {
  const std::int64_t extent = states_[table].shape[axis];
  const ir::Wide position = std::clamp<ir::Wide>(counted_from_start(chosen, index_type, extent), 0, extent - 1);
  Estimate value = at(table, element(static_cast<std::int64_t>(position)));
  if (chosen.error > 0) value.error = HUGE_VAL;
  return value;
}

Estimate Evaluator::take_along(ir::NodeId id, std::int64_t index) {
  const ir::Node& node = descriptor_.nodes[id];
  const Extents& to = states_[id].shape;
  const std::span<const std::int64_t> from = states_[node.operands[0]].shape;
  const std::size_t axis = node.axis();
  const auto inner = std::span(to).subspan(axis + 1);
  const std::int64_t line =
      broadcast_index(from.first(axis), std::span(to).first(axis), index / product_of(inner) / to[axis]);
  return picked(node.operands[0], axis, broadcast_at(node.operands[1], to, index), descriptor_.operand(node, 1).type,
                [&](std::int64_t position) {
                  return (line * from[axis] + position) * product_of(from.subspan(axis + 1)) +
                         broadcast_index(from.subspan(axis + 1), inner, index);
                });
}

Estimate Evaluator::unfold(ir::NodeId id, std::int64_t index) {
  const ir::Node& node = descriptor_.nodes[id];
  const std::span<const std::int64_t> from = states_[node.operands[0]].shape;
  const std::size_t axis = node.axis();
  const ir::Sliding sliding = sliding_of(node);
  const std::int64_t inner = product_of(from.subspan(axis + 1));
  const std::int64_t count = states_[id].shape[axis];
  const std::int64_t window = index / sliding.size;
  const std::int64_t position = window / inner % count * sliding.stride + index % sliding.size * sliding.dilation -
                                sliding.before.evaluate(sizes_);
  if (position < 0 || position >= from[axis]) return at(node.operands[1], 0);
  return at(node.operands[0], (window / inner / count * from[axis] + position) * inner + window % inner);
}

void Evaluator::scatter_into(std::vector<Estimate>& line, ir::NodeId id, std::int64_t index) {
  const ir::Node& node = descriptor_.nodes[id];
  const std::size_t axis = node.axis();
  const auto join = static_cast<ir::Op>(node.integers[1]);
  Extents shape = states_[id].shape;
  const std::int64_t count = shape[axis] = states_[node.operands[1]].shape[axis];
  const std::int64_t inner = product_of(std::span(shape).subspan(axis + 1));
  std::map<std::size_t, Total> totals;
  bool is_certain = true;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t element = (index / inner / std::ssize(line) * count + i) * inner + index % inner;
    const Estimate chosen = broadcast_at(node.operands[1], shape, element);
    is_certain = is_certain && chosen.error == 0;
    const ir::Wide position = counted_from_start(chosen, descriptor_.operand(node, 1).type, std::ssize(line));
    if (position < 0 || position >= std::ssize(line)) continue;
    const auto place = static_cast<std::size_t>(position);
    const Estimate update = broadcast_at(node.operands[2], shape, element);
    if (join == ir::Op::Add && ir::is_float(node.type)) {
      const auto [entry, is_first] = totals.emplace(place, node.type);
      if (is_first) entry->second.add(line[place]);
      entry->second.add(update);
      line[place] = entry->second.result();
    } else {
      line[place] = node.integers[1] == 0 ? update : apply(join, node.type, line[place], update);
    }
  }
  for (Estimate& value : line) value.error = is_certain ? value.error : HUGE_VAL;
}

// One element takes its whole line, so the others are kept.
Estimate Evaluator::along_axis(ir::NodeId id, std::int64_t index) {
  auto& known = states_[id].reduced;
  if (known.contains(index)) return known.at(index);
  const ir::Node& node = descriptor_.nodes[id];
  const Extents& shape = states_[id].shape;
  const std::int64_t step = product_of(std::span(shape).subspan(node.axis() + 1));
  const std::int64_t first = index - index / step % shape[node.axis()] * step;
  std::vector<Estimate> line =
      tabulated(shape[node.axis()], [&](std::int64_t i) { return at(node.operands[0], first + i * step); });
  const DType type = descriptor_.operand(node).type;
  if (node.op == ir::Op::Scatter) {
    scatter_into(line, id, index);
  } else if (node.op == ir::Op::ArgSort) {
    line = sorted_positions(line, type, node.integers[1] != 0);
  } else if (node.op == ir::Op::LogCumSumExp) {
    accumulate_exponentials(line, type);
  } else {
    accumulate(line, node.op == ir::Op::CumSum ? ir::Op::Add : ir::Op::Multiply, type, node.type);
  }
  for (std::int64_t element = first; const Estimate& value : line)
    known[std::exchange(element, element + step)] = value;
  return known.at(index);
}

}  // namespace fusion_cache::reference
