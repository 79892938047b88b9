#pragma once

// Products on a CPU: the right factor packed into panels, and a block of vector registers that runs down each panel.

#include "codegen/tile/matrix.hpp"

namespace fusion_cache::codegen {

/// The sums that stay in registers.
struct VectorBlock {
  Vector type;  ///< of a register
  std::int64_t rows;
  std::int64_t vectors;  ///< in each row

  /// A whole register of these elements, as far as OpenCL has such a vector.
  static Vector register_of(const Target& target, DType element) {
    return {element, std::min<std::int64_t>(16, target.vector_bytes / ir::bytes_of(element))};
  }
  /// How many registers a CPU has.
  static std::int64_t registers(const Target& target) { return target.vector_bytes >= 64 ? 32 : 16; }
  [[nodiscard]] bool fits(const Target& target) const { return rows * vectors + vectors + 1 <= registers(target); }
  /// The columns of a panel.
  [[nodiscard]] std::int64_t panel() const { return vectors * type.width; }

  /// What is multiplied. `left` and `home` have `{0}` for a row of the block, and `left` and `right` have `{1}` for the
  /// depth. `right` and `home` have `{2}` for one of a row's vectors.
  struct Operands {
    std::string left;
    std::string right;
    std::string home;
    std::string starts_afresh;  ///< the condition under which the sums start at 0, and not at what their homes hold
    std::string depth;
    std::string each_step = {};  ///< a further statement, with `{1}` for the depth
  };
  void multiply(KernelWriter& kernel, const Operands& operands) const;
};

/// A right factor's slab in private memory, as `name[panel][depth][vector]`.
class Panels {
 public:
  /// Declares room for a slab with these lengths.
  Panels(Emitter& emitter, Matrix matrix, VectorBlock block, std::int64_t outer, std::int64_t inner);

  /// Packs whole panels for `width` of the outer axis from `first` on; vectors past its end repeat the last one.
  /// It takes `length` of the inner axis, from `start` on if there is one.
  void pack(const Site& batch, const std::string& first, const std::string& width, const std::string& length,
            const std::string& start = "");
  /// As `VectorBlock::Operands::right`.
  [[nodiscard]] std::string panel(const std::string& which) const { return name_ + "[" + which + "][{1}][{2}]"; }

 private:
  void prefetch_below(const Site& site);

  Emitter& emitter_;
  KernelWriter& kernel_;
  Matrix matrix_;
  VectorBlock block_;
  std::string name_;
};

/// Copies `length` elements of a left factor's row, from `first` on, to the array `line`. They are read in vectors of
/// `width`, of which `first` is a multiple.
void pack_line(Emitter& emitter, const Matrix& matrix, const Site& row, const std::string& first,
               const std::string& length, std::int64_t width, const std::string& line);

/// The same for several rows, into `lines[row]`. They share what is worked out for a place on the inner axis, which for
/// windows is most of the work. The vectors are the widest, up to `width`, that lie side by side in memory.
/// `longest_run` is at least `width`. Where it is more, it divides `first` and `length`.
void pack_lines(Emitter& emitter, const Matrix& matrix, const std::vector<Site>& rows, const std::string& first,
                const std::string& length, std::int64_t width, std::int64_t longest_run, const std::string& lines);

}  // namespace fusion_cache::codegen
