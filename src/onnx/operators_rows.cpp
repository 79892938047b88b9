// Reductions, normalisations and products.

#include <cmath>

#include "base/fail.hpp"
#include "ir/einsum.hpp"
#include "ir/windows.hpp"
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
  if (contains(part_of(c[0].shape(), first, end), 0)) return {c[0]};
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

/// The type that holds the values of all the inputs.
DType widest_type(const Call& c) {
  DType widest = c[0].type();
  for (std::size_t input = 1; input < c.input_count(); ++input) {
    const DType type = c.has(input) ? c[input].type() : widest;
    if (type == widest || !ir::is_float(type)) continue;
    widest = type == DType::F64 || widest == DType::F64 ? DType::F64 : DType::F32;
  }
  return widest;
}

/// An input with a value for each channel, in the type of `x` and lined up with its axis 1.
Term per_channel(const Call& c, std::size_t input, const Term& x) {
  if (rank_of(x) == 0) refuse("its input needs an axis");
  Shape shape = c[input].shape();
  shape.resize(rank_of(x) - 1, 1);
  return c[input].reshaped(shape).as(x.type());
}

/// Applies the scale and the bias of each channel.
Term affine(const Call& c, const Term& y) { return (y * per_channel(c, 1, y) + per_channel(c, 2, y)).as(c[0].type()); }

Terms layer_normalisation(const Call& c) {
  const Moments moments(c[0].as(c.stashed(c[0].type())),
                        axes_from(axis_in(rank_of(c[0]), c.integer("axis", -1)), rank_of(c[0])));
  const Term scale = inverse_root(c, moments.variance);
  const Term y = (moments.centred * scale).as(c[0].type()) * c[1];
  const DType stash = element_type(c.integer("stash_type", 1));
  return {c.has(2) ? y + c[2] : y, moments.mean.as(stash), scale.as(stash)};
}

Terms rms_normalisation(const Call& c) {
  const Term x = c[0].as(c.stashed(c[0].type()));
  const Integers axes = axes_from(axis_in(rank_of(x), c.integer("axis", -1)), rank_of(x));
  return {(x * inverse_root(c, over(Op::Mean, x * x, axes))).as(c[1].type()) * c[1]};
}

/// ONNX Runtime's: of the sum of an input, a skip and a bias, which is also the last output.
Terms skip_normalisation(const Call& c) {
  const bool is_centred = c.op() == "com.microsoft.SkipLayerNormalization";
  const std::size_t bias = is_centred ? 4 : 3;
  const Term sum = c.has(bias) ? c[0] + c[1] + c[bias] : c[0] + c[1];
  const Moments moments(sum, {-1});
  const Term spread = is_centred ? moments.variance : over(Op::Mean, sum * sum, {-1});
  const Term scale = f("rsqrt", spread + c.real("epsilon", 1e-12));
  const Term y = (is_centred ? moments.centred : sum) * scale * c[2];
  return {is_centred && c.has(3) ? y + c[3] : y, moments.mean.as(DType::F32), scale.as(DType::F32), sum};
}

Terms local_response_normalisation(const Call& c) {
  const std::int64_t size = c.integer("size");
  const ir::Sliding around{.size = size, .before = floor_divide(ir::Size(size) - 1, 2), .after = size / 2};
  const Term mean = over_taps(Op::Mean, unfold(c[0] * c[0], axis_in(rank_of(c[0]), 1), around, c[0].constant(0)), 1);
  return {c[0] / f("**", c.real("bias", 1) + c.real("alpha", 1e-4) * mean, c.real("beta", 0.75))};
}

Terms batch_normalisation(const Call& c) {
  if (c.integer("is_test", 1) == 0) throw Unsupported("its attribute 'is_test' is 0, which is not supported");
  const Term x = c[0].as(widest_type(c));
  const auto normalised = [&](const Term& mean, const Term& variance) {
    return affine(c, (x - mean) * inverse_root(c, variance));
  };
  // Where `spatial` is 0, the inputs have a value for each element of a sample, and line up in the same way.
  if (c.integer("training_mode", 0) == 0) return {normalised(per_channel(c, 3, x), per_channel(c, 4, x))};
  if (c.integer("spatial", 1) == 0)
    throw Unsupported("its attribute 'spatial' is 0, which is not supported in training");
  Integers axes = axes_from(2, rank_of(x));
  axes.push_back(0);
  const Moments moments(x, axes);
  const double momentum = c.real("momentum", 0.9);
  const auto running = [&](const Term& old, const Term& now) {
    return (old.as(x.type()) * momentum + now.reshaped(old.shape()) * (1 - momentum)).as(old.type());
  };
  return {normalised(moments.mean, moments.variance), running(c[3], moments.mean), running(c[4], moments.variance)};
}

