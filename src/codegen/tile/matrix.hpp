#pragma once

// The operands of products, and the parts of them that a tile covers.

#include "codegen/emit/emitter.hpp"

namespace fusion_cache::codegen {

struct Axis {
  plan::Variable variable;
  ir::Size extent;
};

/// Where a tile lies on an axis.
struct Span {
  std::string first;
  std::string end = {};  ///< of what may be read or written; empty where the tile never passes it

  /// A tile of `length` that starts at a multiple of that.
  static Span on(KernelWriter& kernel, const ir::Size& extent, std::string first, std::int64_t length);
  /// Whether the position is before the end; empty where it always is.
  [[nodiscard]] std::string holds(const std::string& position) const;
  /// Declares the position at an offset in the tile, or the last at which `width` elements are before the end.
  std::string nearest(KernelWriter& kernel, const std::string& offset, std::int64_t width = 1) const;
};

/// A tile of a matrix, in the batch that the site names.
struct Window {
  Site batch;
  Span outer;
  Span inner;
};

/// One side of a product, with whatever is fused into its load.
struct Matrix {
  using Finder = std::function<plan::ValueId(const plan::Nest&)>;

  plan::ValueId value;
  Axis outer;        ///< the rows of a left factor, or the columns of a right one
  Axis inner;        ///< what is summed over
  bool along_inner;  ///< whether memory is contiguous along that

  static Matrix of(const KernelSpec& spec, const Finder& find, const Axis& outer, const Axis& inner);

  [[nodiscard]] DType type(const KernelSpec& spec) const { return spec.nest.values[value].type; }
  [[nodiscard]] const Axis& contiguous() const { return along_inner ? inner : outer; }
  /// The most elements, up to `limit`, that a GPU's work-item should read at once.
  [[nodiscard]] std::int64_t run(const KernelSpec& spec, std::int64_t limit) const;

  /// Where `width` contiguous elements at these offsets in the window are read, and the condition under which they
  /// count. Positions outside the matrix are moved inside it.
  std::pair<Site, std::string> locate(KernelWriter& kernel, const Window& window, const std::string& outer_offset,
                                      const std::string& inner_offset, std::int64_t width) const;
  /// Those elements, with zeros past the end of the inner axis.
  std::string read(Emitter& emitter, const Window& window, const std::string& outer_offset,
                   const std::string& inner_offset, std::int64_t width) const;
};

}  // namespace fusion_cache::codegen
