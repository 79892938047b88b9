#pragma once

#include "formats/definition.hpp"
#include "fusion_cache/builder.hpp"

namespace fusion_cache::detail {

/// The way between the public classes and what they hide.
struct Access {
  using SharedComposer = std::shared_ptr<ir::Composer>;

  static Fusion fusion(formats::SharedDefinition definition) { return Fusion(std::move(definition)); }
  static const formats::SharedDefinition& definition(const Fusion& fusion) {
    if (!fusion.definition_) throw Error(ErrorKind::BadInput, "this fusion was moved from");
    return fusion.definition_;
  }

  static Value value(SharedComposer composer, ir::Operand operand) {
    Value value;
    value.builder_ = std::move(composer);
    value.node_ = operand.id;
    value.is_literal_ = operand.is_literal;
    return value;
  }
  /// Null for a plain number.
  static SharedComposer composer(const Value& value) { return std::static_pointer_cast<ir::Composer>(value.builder_); }
  static ir::Operand operand(ir::Composer& composer, const Value& value) {
    if (!value.builder_) return composer.literal(value.number_);
    if (value.builder_.get() != &composer) throw Error(ErrorKind::BadInput, "values of different builders cannot meet");
    return {value.node_, value.is_literal_};
  }
};

}  // namespace fusion_cache::detail
