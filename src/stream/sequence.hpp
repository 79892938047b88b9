#pragma once

#include "runtime/draft.hpp"
#include "stream/step.hpp"

namespace fusion_cache::stream {

/// Where a pending operation gets an operand.
struct Source {
  enum class Kind : std::uint8_t { Result, Input, Scalar, Constant };
  Kind kind;
  std::size_t index = 0;
};

/// The pending operations, in order.
struct Sequence {
  struct Item {
    const Step* step;
    std::size_t first_source;
  };
  std::vector<Item> items;
  std::vector<Source> sources;

  [[nodiscard]] std::span<const Source> sources_of(const Item& item) const {
    return std::span(sources).subspan(item.first_source, item.step->operands.size());
  }
};

/// A sequence as one fusion, and which of its inputs and scalars that takes.
struct Fused {
  runtime::Case launch;
  std::vector<std::size_t> inputs;
  std::vector<std::size_t> scalars;
};

/// `outputs` are the positions of the operations whose results are wanted.
Fused fuse(const Sequence& sequence, const std::vector<std::size_t>& outputs);

}  // namespace fusion_cache::stream