Terms instance_normalisation(const Call& c) {
  const Moments moments(c[0].as(widest_type(c)), axes_from(2, rank_of(c[0])));
  return {affine(c, moments.centred * inverse_root(c, moments.variance))};
}

Terms group_normalisation(const Call& c) {
  const Shape shape = c[0].shape();
  const std::int64_t groups = c.integer("num_groups");
  if (groups < 1) refuse("its attribute 'num_groups' must be at least 1, but is {}", groups);
  if (shape.size() < 2) refuse("its input needs an axis of channels");
  const DType type = widest_type(c);
  const ir::Size group_size = floor_divide(shape[1], groups) * element_count(std::span(shape).subspan(2));
  const Moments moments(c[0].as(c.stashed(type)).reshaped({shape[0], groups, group_size}), {2});
  const Term y = (moments.centred * inverse_root(c, moments.variance)).as(type);
  if (c.opset >= 21) return {affine(c, y.reshaped(shape))};
  // Until then, scale and bias have a value for each group.
  const auto per_group = [&](std::size_t input) { return c[input].reshaped({groups, 1}).as(type); };
  return {(y * per_group(1) + per_group(2)).reshaped(shape).as(c[0].type())};
}

Terms mean_variance_normalisation(const Call& c) {
  const Integers axes = c.integers("axes", SIZE_MAX).value_or(Integers{0, 2, 3});
  const Moments moments(c[0], axes.empty() ? axes_from(0, rank_of(c[0])) : axes);
  // An attribute holds the default only as a float.
  const double epsilon = c.real("epsilon", 1e-9);
  return {moments.centred / (root(moments.variance) + (epsilon == static_cast<double>(1e-9F) ? 1e-9 : epsilon))};
}

Terms lp_normalisation(const Call& c) {
  const Integers axis{c.integer("axis", -1)};
  const Term norm =
      c.integer("p", 2) == 1 ? over(Op::Sum, f("abs", c[0]), axis) : root(over(Op::Sum, c[0] * c[0], axis));
  return {where(equal(norm, 0), 0, c[0] / norm)};
}

Terms global_pool(const Call& c) {
  const Integers axes = axes_from(2, rank_of(c[0]));
  return {c.op() == "GlobalMaxPool" ? extreme(Op::Max, c[0], axes, true) : over(Op::Mean, c[0], axes)};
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
    Integers order = axes_from(0, rank_of(c[input]));
    if (c.integer(flag, 0) == 0 || order.size() < 2) return c[input];
    std::swap(order.back(), order[order.size() - 2]);
    return c[input].view(Op::Transpose, order);
  };
  // With a beta of 0, C may be uninitialised.
  const bool adds = c.has(2) && c.real("beta", 1) != 0;
  const DType type = c[0].type();
  const auto holds = [&](const char* name) {
    const ir::Number whole = convert(ir::Number::of_real(c.real(name, 1)), DType::F64, type);
    return ir::is_float(type) || whole.as_double(type) == c.real(name, 1);
  };
  // Integers may be scaled by fractions.
  const bool needs_floats = !holds("alpha") || (adds && !holds("beta"));
  const auto scaled = [&](Term x, const char* name) {
    if (needs_floats) x = x.as(DType::F64);
    return c.real(name, 1) == 1 ? x : x * c.real(name, 1);
  };
  Term y = scaled(product(factor(0, "transA"), factor(1, "transB")), "alpha");
  if (adds) y = y + scaled(c[2], "beta");
  return {needs_floats ? y.as(type) : y};
}

Terms einsum(const Call& c) {
  return {ir::einsum(c.text("equation"), tabulated(c.input_count(), [&](std::size_t i) { return c[i]; }))};
}

}  // namespace

Operators row_operators() {
  Operators operators{{"ArgMax", arg_extreme},
                      {"ArgMin", arg_extreme},
                      {"BatchNormalization", batch_normalisation},
                      {"Einsum", einsum},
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
                      {"LRN", local_response_normalisation},
                      {"SimplifiedLayerNormalization", rms_normalisation},
                      {"Softmax", softmax},
                      {"com.microsoft.SkipLayerNormalization", skip_normalisation},
                      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_normalisation}};
  for (const char* kind : {"L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"})
    operators[std::string("Reduce") + kind] = reduce;
  return operators;
}

}  // namespace fusion_cache::onnx
