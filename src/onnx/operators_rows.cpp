// Reductions, normalisations and products.

#include <cmath>

#include "base/fail.hpp"
#include "onnx/call.hpp"

namespace fusion_cache::onnx {
namespace {

using ir::Op;
using ir::Shape;
using ir::Term;

Term over(Op op, const Term& x, const Integers& axes, bool keepdims = true) {
  Integers attributes{keepdims ? 1 : 0};
  append(attributes, axes_in(x.shape().size(), axes));
  return x.view(op, attributes);
}

std::size_t rank_of(const Term& x) { return x.shape().size(); }
Term root(const Term& x) { return f("sqrt", x); }

Term extreme(Op op, const Term& x, const Integers& axes, bool keepdims) {
  const Shape shape = x.shape();
  if (std::ranges::none_of(axes, [&](std::int64_t axis) { return shape[axis_in(shape.size(), axis)] == 0; }))
    return over(op, x, axes, keepdims);
  const double identity = op == Op::Min ? HUGE_VAL : x.type() == DType::Bool ? 0 : -HUGE_VAL;
  return x.constant(identity).stretched(over(Op::Sum, x, axes, keepdims).shape());
}

Terms reduce(const Call& c) {
  const std::string kind = c.op().substr(std::string_view("Reduce").size());
  Integers axes = c.integers("axes", 1).value_or(Integers());
  if (axes.empty() && c.integer("noop_with_empty_axes", 0) == 0) axes = axes_from(0, rank_of(c[0]));
  const bool keepdims = c.integer("keepdims", 1) != 0;
  const auto across = [&](Op op, const Term& x) { return over(op, x, axes, keepdims); };
  const Term x = c[0];
  const Term real = ir::is_float(x.type()) ? x : x.as(DType::F64);
  const Term result = kind == "Sum"         ? across(Op::Sum, x)
                      : kind == "Prod"      ? across(Op::Prod, x)
                      : kind == "SumSquare" ? across(Op::Sum, x * x)
                      : kind == "L1"        ? across(Op::Sum, f("abs", x))
                      : kind == "L2"        ? root(across(Op::Sum, real * real))
                      : kind == "Mean"      ? across(Op::Mean, real)
                      : kind == "LogSum"    ? f("log", across(Op::Sum, real))
                      : kind == "LogSumExp" ? across(Op::LogSumExp, real)
                                            : extreme(kind == "Min" ? Op::Min : Op::Max, x, axes, keepdims);
  return {result.as(x.type())};
}

Terms arg_extreme(const Call& c) {
  const std::size_t axis = axis_in(rank_of(c[0]), c.integer("axis", 0));
  const bool wants_last = c.integer("select_last_index", 0) != 0;
  const Term position =
      over(c.op() == "ArgMin" ? Op::ArgMin : Op::ArgMax, wants_last ? c.slice(c[0], axis, {}, {}, -1) : c[0],
           {static_cast<std::int64_t>(axis)}, c.integer("keepdims", 1) != 0);
  return {wants_last ? position.size(c[0].shape()[axis] - 1) - position : position};
}

Terms softmax(const Call& c) {
  // Before opset 13, all axes from the given one on make a row.
  const std::size_t first = axis_in(rank_of(c[0]), c.integer("axis", c.opset < 13 ? 1 : -1));
  const std::size_t end = c.opset < 13 ? rank_of(c[0]) : first + 1;
  if (c.op() != "Hardmax")
    return {over(c.op() == "Softmax" ? Op::Softmax : Op::LogSoftmax, c[0], axes_from(first, end), false)};
  Shape row = part_of(c[0].shape(), first, end);
  row.resize(rank_of(c[0]) - first, 1);
  return {
      equal(c.arange(element_count(row)).reshaped(row), over(Op::ArgMax, c[0], axes_from(first, end))).as(c[0].type())};
}

struct Moments {
  Moments(const Term& x, const Integers& axes)
      : mean(over(Op::Mean, x, axes)), centred(x - mean), variance(over(Op::Mean, centred * centred, axes)) {}

