#include "codegen/tile/slab.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "codegen/emit/memory.hpp"
#include "codegen/isa/hopper.hpp"

namespace fusion_cache::codegen {
namespace {

/// Whether the value chooses between another and the zeros of a padding.
bool is_padded(const KernelSpec& spec, const plan::Value& value) {
  if (value.op != ir::Op::Where) return false;
  const plan::Value& fill = spec.nest.values[value.operands[2]];
  return fill.kind == plan::Value::Kind::Constant && fill.constant.bits == 0;
}

/// Whether the lanes of the value are a chunk of one tensor, of one of several that a concat chooses among, or zeros.
bool is_chunk_in_memory(const KernelSpec& spec, LaneAnalysis& lanes, plan::ValueId id, const Site& site) {
  const plan::Value& value = spec.nest.values[id];
  if (value.op == ir::Op::Where) {
    return lanes.width_of(value.operands[0], site) == 1 && is_chunk_in_memory(spec, lanes, value.operands[1], site) &&
           (is_padded(spec, value) || is_chunk_in_memory(spec, lanes, value.operands[2], site));
  }
  if (value.kind != plan::Value::Kind::Load || !spec.is_aligned(value.argument)) return false;
  const Lanes found = lanes.of(value.index, site);
  return found.step == 1 && found.alignment >= kChunk;
}

/// Of two conditions, either of which may be empty.
std::string both(const std::string& a, const std::string& b) {
  return a.empty() || b.empty() ? a + b : fmt::format("({} & {})", a, b);
}

std::string plus(const std::string& expression, std::int64_t constant) {
  return constant == 0 ? expression : fmt::format("({} + {})", expression, constant);
}

}  // namespace

LocalMemory::LocalMemory(KernelWriter& kernel, std::int64_t bytes, bool is_for_wgmma)
    : bytes_(bytes - (is_for_wgmma ? kAlignment : 0)) {
  const Target& target = kernel.spec().target;
  const std::string array = kernel.fresh("memory");
  kernel.declare_local(fmt::format("uint4 {}[{}]", array, divide_up(bytes, 16)));
  if (bytes > target.local_bytes && target.has_wgmma()) kernel.statement(ptx::require_sm90a());
  // A descriptor has 18 bits for an address.
  start_ = is_for_wgmma ? kernel.let_word("memory", "((uint)(size_t){} + {}) & {:#x}", array, kAlignment - 1,
                                          (1 << 18) - kAlignment)
                        : kernel.let_word("memory", "(uint)(size_t){}", array);
}

std::string LocalMemory::take(std::int64_t bytes) {
  used_ += bytes;
  if (used_ > bytes_) refuse("internal error: a kernel needs more local memory than it has declared");
  return plus(start_, used_ - bytes);
}

std::string in_local_memory(const Vector& type, const std::string& address) {
  return fmt::format("*(local {}*)(size_t)({})", type.storage_name(), address);
}

Slab Slab::compact(bool along_inner, std::int64_t outer, std::int64_t inner) {
  const std::int64_t rest = (along_inner ? inner : outer) % kWidestPanel;
  return {along_inner, outer, inner, rest == 0 || rest > kWidestPanel / 2 ? kWidestPanel : kWidestPanel / 2};
}

std::int64_t Slab::bytes() const { return divide_up(places(), panel) * panel_bytes(); }

std::string Slab::offset(const std::string& line, const std::string& place, const std::string& low_line) const {
  const std::int64_t chunks = panel / kChunk;
  return fmt::format("{0} / {1} * {2} + {3} * {4} + ({0} / {5} % {6} ^ {7}{8} % {6}) * 16", grouped(place), panel,
                     panel_bytes(), grouped(line), panel * 2, kChunk, chunks, grouped(low_line),
                     chunks < kChunk ? " / 2" : "");
}

SlabLoader::SlabLoader(Emitter& emitter, Matrix matrix, const Slab& slab, Copiers copiers, std::int64_t outer_start,
                       std::int64_t outer_length)
    : emitter_(emitter),
      kernel_(emitter.kernel()),
      matrix_(std::move(matrix)),
      slab_(slab),
      copiers_(std::move(copiers)),
      part_{slab.along_inner, outer_length, slab.inner, slab.panel},
      outer_start_(outer_start) {}

bool SlabLoader::is_asynchronous(const KernelSpec& spec, const Matrix& matrix) {
  LaneAnalysis lanes(spec.nest, spec.variant);
  return spec.divides(kChunk, matrix.contiguous().extent) &&
         is_chunk_in_memory(spec, lanes, matrix.value,
                            Site().with_lanes(matrix.contiguous().variable, kChunk, "", true));
}

/// Loops over what one work-item moves of a panel.
void SlabLoader::for_each_piece(const std::string& address, std::int64_t first_place, std::int64_t width,
                                const std::function<void(const Piece&)>& body) {
  const std::int64_t per_line = slab_.panel / width;
  const std::int64_t pieces = part_.lines() * per_line;
  const std::string step = kernel_.fresh("step");
  kernel_.line("#pragma unroll{}", is_asynchronous(kernel_.spec(), matrix_) ? "" : width == 1 ? " 8" : " 4");
  const auto loop = kernel_.block("for (uint {0} = 0; {0} < {1}; ++{0})", step, divide_up(pieces, copiers_.count));
  const std::string line =
      kernel_.let_word("line", "{0} / {1} + {2} * {3} / {1}", copiers_.item, per_line, step, copiers_.count);
  std::string piece = fmt::format("{} % {}", copiers_.item, per_line);
  if (copiers_.count < per_line) piece = fmt::format("({} + {} * {} % {})", piece, step, copiers_.count, per_line);
  const std::string place =
      kernel_.let_word("place", "{}", plus(width > 1 ? fmt::format("{} * {}", piece, width) : piece, first_place));
  const auto inside = kernel_.only_if(
      {pieces % copiers_.count != 0 ? fmt::format("{} < {}", line, part_.lines()) : "",
       first_place + slab_.panel > part_.places() ? fmt::format("{} < {}", place, part_.places()) : ""});
  const std::string own_line = plus(line, slab_.along_inner ? outer_start_ : 0);
  const std::string target =
      address + " + " + slab_.offset(own_line, plus(place, slab_.along_inner ? 0 : outer_start_), line);
  body({step, slab_.along_inner ? line : place, slab_.along_inner ? place : line,
        width == kChunk ? target : fmt::format("{} + {} % {} * 2", target, place, kChunk)});
}

/// Where lines are evenly spaced, a step from one to the next is much cheaper than working out each address.
void SlabLoader::copy_evenly(const std::string& address, const Window& window, const ir::Size& pitch) {
  const plan::Value& value = kernel_.spec().nest.values[matrix_.value];
  const std::int64_t per_line = slab_.panel / kChunk;
  const std::int64_t leap = copiers_.count / per_line;
  const Span& lines = slab_.along_inner ? window.outer : window.inner;
  const Span& places = slab_.along_inner ? window.inner : window.outer;
  const std::string line = kernel_.let_index("line", "{} + {} / {}", lines.first, copiers_.item, per_line);
  const std::string place =
      kernel_.let_index("place", "{} + {} % {} * {}", places.first, copiers_.item, per_line, kChunk);
  const Site site = window.batch.with(matrix_.contiguous().variable, place)
                        .with((slab_.along_inner ? matrix_.outer : matrix_.inner).variable, line);
  const std::string corner = kernel_.fresh("corner");
  kernel_.line("const global ushort* {} = &{};", corner, emitter_.element(value.argument, value.index, site));
  std::string lines_left = std::to_string(part_.lines());
  if (!lines.end.empty()) {
    lines_left = kernel_.spec().index_type == DType::I64
                     ? fmt::format("(int)min((long){} - {}, {}L)", lines.end, line, lines_left)
                     : fmt::format("(int)({} - {})", lines.end, line);
  }
  for (std::int64_t first = 0; first < part_.places(); first += slab_.panel) {
    const std::string from = kernel_.fresh("from");
    kernel_.line("const global ushort* {} = {};", from, plus(corner, first));
    const bool is_whole = lines.end.empty() && places.end.empty();
    const std::string count =
        is_whole ? ""
                 : kernel_.let({DType::I32}, "lines_left",
                               places.end.empty()
                                   ? lines_left
                                   : fmt::format("{} ? {} : 0", places.holds(plus(place, first)), lines_left));
    for_each_piece(address, first, kChunk, [&](const Piece& piece) {
      kernel_.statement(ptx::cp_async_16(piece.target, from,
                                         is_whole ? "" : fmt::format("(int){} * {} < {}", piece.step, leap, count)));
      kernel_.line("{} += {};", from, kernel_.signed_size(pitch * leap));
    });
  }
}

SlabLoader::Source SlabLoader::source_of(plan::ValueId id, const Site& site) {
  const plan::Value& value = kernel_.spec().nest.values[id];
  if (value.kind == plan::Value::Kind::Load) return {"&" + emitter_.element(value.argument, value.index, site)};
  const std::string condition = emitter_.value(value.operands[0], site);
  const Source yes = source_of(value.operands[1], site);
  if (is_padded(kernel_.spec(), value)) return {yes.pointer, both(condition, yes.is_inside)};
  const Source no = source_of(value.operands[2], site);
  const auto choice = [&](const std::string& a, const std::string& b) {
    return fmt::format("({} ? {} : {})", condition, a.empty() ? "1" : a, b.empty() ? "1" : b);
  };
  return {choice(yes.pointer, no.pointer),
          yes.is_inside.empty() && no.is_inside.empty() ? "" : choice(yes.is_inside, no.is_inside)};
}

void SlabLoader::compute(const Window& window, const Piece& piece, std::int64_t width) {
  const Vector type{matrix_.type(kernel_.spec()), width};
  const std::string elements = matrix_.read(emitter_, window, piece.outer, piece.inner, width);
  if (width == 1)
    return kernel_.line("{} = {};", in_local_memory(type, piece.target),
                        encode_bits(kernel_.functions(), type, elements));
  const Vector words{DType::U32, width / 2};
  const std::string pack = pack_function(kernel_.functions(), type.type);
  kernel_.line("{} = {};", in_local_memory(words, piece.target),
               vector_of(words.name(), words.width, [&](std::int64_t i) {
                 return fmt::format("{}({}, {})", pack, type.lane(elements, 2 * i), type.lane(elements, 2 * i + 1));
               }));
}

void SlabLoader::copy(const std::string& address, const Window& window) {
  const KernelSpec& spec = kernel_.spec();
  const plan::Value& value = spec.nest.values[matrix_.value];
  const bool copies_chunks = is_asynchronous(spec, matrix_);
  const std::optional<ir::Size> pitch =
      value.index.stride((slab_.along_inner ? matrix_.outer : matrix_.inner).variable);
  if (copies_chunks && value.kind == plan::Value::Kind::Load && value.operands.empty() && pitch &&
      value.index.stride(matrix_.contiguous().variable) == 1)
    return copy_evenly(address, window, *pitch);
  const std::int64_t width = copies_chunks ? kChunk : matrix_.run(spec, kChunk);
  for (std::int64_t first = 0; first < part_.places(); first += slab_.panel) {
    for_each_piece(address, first, width, [&](const Piece& piece) {
      if (!copies_chunks) return compute(window, piece, width);
      const auto [site, counts] = matrix_.locate(kernel_, window, piece.outer, piece.inner, width);
      const auto [pointer, is_inside] = source_of(matrix_.value, site);
      kernel_.statement(ptx::cp_async_16(piece.target, pointer, both(counts, is_inside)));
    });
  }
}

}  // namespace fusion_cache::codegen
