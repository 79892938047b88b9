// Gathers, scatters, running totals and sorts, and the losses that pick by a label.

#include "ir/indexing.hpp"
#include "ir/layers.hpp"
#include "onnx/call.hpp"

namespace fusion_cache::onnx {
namespace {

using ir::Op;
using ir::Shape;
using ir::Size;
using ir::Term;

/// One tensor for each place of the last axis.
Terms coordinates_of(const Term& tuples) {
  const Shape shape = tuples.shape();
  if (shape.empty() || !shape.back().is_constant() || shape.back().constant() > std::int64_t{kMaxRank})
    refuse("its indices need a last axis of at most {} coordinates", kMaxRank);
  return tabulated(shape.back().constant(), [&](std::int64_t i) {
    return tuples.sliced(shape.size() - 1, i, i + 1).reshaped(part_of(shape, 0, shape.size() - 1));
  });
}

Terms gather_nd(const Call& c) {
  const Terms given = coordinates_of(c[1]);
  const std::int64_t batch_axes = c.integer("batch_dims", 0);
  if (batch_axes < 0 || static_cast<std::size_t>(batch_axes) >= c[1].rank())
    refuse("its attribute 'batch_dims' is out of range");
  Terms indices = tabulated(static_cast<std::size_t>(batch_axes), [&](std::size_t axis) {
    return c[1].positions(c[1].extent(axis), c[1].rank() - axis - 2);
  });
  append(indices, given);
  return {gather(c[0], indices, 0)};
}

/// `put` scatters updates into a tensor, and joins them as it is told.
Terms scattered(const Call& c, const std::function<Term(const Term&, const Term&, std::optional<Op>)>& put) {
  const std::string reduction = c.text("reduction", "none");
  if (reduction != "mean") {
    const std::map<std::string, std::string> ours{
        {"none", ""}, {"add", "sum"}, {"mul", "prod"}, {"min", "amin"}, {"max", "amax"}};
    return {put(c[0], c[2], ir::scatter_join(ours.at(reduction)))};
  }
  const DType type = c[0].type();
  const DType wide = ir::is_float(type) ? ir::arithmetic_type(type) : type == DType::U64 ? type : DType::I64;
  const Term sum = put(c[0].as(wide), c[2].as(wide), Op::Add);
  const Term count = put(sum.constant(1).stretched(sum.shape()), sum.constant(1).stretched(c[2].shape()), Op::Add);
  return {(ir::is_float(type) ? sum / count : f("//", sum, count)).as(type)};
}

Terms scatter_nd(const Call& c) {
  Terms indices = coordinates_of(c[1]);
  Shape shape = c[0].shape();
  // With no coordinates, each update is of the whole tensor.
  if (indices.empty()) {
    indices.push_back(c[1].constant(0).stretched(part_of(c[1].shape(), 0, c[1].rank() - 1)));
    shape.insert(shape.begin(), 1);
  }
  return scattered(c, [&](const Term& x, const Term& updates, std::optional<Op> join) {
    return index_put(x.reshaped(shape), indices, updates, join).reshaped(x.shape());
  });
}

Terms scatter_elements(const Call& c) {
  return scattered(c, [&](const Term& x, const Term& updates, std::optional<Op> join) {
    return ir::scatter_elements(x, c.axis(0), c[1], updates, join);
  });
}

/// Each sample's update starts at a place of its own.
Terms tensor_scatter(const Call& c) {
  const std::size_t axis = c.axis(-2);
  const Term updates = c.with_rank(1, c[0].rank());
  const Term place = c[0].positions(c[0].extent(axis), c[0].rank() - axis - 1);
  Shape by_sample(c[0].rank(), 1);
  by_sample[0] = c[0].extent(0);
  Term offset = place - (c.has(2) ? c[2].reshaped(by_sample) : place.constant(0).reshaped(Shape(by_sample.size(), 1)));
  if (c.text("mode") == "circular") offset = f("%", offset, offset.size(c[0].extent(axis)));
  if (updates.extent(axis) == 0) return {c[0]};
  return {where((0 <= offset) & (offset < offset.size(updates.extent(axis))), take_along_axis(updates, offset, axis),
                c[0])};
}

Terms reverse_sequence(const Call& c) {
  const std::size_t time = axis_in(c[0].rank(), c.integer("time_axis", 0));
  Shape by_sample(c[0].rank(), 1);
  by_sample[axis_in(c[0].rank(), c.integer("batch_axis", 1))] = element_count(c[1].shape());
  const Term length = c[1].reshaped(by_sample);
  const Term place = c[0].positions(c[0].extent(time), c[0].rank() - time - 1);
  return {take_along_axis(c[0], where(place < length, length - 1 - place, place), time)};
}

Terms one_hot(const Call& c) {
  const Folder::Element given = c.only_element(1);
  const Size depth = given.size.value_or(convert(given.number, c[1].type(), DType::I64).bits);
  Shape shape = c[0].shape();
  const std::size_t axis = axis_in(shape.size() + 1, c.integer("axis", -1));
  shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), 1);
  const Term index = from_start(ir::is_integer(c[0].type()) ? c[0] : c[0].as(DType::I64), depth).reshaped(shape);
  const auto value = [&](std::int64_t i) { return c[2].reshaped({2}).sliced(0, i, i + 1).reshaped({}); };
  return {where(equal(index, index.positions(depth, shape.size() - axis - 1)), value(1), value(0))};
}

