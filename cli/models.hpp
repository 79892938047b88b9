#pragma once

// The files that need the optional ONNX importer.

#include <map>

#include "commands.hpp"
#include "definition/definition.hpp"
#include "frontend/npy.hpp"

namespace fusion_cache::cli {

/// A `.npy` file, or an ONNX tensor in a `.pb` file.
definition::Array read_array(const std::string& path);

/// The fusions of a `.fuse`, T1 or `.onnx` file. A model may need the sizes of `--dim` and the values of `--input`.
std::vector<definition::SharedDefinition> read_any_definitions(const std::string& path, const Arguments& arguments);

}  // namespace fusion_cache::cli
