// Operators on 8-bit and 4-bit tensors with scales. They are plain arithmetic, which a product's loader takes in.

#include "ir/layers.hpp"
#include "onnx/quantisation.hpp"
#include "onnx/windows.hpp"

namespace fusion_cache::onnx {
namespace {

using ir::Op;
using ir::Shape;
using ir::Size;
using ir::Term;

/// Splits each byte into fields of `bits`, the lowest first, along the last axis.
Term fields_of(const Term& bytes, int bits) {
  if (bytes.type() != DType::U8 || bytes.rank() == 0) refuse("packed weights must be a tensor of u8");
  if (bits == 8) return bytes;
  Shape shape = bytes.shape();
  shape.emplace_back(1);
  const auto fields = tabulated(8 / bits, [&](int i) {
    const Term shifted = i == 0 ? bytes : f(">>", bytes, i * bits);
    return ((i + 1) * bits == 8 ? shifted : shifted & ((1 << bits) - 1)).reshaped(shape);
  });
  shape.pop_back();
  shape.back() = shape.back() * (8 / bits);
  return concat(fields, std::ssize(shape)).reshaped(shape);
}

/// A scale or a zero point, lined up with `x`: one for all, one for each place on an axis, or one for each block there.
Term spread(const Term& values, const Term& x, std::int64_t axis, std::int64_t block = 0) {
  if (element_count(values.shape()) == 1) return values.reshaped({});
  const std::size_t along = axis_in(x.rank(), axis);
  Shape shape = values.shape();
  if (block <= 0) {
    if (shape.size() != 1) refuse("a scale for each channel needs one axis, not {}", ir::to_string(shape));
    if (x.extent(along) == 1) refuse("{} scales do not fit an axis of 1", shape[0].to_string());
    shape.resize(x.rank() - along, 1);
    return values.reshaped(shape);
  }
  if (shape.size() != x.rank() || shape[along] != ceil_divide(x.extent(along), block))
    refuse("scales of the shape {} do not fit {} in blocks of {}", ir::to_string(shape), ir::to_string(x.shape()),
           block);
  const Size before = element_count(part_of(shape, 0, along + 1));
  const Size after = element_count(part_of(shape, along + 1, shape.size()));
  shape[along] = shape[along] * block;
  const Term repeated = values.reshaped({before, 1, after}).stretched({before, block, after}).reshaped(shape);
  return pad(repeated, along, 0, x.extent(along) - shape[along], values.constant(0));
}

/// From a value in steps of the scale.
Term saturated(const Term& steps, const Term& zero) {
  if (!ir::is_integer(zero.type())) refuse("its zero point must be an integer, not {}", name_of(zero.type()));
  return (f("round", steps) + zero.as(steps.type())).as(zero.type());
}

/// The scale or the zero point of QuantizeLinear or DequantizeLinear.
Term parameter(const Call& c, std::size_t input) {
  return spread(c[input], c[0], c.integer("axis", 1), c.integer("block_size", 0));
}

Terms quantise(const Call& c) {
  const DType type = c.flag("output_dtype") ? element_type(c.integer("output_dtype"))
                     : c.has(2)             ? c[2].type()
                                            : DType::U8;
  if (c.has(2) && c[2].type() != type) refuse("its attribute 'output_dtype' is not the type of its zero point");
  const DType precision = c.flag("precision")         ? element_type(c.integer("precision"))
                          : ir::is_float(c[1].type()) ? c[1].type()
                                                      : DType::F64;
  const Term steps = (c[0].as(precision) / parameter(c, 1).as(precision)).rounded();
  return {saturated(steps, c.has(2) ? parameter(c, 2) : c.term(c.graph.constant({0}, type)))};
}

Terms dequantise(const Call& c) {
  const Term steps = c.has(2) ? c[0].as(DType::F32) - parameter(c, 2).as(DType::F32) : c[0].as(DType::F32);
  return {(steps * parameter(c, 1).as(DType::F32))
              .as(c.flag("output_dtype") ? element_type(c.integer("output_dtype")) : c[1].type())};
}

Terms quantise_dynamically(const Call& c) {
  const Term x = c[0];
  const bool is_empty = element_count(x.shape()) == 0;
  const Term low = is_empty ? x.constant(0) : f("minimum", over_taps(Op::Min, x, x.rank()), 0);
  const Term high = is_empty ? x.constant(0) : f("maximum", over_taps(Op::Max, x, x.rank()), 0);
  const Term scale = where(equal(low, high), 1, (high - low) / 255);
  const Term zero = f("round", 0 - low / scale).as(DType::U8);
  return {saturated(x / scale, zero), scale, zero};
}

/// Integer products are summed exactly, in `i32`.
Term centred(const Call& c, std::size_t input, std::size_t zero, std::int64_t axis) {
  const Term x = c[input].as(DType::I32);
  if (!c.has(zero)) return x;
  return x - (c[zero].rank() > 1 ? c[zero] : spread(c[zero], x, axis)).as(DType::I32);
}

/// The QLinear operators have a tensor, a scale and a zero point for each factor, and then those two for the result.
Terms requantised(const Call& c, const Term& sums, std::int64_t left_axis, std::int64_t right_axis) {
  const auto scale = [&](std::size_t input, std::int64_t axis) {
    return (c[input].rank() > 1 ? c[input] : spread(c[input], sums, axis)).as(DType::F32);
  };
  return {saturated(sums.as(DType::F32) * (scale(1, left_axis) * scale(4, right_axis) / scale(6, right_axis)),
                    c[7].reshaped({}))};
}

Terms qlinear_convolution(const Call& c) {
  const Term sums = convolve(c, centred(c, 0, 2, 1), centred(c, 3, 5, 0));
  return requantised(c, c.has(8) ? with_bias(sums, c[8]) : sums, 1, 1);
}

/// A tensor that is followed by its one scale and zero point.
Term real_input(const Call& c, std::size_t input) {
  const Term x = c[input].as(DType::F32);
  return (c.has(input + 2) ? x - c[input + 2].reshaped({}).as(DType::F32) : x) * c[input + 1].reshaped({});
}

Terms quantised_result(const Call& c, const Term& y, std::size_t scale) {
  return {saturated(y / c[scale].reshaped({}), c.has(scale + 1) ? c[scale + 1].reshaped({}) : c[0].constant(0))};
}

Terms qlinear_pool(const Call& c) {
  const Term x = real_input(c, 0);
  if (x.rank() < 3) refuse("its input must have a batch, channels and at least one more axis");
  Shape shape = part_of(x.shape(), 0, 2);
  shape.resize(x.rank(), 1);
  return quantised_result(c, over_taps(Op::Mean, x, x.rank() - 2).reshaped(shape), 3);
}

Terms quantised_gemm(const Call& c) {
  const auto factor = [&](std::size_t input, const char* flag) {
    const Term x = centred(c, input, input + 2, c.flag(flag) ? 0 : 1).reshaped(c.with_rank(input, 2).shape());
    return c.flag(flag) ? x.transposed({1, 0}) : x;
  };
  const Term product = f("@", factor(0, "transA"), factor(3, "transB"));
  const Term sums = (c.has(6) ? product + c[6] : product).as(DType::F32);
  const Term y = sums * (c[1].reshaped({}) * spread(c[4], sums, 1) * c.real("alpha", 1));
  return c.has(7) ? quantised_result(c, y, 7) : Terms{y};
}

/// ONNX Runtime's: the weights are [N, blocks, bytes of a block], with a scale and perhaps a zero point for each block.
Terms n_bit_product(const Call& c) {
  c.refuse_inputs({4});
  const auto bits = static_cast<int>(c.integer("bits", 4));
  const std::int64_t block = c.integer("block_size");
  if (block < 8 || block % 8 != 0) refuse("its attribute 'block_size' must be a multiple of 8, but is {}", block);
  const Size rows = c.integer("N");
  const Size blocks = ir::ceil_divide(c.integer("K"), block);
  const DType type = c[0].type();
  const auto each_block = [&](const Term& x) { return x.reshaped({rows, blocks, 1}).as(type); };
  Term zero = c[0].constant(1 << (bits - 1));
  if (c.has(3) && c[3].type() == DType::U8) {
    zero = each_block(fields_of(c[3].reshaped({rows, ceil_divide(blocks * bits, 8)}), bits).sliced(1, {}, blocks));
  } else if (c.has(3)) {
    zero = each_block(c[3]);
  }
  const Term codes = fields_of(c[1].reshaped({rows, blocks, Size(block / 8) * bits}), bits).as(type);
  const Term weights =
      ((codes - zero) * each_block(c[2])).reshaped({rows, blocks * block}).sliced(1, {}, c.integer("K"));
  const Term y = f("@", c[0], weights.transposed({1, 0}));
  return {c.has(5) ? y + c[5] : y};
}

}  // namespace

Term unpacked(const Term& bytes, const Nibbles& nibbles) {
  const Shape shape(nibbles.shape.begin(), nibbles.shape.end());
  Term codes = fields_of(bytes, 4);
  if (codes.rank() == 1) codes = codes.sliced(0, {}, element_count(shape));
  return (nibbles.is_signed ? f("^", codes, 8).as(DType::I8) - 8 : codes).reshaped(shape);
}

Operators quantised_operators() {
  return {{"ConvInteger", [](const Call& c) { return Terms{convolve(c, centred(c, 0, 2, 1), centred(c, 1, 3, 0))}; }},
          {"DequantizeLinear", dequantise},
          {"DynamicQuantizeLinear", quantise_dynamically},
          {"MatMulInteger", [](const Call& c) { return Terms{f("@", centred(c, 0, 2, -2), centred(c, 1, 3, -1))}; }},
          {"QLinearConv", qlinear_convolution},
          {"QLinearMatMul",
           [](const Call& c) { return requantised(c, f("@", centred(c, 0, 2, -2), centred(c, 3, 5, -1)), -2, -1); }},
          {"QuantizeLinear", quantise},
          {"com.microsoft.DequantizeLinear", dequantise},
          {"com.microsoft.MatMulNBits", n_bit_product},
          {"com.microsoft.QGemm", quantised_gemm},
          {"com.microsoft.QLinearAdd",
           [](const Call& c) { return quantised_result(c, real_input(c, 0) + real_input(c, 3), 6); }},
          {"com.microsoft.QLinearGlobalAveragePool", qlinear_pool},
          {"com.microsoft.QLinearMul",
           [](const Call& c) { return quantised_result(c, real_input(c, 0) * real_input(c, 3), 6); }},
          {"com.microsoft.QuantizeLinear", quantise}};
}

}  // namespace fusion_cache::onnx
