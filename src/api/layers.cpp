#include "fusion_cache/layers.hpp"

#include "api/access.hpp"
#include "ir/indexing.hpp"
#include "ir/layers.hpp"

namespace fusion_cache::detail {
namespace {

using ir::Term;

/// The operands of one operation, in the composer that writes it.
struct Given {
  ir::Composer& composer;
  const std::vector<ir::Operand>& all;

  Term operator[](std::size_t i) const { return composer.term(all[i]); }
  /// A plain number takes the first operand's type.
  [[nodiscard]] Term like_first(std::size_t i) const { return composer.term(all[i], (*this)[0]); }
  [[nodiscard]] std::vector<Term> from(std::size_t first) const {
    return tabulated(all.size() - first, [&](std::size_t i) { return (*this)[first + i]; });
  }
  [[nodiscard]] std::size_t axis(std::int64_t given) const { return composer.axis_of(all[0], given); }
};

Value layer(std::vector<const Value*> values, const std::function<Term(const Given&)>& write,
            std::span<const Value> more = {}) {
  for (const Value& value : more) values.push_back(&value);
  return Access::compose(values, [&](ir::Composer& composer, const std::vector<ir::Operand>& operands) {
    return ir::Operand{write({composer, operands}).id()};
  });
}

ir::WindowArguments window_of(const WindowOptions& options, const Axes& size = {}) {
  const std::vector<std::int64_t>& after = options.padding_after.empty() ? options.padding : options.padding_after;
  return {size,
          options.stride,
          options.dilation,
          {options.padding.begin(), options.padding.end()},
          {after.begin(), after.end()},
          options.output_padding};
}

}  // namespace

Value conv(const Value& x, const Value& weight, const std::optional<Value>& bias, const WindowOptions& options,
           bool is_transposed) {
  const auto write = [&](const Given& v) {
    return convolution(v[0], v.like_first(1), bias ? std::optional(v.like_first(2)) : std::nullopt, window_of(options),
                       options.groups, is_transposed);
  };
  return layer({&x, &weight}, write, bias ? std::span(&*bias, 1) : std::span<const Value>());
}

Value pool(const Value& x, const Axes& kernel_size, const WindowOptions& options, bool averages) {
  if (kernel_size.empty()) refuse("a pool needs its 'kernel_size'");
  if (options.groups != 1 || !options.output_padding.empty()) refuse("a pool has no 'groups' or 'output_padding'");
  return layer({&x}, [&](const Given& v) {
    const ir::Slidings slidings = window_of(options, kernel_size).slidings(std::max<std::size_t>(v[0].rank(), 3) - 2);
    return averages ? avg_pool(v[0], slidings, options.ceil_mode, options.count_include_pad)
                    : max_pool(v[0], slidings, options.ceil_mode);
  });
}

Value unfold(const Value& x, std::int64_t axis, std::int64_t size, std::int64_t step) {
  return layer({&x}, [&](const Given& v) { return ir::unfold(v[0], v.axis(axis), {size, step}, v[0].constant(0)); });
}

Value pad(const Value& x, const PadWidths& widths, std::string_view mode, const Value& fill) {
  return layer({&x, &fill}, [&](const Given& v) {
    return ir::pad(v[0], mapped(widths, [](const auto& pair) { return ir::Size(pair.first); }),
                   mapped(widths, [](const auto& pair) { return ir::Size(pair.second); }), mode, v.like_first(1));
  });
}

Value interpolate(const Value& x, const std::vector<Value>& size, std::string_view mode, bool aligns) {
  return layer(
      {&x}, [&](const Given& v) { return ir::interpolate(v[0], Access::shape(v.composer, size), {}, mode, aligns); });
}

Value running_total(std::uint16_t operation, const Value& x, std::int64_t axis) {
  return layer({&x},
               [&](const Given& v) { return v[0].view(ir::Op{operation}, {static_cast<std::int64_t>(v.axis(axis))}); });
}

Value argsort(const Value& x, std::int64_t axis, bool descending, const std::optional<Value>& count) {
  return layer({&x}, [&](const Given& v) {
    return count ? ir::topk(v[0], Access::shape(v.composer, {*count})[0], v.axis(axis), descending).indices
                 : ir::argsort(v[0], v.axis(axis), descending);
  });
}

Value take_along_axis(const Value& x, const Value& indices, std::int64_t axis) {
  return layer({&x, &indices}, [&](const Given& v) { return ir::take_along_axis(v[0], v[1], v.axis(axis)); });
}

Value gather(const Value& x, const std::vector<Value>& indices, std::int64_t axis) {
  return layer(
      {&x}, [&](const Given& v) { return ir::gather(v[0], v.from(1), v.axis(axis)); }, indices);
}

Value put_along_axis(const Value& x, const Value& indices, const Value& values, std::int64_t axis,
                     std::string_view reduce) {
  return layer({&x, &indices, &values}, [&](const Given& v) {
    return scatter(v[0], v.axis(axis), v[1], v.like_first(2), ir::scatter_join(reduce));
  });
}

Value index_put(const Value& x, const std::vector<Value>& indices, const Value& values, bool adds) {
  const auto write = [&](const Given& v) {
    return ir::index_put(v[0], v.from(2), v.like_first(1), adds ? std::optional(ir::Op::Add) : std::nullopt);
  };
  return layer({&x, &values}, write, indices);
}

}  // namespace fusion_cache::detail
