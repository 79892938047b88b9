#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fusion_cache/types.hpp"

namespace fusion_cache::verify {

/// How a test lays its tensors out in their buffers.
enum class Layout : std::uint8_t {
  Plain,      ///< contiguous from the start, as a hand-written kernel needs
  Aligned,    ///< contiguous, at an offset that costs no speed
  Word,       ///< contiguous, at the least alignment that a GPU's dense variant may get
  Element,    ///< contiguous, at an odd offset
  Pitched,    ///< with aligned gaps between the rows
  Padded,     ///< at an odd offset, and with gaps between the rows, like a slice of a larger tensor
  Scattered,  ///< also with gaps between the elements, and with axes reversed and swapped
};

/// Where a tensor's elements lie in its buffer, counted in elements.
struct Placement {
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides = {};
  std::int64_t offset = 0;
  // All its elements lie between these.
  std::int64_t begin = 0;
  std::int64_t end = 0;
  bool is_contiguous = true;

  /// Tensors with different `number`s are placed differently, so that a kernel cannot use one's strides for another.
  static Placement of(std::vector<std::int64_t> shape, DType type, Layout layout, std::size_t number);

  [[nodiscard]] std::int64_t count() const;
  /// Of the element with this row-major index.
  [[nodiscard]] std::int64_t position_of(std::int64_t index) const;

  static void fields(auto& self, auto& archive) {
    archive(self.shape, self.strides, self.offset, self.begin, self.end, self.is_contiguous);
  }
};

}  // namespace fusion_cache::verify
