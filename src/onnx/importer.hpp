#pragma once

#include "definition/definition.hpp"
#include "onnx/reader.hpp"

namespace fusion_cache::onnx {

/// What is known before a launch.
struct Given {
  /// They are compiled in only where the model's shape arithmetic cannot be followed with names, where one is 0, or
  /// where they need a stand-in.
  std::map<std::string, std::int64_t> dimensions = {};
  /// Their shapes stand in for `dimensions`. Their values count only where an operator takes them as axes or a shape.
  std::map<std::string, definition::Array> inputs = {};
};

/// Throws `Unsupported`, with all that the importer lacks of a model that has no functions.
void check_support(const Model& model);

/// The whole model as one fusion, whose inputs are the model's and then its weights.
std::shared_ptr<definition::Definition> import_model(Model model, const std::string& name, const Given& given);
std::shared_ptr<definition::Definition> import_file(const std::string& path, const Given& given);

}  // namespace fusion_cache::onnx