  Term mean;
  Term centred;
  Term variance;
};

Term inverse_root(const Call& c, const Term& variance) { return f("rsqrt", variance + c.real("epsilon", 1e-5)); }

/// An input with a value for each channel, in the type of the first and lined up with its axis 1.
Term per_channel(const Call& c, std::size_t input) {
  if (rank_of(c[0]) == 0) refuse("its input needs an axis");
  Shape shape = c[input].shape();
  shape.resize(rank_of(c[0]) - 1, 1);
  return c[input].reshaped(shape).as(c[0].type());
}

Terms layer_normalisation(const Call& c) {
  const Moments moments(c[0], axes_from(axis_in(rank_of(c[0]), c.integer("axis", -1)), rank_of(c[0])));
  const Term scale = inverse_root(c, moments.variance);
  const Term y = moments.centred * scale * c[1];
  const DType stash = element_type(c.integer("stash_type", 1));
  return {c.has(2) ? y + c[2] : y, moments.mean.as(stash), scale.as(stash)};
}

Terms rms_normalisation(const Call& c) {
  const Integers axes = axes_from(axis_in(rank_of(c[0]), c.integer("axis", -1)), rank_of(c[0]));
  return {(c[0] * inverse_root(c, over(Op::Mean, c[0] * c[0], axes))).as(c[1].type()) * c[1]};
}

Terms batch_normalisation(const Call& c) {
  const auto normalised = [&](const Term& mean, const Term& variance) {
    return (c[0] - mean) * inverse_root(c, variance) * per_channel(c, 1) + per_channel(c, 2);
  };
  if (c.integer("training_mode", 0) == 0) return {normalised(per_channel(c, 3), per_channel(c, 4))};
  Integers axes = axes_from(2, rank_of(c[0]));
  axes.push_back(0);
  const Moments moments(c[0], axes);
  const double momentum = c.real("momentum", 0.9);
  const auto running = [&](const Term& old, const Term& now) {
    return old * momentum + now.reshaped(old.shape()).as(old.type()) * (1 - momentum);
  };
  return {normalised(moments.mean, moments.variance), running(c[3], moments.mean), running(c[4], moments.variance)};
}

Terms instance_normalisation(const Call& c) {
  const Moments moments(c[0], axes_from(2, rank_of(c[0])));
  return {moments.centred * inverse_root(c, moments.variance) * per_channel(c, 1) + per_channel(c, 2)};
}

Terms group_normalisation(const Call& c) {
  const Shape shape = c[0].shape();
  const std::int64_t groups = c.integer("num_groups");
  if (shape.size() < 2) refuse("its input needs an axis of channels");
  const Moments moments(
      c[0].reshaped({shape[0], groups, floor_divide(shape[1], groups) * element_count(std::span(shape).subspan(2))}),
      {2});
  const Term y = moments.centred * inverse_root(c, moments.variance);
  // Before opset 21, scale and bias have a value for each group.
  if (c.opset < 21) return {(y * c[1].reshaped({groups, 1}) + c[2].reshaped({groups, 1})).reshaped(shape)};
  return {y.reshaped(shape) * per_channel(c, 1) + per_channel(c, 2)};
}

Terms mean_variance_normalisation(const Call& c) {
  const Moments moments(c[0], c.integers("axes", SIZE_MAX).value_or(Integers{0, 2, 3}));
  return {moments.centred / (root(moments.variance) + 1e-9)};
}

Terms lp_normalisation(const Call& c) {
  const Integers axis{c.integer("axis", -1)};
  const Term norm =
      c.integer("p", 2) == 1 ? over(Op::Sum, f("abs", c[0]), axis) : root(over(Op::Sum, c[0] * c[0], axis));
  return {where(equal(norm, 0), 0, c[0] / norm)};
}

Terms global_pool(const Call& c) {
  return {over(c.op() == "GlobalMaxPool" ? Op::Max : Op::Mean, c[0], axes_from(2, rank_of(c[0])))};
}

/// Products of integers are sums.
Term product(const Term& a, const Term& b) {
  if (ir::is_float(a.type()) || rank_of(a) == 0 || rank_of(b) == 0) return f("@", a, b);
  Shape left = a.shape();
  Shape right = b.shape();
  const ir::Size& depth = right[std::max<std::size_t>(right.size(), 2) - 2];
  if ((left.back() == 1) != (depth == 1)) refuse("its inner sizes differ");
  if (right.size() == 1) return over(Op::Sum, a * b, {-1}, false).as(a.type());
  if (left.size() > 1) right.insert(right.end() - 2, 1);
  left.emplace_back(1);
  return over(Op::Sum, a.reshaped(left) * b.reshaped(right), {-2}, false).as(a.type());
}

Terms gemm(const Call& c) {
  const auto factor = [&](std::size_t input, const char* flag) {
    return c.integer(flag, 0) != 0 ? c[input].view(Op::Transpose, {1, 0}) : c[input];
  };
  const auto scaled = [&](const Term& x, const char* name) { return c.real(name, 1) == 1 ? x : x * c.real(name, 1); };
  const Term y = scaled(product(factor(0, "transA"), factor(1, "transB")), "alpha");
  // With a beta of 0, C may be uninitialised.
  return {c.has(2) && c.real("beta", 1) != 0 ? y + scaled(c[2], "beta") : y};
}

}  // namespace

Operators row_operators() {
  Operators operators{{"ArgMax", arg_extreme},
                      {"ArgMin", arg_extreme},
                      {"BatchNormalization", batch_normalisation},
                      {"Gemm", gemm},
                      {"GlobalAveragePool", global_pool},
                      {"GlobalMaxPool", global_pool},
                      {"GroupNormalization", group_normalisation},
                      {"Hardmax", softmax},
                      {"InstanceNormalization", instance_normalisation},
                      {"LayerNormalization", layer_normalisation},
                      {"LogSoftmax", softmax},
                      {"LpNormalization", lp_normalisation},
                      {"MatMul", [](const Call& c) { return Terms{product(c[0], c[1])}; }},
                      {"MeanVarianceNormalization", mean_variance_normalisation},
                      {"RMSNormalization", rms_normalisation},
                      {"Softmax", softmax}};
  for (const char* kind : {"L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"})
    operators[std::string("Reduce") + kind] = reduce;
  return operators;
}

}  // namespace fusion_cache::onnx
