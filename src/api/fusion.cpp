#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "definition/stand_in.hpp"
#include "frontend/definitions.hpp"

namespace fusion_cache {
namespace {

using detail::Access;

const ir::Signature& signature_of(const Fusion& fusion) { return Access::definition(fusion).signature(); }

std::vector<Fusion::Port> ports_of(const std::vector<ir::TensorType>& tensors,
                                   const std::vector<std::string>& dimensions) {
  return mapped(tensors, [&](const ir::TensorType& tensor) {
    return Fusion::Port{tensor.name, tensor.type, mapped(tensor.shape, [&](const ir::Size& size) {
                          return size.unclamped().to_string(dimensions);
                        })};
  });
}

Fusion::Port port_of(const ir::ScalarType& scalar) {
  Fusion::Port port{scalar.name, scalar.type};
  if (scalar.default_value) port.default_value = ir::scalar_from(*scalar.default_value, scalar.type);
  return port;
}

}  // namespace

const std::string& Fusion::name() const { return Access::definition(*this).title(); }
std::string Fusion::id() const { return Access::definition(*this).id().hex(); }
std::vector<Fusion::Port> Fusion::inputs() const { return ports_of(signature_of(*this).inputs, dimensions()); }
std::vector<Fusion::Port> Fusion::outputs() const { return ports_of(signature_of(*this).outputs, dimensions()); }
std::vector<Fusion::Port> Fusion::scalars() const { return mapped(signature_of(*this).scalars, port_of); }
const std::vector<std::string>& Fusion::dimensions() const { return signature_of(*this).dimensions; }
std::string Fusion::text() const { return frontend::text_of(Access::definition(*this)); }
std::string Fusion::serialize() const { return Access::definition(*this).encoded(); }

Fusion Fusion::deserialize(std::string_view bytes) { return Access::fusion(frontend::decode_definition(bytes)); }

std::vector<std::vector<std::int64_t>> Fusion::output_shapes(
    const std::vector<std::vector<std::int64_t>>& input_shapes) const {
  const ir::Signature& signature = signature_of(*this);
  if (input_shapes.size() != signature.inputs.size())
    refuse("{} takes {}, but got {}", name(), counted(signature.inputs.size(), "input"), input_shapes.size());
  std::vector<std::int64_t> sizes(signature.dimensions.size(), -1);
  const auto shapes = mapped(input_shapes, [](const auto& shape) { return std::optional(std::span(shape)); });
  const definition::Sized chosen = resolve(Access::shared(*this), shapes, std::move(sizes));
  return mapped(chosen.definition->signature().outputs,
                [&](const ir::TensorType& output) { return evaluate(output.shape, chosen.sizes); });
}

std::vector<Fusion> parse_fusions(std::string_view text, const std::string& file_name) {
  return mapped(frontend::parse_definitions(text, file_name), Access::fusion);
}

std::vector<Fusion> load_fusions(const std::filesystem::path& file) {
  return mapped(frontend::read_definitions(file), Access::fusion);
}

Fusion load_fusion(const std::filesystem::path& file, std::string_view name) {
  const std::vector<Fusion> fusions = load_fusions(file);
  const auto names = mapped(fusions, [](const Fusion& fusion) { return fusion.name(); });
  if (!contains(names, name)) refuse("{} has no fusion '{}'{}", file.string(), name, suggestion(name, names));
  return fusions[position_of(names, name)];
}

}  // namespace fusion_cache
