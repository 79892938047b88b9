#include "models.hpp"

#include "base/system.hpp"
#include "base/text.hpp"
#include "frontend/definitions.hpp"
#include "onnx/importer.hpp"
#include "selection.hpp"

namespace fusion_cache::cli {
namespace {

constexpr std::size_t kLargestArray = std::size_t{64} << 30U;
constexpr bool kHasImporter = FUSION_CACHE_HAS_ONNX != 0;

void require_importer(const std::string& path) {
  if (!kHasImporter)
    refuse("{} needs the ONNX importer; install libonnx-dev and libprotobuf-dev, and build again", path);
}

}  // namespace

definition::Array read_array(const std::string& path) {
  if (lowercase(path).ends_with(".pb")) {
    require_importer(path);
    if constexpr (kHasImporter) return onnx::read_tensor(path);
  }
  return frontend::parse_npy(read_file(path, kLargestArray), path);
}

std::vector<definition::SharedDefinition> read_any_definitions(const std::string& path, const Arguments& arguments) {
  if (lowercase(path).ends_with(".onnx")) {
    require_importer(path);
    onnx::Given given{dimension_options(arguments)};
    for (const auto& [name, file] : assignments("--input", arguments.inputs)) given.inputs[name] = read_array(file);
    if constexpr (kHasImporter) return {onnx::import_file(path, given)};
  }
  return frontend::read_definitions(path);
}

}  // namespace fusion_cache::cli
