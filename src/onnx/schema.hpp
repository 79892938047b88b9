// Which attributes and how many inputs each supported operator has.

#pragma once

#include <string_view>
#include <vector>

#include "onnx/reader.hpp"

namespace fusion_cache::onnx {

/// Before raising it, compare `onnx.defs` for the new opsets with the schemas and the lowerings.
inline constexpr std::int64_t kNewestOpset = 29;

struct AttributeRule {
  std::string_view name;
  Attribute::Type type;
  std::vector<std::string> values = {};  ///< those that it may have; empty for any
  std::int64_t first_opset = 1;
  std::int64_t last_opset = kNewestOpset;
};

struct Schema {
  std::size_t most_inputs;
  std::vector<AttributeRule> attributes = {};
};

/// Of an operator that the importer has.
const Schema& schema_of(std::string_view op);

/// Whether the first release had the operator.
bool is_in_first_release(std::string_view op);

/// Refuses an attribute or an input that the lowering would overlook or misread.
void check_against_schema(const Node& node, std::int64_t opset);

}  // namespace fusion_cache::onnx
