#include "codegen/tile/codes.hpp"

#include <cmath>

#include "base/collections.hpp"
#include "codegen/emit/memory.hpp"
#include "codegen/isa/ptx.hpp"

namespace fusion_cache::codegen {
namespace {

using ir::Op;
using plan::kUnpackedRun;
using plan::Value;
using plan::ValueId;

bool applies(const Value& value, Op op) { return value.kind == Value::Kind::Apply && value.op == op; }

/// Whether the value is a conversion of one whose type is such.
bool is_cast_from(const plan::Nest& nest, ValueId id, const std::function<bool(DType)>& is_such) {
  while (!is_such(nest.values[id].type)) {
    if (!applies(nest.values[id], Op::Cast)) return false;
    id = nest.values[id].operands[0];
  }
  return true;
}

/// An index that depends only on whether the depth is odd.
std::optional<std::int64_t> at_parity(const plan::Index& index, std::int64_t parity) {
  if (index.terms().size() != 1 || !index.constant().is_constant()) return std::nullopt;
  const auto& [coefficient, atom] = index.terms()[0];
  const bool is_parity = coefficient.is_constant() && atom->kind == plan::Atom::Kind::Digit && atom->wraps &&
                         atom->extent == ir::Size(2) && atom->divisor == 1 && atom->inner.constant() == 0 &&
                         atom->inner.terms().size() == 1 && atom->inner.stride(plan::Variable::Depth) == ir::Size(1);
  if (!is_parity) return std::nullopt;
  return coefficient.constant() * parity + index.constant().constant();
}

/// Nothing where the value depends on more than the one byte that it loads, and the parity of the depth.
std::optional<double> value_at(const plan::Nest& nest, ValueId root, std::int64_t byte, std::int64_t parity) {
  std::map<ValueId, ir::Number> known;
  for (const ValueId id : nest.needed_for({root})) {
    const Value& value = nest.values[id];
    const std::optional<std::int64_t> position = at_parity(value.index, parity);
    if (value.kind == Value::Kind::Constant) {
      known[id] = value.constant;
    } else if (value.kind == Value::Kind::Load) {
      known[id] = ir::Number::of_integer(byte, value.type);
    } else if (value.kind == Value::Kind::Position && position) {
      known[id] = ir::convert({*position}, DType::I64, value.type);
    } else if (value.kind == Value::Kind::Inside && position && value.size.is_constant()) {
      known[id] = {*position >= 0 && *position < value.size.constant() ? 1 : 0};
    } else if (value.kind == Value::Kind::Apply) {
      auto x = mapped(value.operands, [&](ValueId operand) { return known.at(operand); });
      x.resize(3);
      const DType type = nest.values[value.operands.back()].type;
      known[id] = value.op == Op::Cast    ? convert(x[0], type, value.type)
                  : value.op == Op::Where ? x[x[0].bits != 0 ? 1 : 2]
                                          : compute(ir::operation(value.op), type, x[0], x[1], x[2]);
    } else {
      return std::nullopt;
    }
  }
  return known.at(root).as_double(nest.values[root].type);
}

std::string both_halves(std::int64_t bits) { return fmt::format("{:#x}u", bits * 0x10001); }

}  // namespace

std::optional<Codes> Codes::of(const KernelSpec& spec, ValueId factor) {
  const plan::Nest& nest = spec.nest;
  LaneAnalysis lanes(nest, spec.variant);
  const Site run = Site().with_lanes(plan::Variable::Depth, kUnpackedRun, "run", true);
  const auto is_shared = [&](ValueId id) { return lanes.width_of(id, run) == 1; };

  Codes codes;
  codes.type_ = nest.values[factor].type;
  const Value& product = nest.values[nest.values[factor].operands[0]];
  if (!applies(product, Op::Multiply)) return std::nullopt;
  const std::size_t side = is_shared(product.operands[0]) ? 0 : 1;
  codes.scale_ = product.operands[side];
  if (!is_shared(codes.scale_) || !is_cast_from(nest, codes.scale_, [&](DType type) { return type == codes.type_; }))
    return std::nullopt;

  ValueId steps = product.operands[1 - side];
  const auto is_byte = [](DType type) { return ir::is_integer(type) && size_of(type) == 1; };
  // Only f16 holds the sum of a byte and the base.
  if (const Value& difference = nest.values[steps]; applies(difference, Op::Subtract) && codes.type_ == DType::F16 &&
                                                    is_shared(difference.operands[1]) &&
                                                    is_cast_from(nest, difference.operands[1], is_byte)) {
    codes.zero_ = difference.operands[1];
    steps = difference.operands[0];
  }

  std::vector<ValueId> loads = nest.needed_for({steps});
  std::erase_if(loads, [&](ValueId id) { return nest.values[id].kind != Value::Kind::Load; });
  if (loads.size() != 1) return std::nullopt;
  const Value& load = nest.values[codes.bytes_ = loads[0]];
  const auto [repeats, address] = lanes.repeats_of(load.index, run).value_or(std::pair(1, lanes.of(load.index, run)));
  if (!is_byte(load.type) || repeats > 2 || address.step != 1 || address.alignment < plan::kAlignedBytes ||
      !spec.is_aligned(load.argument))
    return std::nullopt;
  codes.bits_ = 8 / repeats;
  return (codes.type_ == DType::F16 || codes.bits_ == 4) && codes.fit(nest, steps) ? std::optional(codes)
                                                                                   : std::nullopt;
}

/// There are many spellings of the same unpacking, so it is told by its value for every byte.
bool Codes::fit(const plan::Nest& nest, ValueId steps) {
  constexpr double kLargestOffset = 128;
  for (const std::int64_t form : {0, 1, 2, 3}) {
    swap_ = bits_ == 4 ? form / 2 : 0;
    flip_ = (form % 2) << (bits_ - 1);
    offset_ = value_at(nest, steps, 0, 0).value_or(NAN) - static_cast<double>(flip_);
    bool fits = std::abs(offset_) <= kLargestOffset && offset_ == std::floor(offset_);
    for (std::int64_t i = 0; fits && i < 512; ++i) {
      const std::int64_t code = (i / 2 >> (bits_ * ((i % 2) ^ swap_) % 8)) % (1 << bits_);
      fits = value_at(nest, steps, i / 2, i % 2) == static_cast<double>(code ^ flip_) + offset_;
    }
    if (fits) return true;
  }
  return false;
}

Codes::Loaded Codes::load(Emitter& emitter, const Site& start, bool once) const {
  KernelWriter& kernel = emitter.kernel();
  const Value& bytes = emitter.nest().values[bytes_];
  const Vector chunk{DType::U32, plan::kAlignedBytes / 4};
  const std::string fetch =
      once ? load_once_function(kernel.functions(), chunk) : load_function(kernel.functions(), chunk, true);
  Loaded run;
  for (std::int64_t i = 0; i < kUnpackedRun / in_word() / chunk.width; ++i) {
    const std::string words = fmt::format("(const global uint*)&{} + {}",
                                          emitter.element(bytes.argument, bytes.index, start), i * chunk.width);
    const std::string bits = kernel.let(chunk, "codes", fmt::format("{}({})", fetch, words));
    append(run.words, tabulated(chunk.width, [&](std::int64_t lane) { return chunk.lane(bits, lane); }));
  }
  const auto twice = [&](std::string_view name, const std::string& value) {
    return kernel.let_word(name, "{0}({1}, {1})", pack_function(kernel.functions(), type_), value);
  };
  const std::string bias = Vector{DType::F32}.constant(offset_ - (type_ == DType::F16 ? 1024 : 128));
  run.bias = twice("bias", zero_ ? fmt::format("{} - {}", bias, emitter.value(*zero_, start)) : bias);
  run.scale = twice("scale", emitter.value(scale_, start));
  return run;
}

std::vector<std::string> Codes::unpack(KernelWriter& kernel, const Loaded& run) const {
  const std::string body =
      fmt::format("{}\n{}\n{}\nreturn pair;",
                  ptx::and_xor("pair", {"pair", both_halves((1 << bits_) - 1), both_halves(base() | flip_)}),
                  ptx::fma_pair(type_, "pair", {"pair", both_halves(type_ == DType::F16 ? 0x3C00 : 0x3F80), "bias"}),
                  ptx::fma_pair(type_, "pair", {"pair", "scale", both_halves(0x8000)}));
  const std::string weights = kernel.functions().define("uint", "weights", "uint pair, uint bias, uint scale", body);
  return tabulated(kUnpackedRun / 2, [&](std::int64_t i) {
    const std::int64_t pairs = in_word() / 2;
    return kernel.let_word("pair", "{}({} >> {}, {}, {})", weights, run.words[static_cast<std::size_t>(i / pairs)],
                           i % pairs * bits_, run.bias, run.scale);
  });
}

std::vector<std::string> Codes::reorder(KernelWriter& kernel, const std::vector<std::string>& words) const {
  return tabulated(kUnpackedRun / 2, [&](std::int64_t i) {
    const std::int64_t pairs = in_word() / 2;
    const std::int64_t low = (i / pairs * in_word() + i % pairs) ^ swap_;
    const auto element = [&](std::int64_t at) {
      return fmt::format("as_ushort2({}).s{}", words[static_cast<std::size_t>(at / 2)], at % 2);
    };
    return kernel.let_word("pair", "as_uint((ushort2)({}, {}))", element(low), element(low + pairs));
  });
}

}  // namespace fusion_cache::codegen
