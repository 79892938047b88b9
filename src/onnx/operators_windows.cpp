// Convolutions, pools and padding.

#include "ir/layers.hpp"
#include "onnx/windows.hpp"

namespace fusion_cache::onnx {
namespace {

using ir::Op;
using ir::Shape;
using ir::Size;
using ir::Term;

void split_padding(ir::Sliding& sliding, const Size& total, bool is_more_after) {
  const Size half = floor_divide(total, 2);
  sliding.before = is_more_after ? half : total - half;
  sliding.after = total - sliding.before;
}

/// With the padding that `pads` gives.
ir::Slidings stated_slidings(const Call& c, const Integers& kernel) {
  const std::size_t axes = kernel.size();
  if (c[0].rank() != axes + 2)
    refuse("its kernel has {} axes, which does not fit the input {}", axes,
           to_string(c[0].shape(), c.graph.symbol_names));
  const auto list = [&](const std::string& name, std::size_t count, std::int64_t otherwise) {
    Integers given = c.list(name);
    if (given.empty()) given.assign(count, otherwise);
    if (given.size() != count) refuse("its attribute '{}' needs {} items, and has {}", name, count, given.size());
    return given;
  };
  const Integers pads = list("pads", 2 * axes, 0);
  if (c.text("auto_pad", "NOTSET") != "NOTSET" && pads != Integers(pads.size(), 0))
    refuse("it has both 'pads' and 'auto_pad'");
  return ir::WindowArguments{kernel,
                             list("strides", axes, 1),
                             list("dilations", axes, 1),
                             Shape(pads.data(), pads.data() + axes),
                             Shape(pads.data() + axes, pads.data() + pads.size()),
                             list("output_padding", axes, 0)}
      .slidings(axes);
}

ir::Slidings slidings_of(const Call& c, const Integers& kernel) {
  ir::Slidings slidings = stated_slidings(c, kernel);
  for (std::size_t i = 0; i < slidings.size() && c.text("auto_pad").starts_with("SAME"); ++i) {
    ir::Sliding& sliding = slidings[i];
    const Size extent = c[0].extent(i + 2);
    Size total = (ceil_divide(extent, sliding.stride) - 1) * sliding.stride + sliding.span() - extent;
    // A window that is shorter than its stride may need none.
    if (sliding.span().constant() < sliding.stride)
      total = sliding.span() == 1 ? 0 : Size::apply(Size::Kind::NotNegative, total);
    split_padding(sliding, total, c.text("auto_pad") == "SAME_UPPER");
  }
  return slidings;
}

Integers kernel_of(const Call& c, const Term& weights) {
  const Shape shape = weights.shape();
  if (shape.size() < 3 || !std::all_of(shape.begin() + 2, shape.end(), std::mem_fn(&Size::is_constant)))
    refuse("its weights need a kernel of constant size, and have the shape {}", to_string(shape, c.graph.symbol_names));
  Integers kernel = evaluate(part_of(shape, 2, shape.size()), {});
  if (c.attribute("kernel_shape") != nullptr && c.list("kernel_shape") != kernel)
    refuse("its attribute 'kernel_shape' is not that of its weights, {}", ir::to_string(kernel));
  return kernel;
}

Terms biased(const Call& c, const Term& y) { return {c.has(2) ? with_bias(y, c[2]) : y}; }

Terms transposed_convolution(const Call& c) {
  ir::Slidings slidings = stated_slidings(c, kernel_of(c, c[1]));
  const Integers wanted = c.list("output_shape");
  if (!wanted.empty() && wanted.size() != slidings.size() && wanted.size() != slidings.size() + 2)
    refuse("its attribute 'output_shape' needs {} items, and has {}", slidings.size(), wanted.size());
  for (std::size_t i = 0; i < slidings.size() && (!wanted.empty() || c.text("auto_pad").starts_with("SAME")); ++i) {
    ir::Sliding& sliding = slidings[i];
    const Size extent = c[0].extent(i + 2);
    const Size length = wanted.empty() ? extent * sliding.stride : wanted[wanted.size() - slidings.size() + i];
    const Size spare = (extent - 1) * sliding.stride + sliding.span() - length;
    const Size total = spare + (c.list("output_padding").empty() ? 0 : c.list("output_padding")[i]);
    // A result that is longer than the taps reach grows at its end.
    split_padding(sliding, total.is_constant() ? std::max<std::int64_t>(total.constant(), 0) : total,
                  c.text("auto_pad") == "SAME_UPPER");
    sliding.after = spare - sliding.before;
  }
  return biased(c, conv_transpose(c[0], c[1], slidings, c.integer("group", 1)));
}

ir::Slidings pool_slidings(const Call& c) {
  return slidings_of(c, required(c.integers("kernel_shape", SIZE_MAX), "kernel_shape"));
}
bool rounds_up(const Call& c) { return c.flag("ceil_mode") && !c.text("auto_pad").starts_with("SAME"); }
ir::Slidings rounded_slidings(const Call& c) {
  return rounds_up(c) ? mapped(pool_slidings(c), ir::rounded_up) : pool_slidings(c);
}

/// Where in the whole input each window's first greatest element is.
Term positions_of_maxima(const Call& c, const ir::Slidings& slidings, const Term& maxima) {
  const Shape shape = c[0].shape();
  const Size area = element_count(std::span(shape).subspan(2));
  const Term all = c[0].positions(element_count(shape)).reshaped(shape);
  const Term beyond = all.size(element_count(shape));
  Shape beside = maxima.shape();
  beside.resize(shape.size() + slidings.size(), 1);
  const Term values = unfold_image(c[0], slidings, c[0].constant(0));
  const Term is_greatest = f("|", equal(values, maxima.reshaped(beside)), f("!=", values, values));
  const Term found =
      over_taps(Op::Min, where(is_greatest, unfold_image(all, slidings, beyond), beyond), slidings.size());
  if (!c.flag("storage_order")) return found;
  // Column-major within each channel.
  Term rest = f("%", found, found.size(area));
  Term position = found.constant(0);
  for (std::size_t axis = shape.size(); axis-- > 2; rest = f("//", rest, rest.size(shape[axis])))
    position = position * rest.size(shape[axis]) + f("%", rest, rest.size(shape[axis]));
  return found - f("%", found, found.size(area)) + position;
}

Terms max_pool(const Call& c) {
  const ir::Slidings slidings = rounded_slidings(c);
  const Term maxima = ir::max_pool(c[0], slidings, false);
  return c.gives(1) ? Terms{maxima, positions_of_maxima(c, slidings, maxima)} : Terms{maxima};
}

Terms average_pool(const Call& c) {
  const ir::Slidings slidings = pool_slidings(c);
  const bool is_dilated =
      std::ranges::any_of(slidings, [](const ir::Sliding& sliding) { return sliding.dilation > 1; });
  if (is_dilated && rounds_up(c) && c.flag("count_include_pad")) {
    throw Unsupported(
        "'dilations' with 'ceil_mode' and 'count_include_pad' is not supported, since ONNX's tests and ONNX Runtime "
        "divide by different counts");
  }
  return {avg_pool(c[0], slidings, rounds_up(c), c.flag("count_include_pad"))};
}

Terms lp_pool(const Call& c) {
  const auto p = static_cast<double>(c.integer("p", 2));
  const Term powers = f("**", f("abs", c[0]), p);
  if (c.op() == "GlobalLpPool") {
    Integers attributes{1};
    append(attributes, axes_from(2, powers.rank()));
    return {f("**", powers.view(Op::Sum, attributes), 1 / p)};
  }
  const ir::Slidings slidings = rounded_slidings(c);
  return {f("**", over_taps(Op::Sum, unfold_image(powers, slidings, powers.constant(0)), slidings.size()), 1 / p)};
}

Terms pad(const Call& c) {
  const Shape pads = required(c.sizes("pads", 1), "pads");
  const Integers axes = c.integers("axes", 3).value_or(axes_from(0, c[0].rank()));
  if (pads.size() != 2 * axes.size())
    refuse("it needs 2 pads for each of {} axes, and has {}", axes.size(), pads.size());
  c.expect_one_of("value", 2);
  const std::string mode = c.text("mode", "constant");
  Term x = c[0];
  Shape before(x.rank());
  Shape after(x.rank());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::size_t axis = axis_in(x.rank(), axes[i]);
    const auto cropped = [&](const Size& amount) {
      return mode != "constant" && amount.is_constant() ? std::min<std::int64_t>(amount.constant(), 0) : 0;
    };
    // A border is that of what cropping leaves.
    x = ir::pad(x, axis, cropped(pads[i]), cropped(pads[axes.size() + i]), x.constant(0));
    before[axis] = pads[i] - cropped(pads[i]);
    after[axis] = pads[axes.size() + i] - cropped(pads[axes.size() + i]);
  }
  const bool has_value = c.has(2) && element_count(c[2].shape()) != 0;
  return {x.rank() == 0
              ? x
              : ir::pad(x, before, after, mode, has_value ? c[2].reshaped({}) : x.constant(c.real("value", 0)))};
}

Terms center_crop_pad(const Call& c) {
  const Shape lengths = required(c.sizes("shape", 1), "shape");
  const Integers axes = c.integers("axes", SIZE_MAX).value_or(axes_from(0, c[0].rank()));
  if (lengths.size() != axes.size()) refuse("its shape and its axes differ in length");
  Term x = c[0];
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::size_t axis = axis_in(x.rank(), axes[i]);
    const Size growth = lengths[i] - x.extent(axis);
    if (!growth.is_constant()) refuse("whether it crops or pads depends on a named dimension");
    x = ir::pad(x, axis, growth.constant() / 2, growth - growth.constant() / 2, x.constant(0));
  }
  return {x};
}

}  // namespace

Term convolve(const Call& c, const Term& x, const Term& weights) {
  return conv(x, weights, slidings_of(c, kernel_of(c, weights)), c.integer("group", 1));
}

Operators window_operators() {
  return {{"AveragePool", average_pool},
          {"CenterCropPad", center_crop_pad},
          {"Conv", [](const Call& c) { return biased(c, convolve(c, c[0], c[1])); }},
          {"ConvTranspose", transposed_convolution},
          {"GlobalLpPool", lp_pool},
          {"LpPool", lp_pool},
          {"MaxPool", max_pool},
          {"Pad", pad}};
}

}  // namespace fusion_cache::onnx