Terms running_total(const Call& c) {
  const Op op = c.op() == "CumSum" ? Op::CumSum : c.op() == "CumProd" ? Op::CumProd : Op::LogCumSumExp;
  const std::size_t axis = op == Op::LogCumSumExp ? c.axis(0) : axis_in(c[0].rank(), c.only_element(1).number.bits);
  const auto turned = [&](const Term& x) { return c.flag("reverse") ? x.sliced(axis, {}, {}, -1) : x; };
  Term x = turned(c[0]);
  if (c.flag("exclusive")) x = pad(x, axis, 1, -1, x.constant(op == Op::CumProd ? 1 : 0));
  return {turned(x.view(op, {static_cast<std::int64_t>(axis)})).as(x.type())};
}

Terms top_k(const Call& c) {
  const Shape k = required(c.sizes("k", 1), "k");
  if (k.size() != 1) refuse("its 'k' must be one number");
  const auto [values, indices] = topk(c[0], k[0], c.axis(-1), c.integer("largest", 1) != 0);
  return {values, indices};
}

Term negative_log_likelihood(const Call& c, const Term& logs) {
  const Term labels = c.with_rank(1, std::max<std::size_t>(logs.rank(), 2) - 1);
  Shape beside = labels.shape();
  beside.insert(beside.begin() + 1, 1);
  Term weights = c.has(2) ? take(c.with_rank(2, 1), labels, 0) : logs.constant(1).stretched(labels.shape());
  Term losses = -take_along_axis(logs, labels.reshaped(beside), 1).reshaped(labels.shape()) * weights;
  if (c.attribute("ignore_index") != nullptr) {
    const Term wide = labels.as(DType::I64);
    const Term is_ignored = equal(wide, c.term(c.graph.constant({c.integer("ignore_index")}, DType::I64)));
    std::tie(losses, weights) = std::pair(where(is_ignored, 0, losses), where(is_ignored, 0, weights));
  }
  const std::string reduction = c.text("reduction", "mean");
  if (reduction == "none") return losses;
  const Term total = over_taps(Op::Sum, losses, losses.rank());
  return reduction == "sum" ? total : total / over_taps(Op::Sum, weights, weights.rank());
}

Terms cross_entropy(const Call& c) {
  const Term logs = c[0].view(Op::LogSoftmax, {0, static_cast<std::int64_t>(axis_in(c[0].rank(), 1))});
  return {negative_log_likelihood(c, logs), logs};
}

}  // namespace

Operators indexing_operators() {
  return {{"CumProd", running_total},
          {"CumSum", running_total},
          {"GatherElements",
           [](const Call& c) { return Terms{take_along_axis(covered_by(c[0], c[1], c.axis(0)), c[1], c.axis(0))}; }},
          {"GatherND", gather_nd},
          {"LogCumSumExp", running_total},
          {"NegativeLogLikelihoodLoss", [](const Call& c) { return Terms{negative_log_likelihood(c, c[0])}; }},
          {"OneHot", one_hot},
          {"ReverseSequence", reverse_sequence},
          {"Scatter", scatter_elements},
          {"ScatterElements", scatter_elements},
          {"ScatterND", scatter_nd},
          {"SoftmaxCrossEntropyLoss", cross_entropy},
          {"TensorScatter", tensor_scatter},
          {"TopK", top_k}};
}

}  // namespace fusion_cache::onnx
