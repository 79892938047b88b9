#include "ir/descriptor.hpp"

#include "base/archive.hpp"
#include "base/collections.hpp"
#include "ir/graph.hpp"

namespace fusion_cache::ir {
namespace {

/// Opens every encoding, so that no other kind of record can share an ID with a descriptor.
constexpr std::uint32_t kDescriptorTag = 0x31444346;  // "FCD1"

}  // namespace

bool Node::reduces(std::size_t axis) const {
  return std::find(integers.begin() + 1, integers.end(), static_cast<std::int64_t>(axis)) != integers.end();
}

bool Condition::holds(std::span<const std::int64_t> symbols) const {
  const std::int64_t a = left.evaluate(symbols);
  const std::int64_t b = right.evaluate(symbols);
  return kind == Kind::Equal ? a == b : a <= b;
}

std::string Descriptor::encoded() const { return encode(kDescriptorTag, symbol_count, nodes, outputs); }

Descriptor Descriptor::decoded(std::string_view bytes) {
  std::uint32_t tag = 0;
  Descriptor stored;
  Reader reader(bytes);
  reader(tag);
  if (tag != kDescriptorTag) refuse("stored data is not a descriptor");
  reader(stored.symbol_count, stored.nodes, stored.outputs);
  if (stored.symbol_count > kMaxSymbols) refuse("a descriptor has more than {} named dimensions", kMaxSymbols);

  Shape symbols;
  for (std::size_t i = 0; i < stored.symbol_count; ++i) symbols.push_back(Size::symbol(i));
  Graph graph;
  for (Node& node : stored.nodes) {
    node.sizes = substitute(node.sizes, symbols);
    graph.add(std::move(node));
  }
  Descriptor descriptor = graph.finish(stored.outputs).descriptor;
  if (descriptor.encoded() != bytes) refuse("a stored descriptor is not in canonical form");
  return descriptor;
}

}  // namespace fusion_cache::ir
