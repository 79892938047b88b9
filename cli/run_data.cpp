#include "run_data.hpp"

#include <set>

#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "build/own_data.hpp"
#include "definition/stand_in.hpp"
#include "frontend/npy.hpp"
#include "models.hpp"
#include "output.hpp"
#include "selection.hpp"

namespace fusion_cache::cli {
namespace {

definition::Array read_input(const std::string& path, const ir::TensorType& tensor) {
  definition::Array array = read_array(path);
  if (tensor.type == DType::BF16 && array.type == DType::F32) return frontend::converted(array, DType::BF16);
  if (array.type != tensor.type) {
    refuse("{} holds {}, but input '{}' is {}{}", path, name_of(array.type), tensor.name, name_of(tensor.type),
           tensor.type == DType::BF16 ? ", which travels as f32" : "");
  }
  return array;
}

std::optional<Scalar> parse_scalar(const std::string& text) {
  if (lowercase(text) == "true" || lowercase(text) == "false") return lowercase(text) == "true";
  const std::string_view digits = std::string_view(text).substr(text.starts_with('+') ? 1 : 0);
  if (const auto whole = parse_number<std::uint64_t>(digits)) return *whole;
  if (const auto negative = parse_number<std::int64_t>(digits); negative && *negative != 0) return *negative;
  if (const auto real = parse_number<double>(digits)) return *real;
  return std::nullopt;
}

/// Names that are safe as they are keep their place. The others grow until they are free.
std::vector<std::string> file_stems(const std::vector<std::string>& names) {
  std::set<std::string> taken(names.begin(), names.end());
  return mapped(names, [&](const std::string& name) {
    std::string stem = name;
    std::ranges::replace_if(
        stem, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
    if (stem == name || taken.insert(stem).second) return stem;
    std::string numbered;
    for (int number = 2; !taken.insert(numbered = fmt::format("{}_{}", stem, number)).second;) ++number;
    print_warning(fmt::format("output '{}' goes to {}.npy, since {}.npy is taken", name, numbered, stem));
    return numbered;
  });
}

}  // namespace

runtime::Case read_inputs(const definition::SharedDefinition& definition, const Arguments& arguments,
                          GivenArrays& arrays) {
  const ir::Signature& signature = definition->signature();
  // A hand-written kernel may read its outputs too.
  const std::size_t readable = definition->own_kernel() != nullptr
                                   ? signature.tensor_count()
                                   : signature.inputs.size() - definition->weights.size();
  const auto names = tabulated(readable, [&](std::size_t i) { return signature.tensor(i).name; });
  std::vector<std::optional<std::span<const std::int64_t>>> shapes(names.size());
  for (const auto& [name, path] : assignments("--input", arguments.inputs)) {
    // The importer has put these among the weights.
    if (contains(definition->defaulted_inputs, name)) continue;
    const std::size_t which = position_of(names, name);
    if (which == names.size())
      refuse("--input: {} has no input '{}'; it has {}", definition->title(), name, join(names));
    if (std::ranges::count(names, name) > 1)
      refuse("--input: {} has several arguments named '{}'", definition->title(), name);
    shapes[which] = (arrays[name] = read_input(path, signature.tensor(which))).shape;
  }
  for (const ir::TensorType& input : signature.inputs) {
    if (!arrays.contains(input.name) && !definition->weights.contains(input.name))
      refuse("{0} also needs its input '{1}'; pass --input {1}=FILE.npy", definition->title(), input.name);
  }
  const std::map<std::string, std::int64_t> given = given_dimensions(arguments, definition);
  auto sizes =
      mapped(signature.dimensions, [&](const std::string& name) { return given.contains(name) ? given.at(name) : -1; });
  const definition::Sized chosen = resolve(definition, shapes, std::move(sizes));
  return runtime::Case::of(chosen.definition, chosen.sizes);
}

std::vector<Scalar> scalars_for(const ir::Signature& signature, const Arguments& arguments) {
  const std::map<std::string, std::string> given = assignments("--scalar", arguments.scalars);
  return mapped(signature.scalars, [&](const ir::ScalarType& scalar) -> Scalar {
    if (given.contains(scalar.name)) {
      const std::optional<Scalar> value = parse_scalar(given.at(scalar.name));
      if (!value || !ir::number_from(*value, scalar.type))
        refuse("--scalar {}: '{}' is not a value of {}", scalar.name, given.at(scalar.name), name_of(scalar.type));
      return *value;
    }
    if (scalar.default_value) return ir::scalar_from(*scalar.default_value, scalar.type);
    if (!arguments.inputs.empty())
      refuse("{0} needs its scalar '{1}'; pass --scalar {1}=VALUE", signature.name, scalar.name);
    return 1;
  });
}

DeviceData::DeviceData(const opencl::Queue& queue, const runtime::Case& wanted, const GivenArrays& arrays)
    : queue_(queue),
      signature_(wanted.definition->signature()),
      inputs_(signature_.inputs.size() - wanted.definition->weights.size()) {
  if (inputs_ < signature_.inputs.size()) weights_.emplace(queue, *wanted.definition);
  const bool is_own = wanted.definition->own_kernel() != nullptr;
  const verify::TestCase described = is_own ? build::own_data(*wanted.definition, {wanted.sizes}) : verify::TestCase{};
  for (std::size_t i = 0; i < signature_.tensor_count(); ++i) {
    if (i >= inputs_ && i < signature_.inputs.size()) continue;
    const ir::TensorType& tensor = signature_.tensor(i);
    const std::int64_t bytes =
        bytes_.emplace_back((element_count(tensor.shape) * ir::bytes_of(tensor.type)).evaluate(wanted.sizes));
    cl_mem buffer = buffers_.emplace_back(queue.allocate(bytes)).get();
    views_.push_back({buffer, evaluate(tensor.shape, wanted.sizes)});
    const bool is_read = i < signature_.inputs.size() || is_own;
    if (is_read && arrays.contains(tensor.name)) {
      queue.write(buffer, 0, arrays.at(tensor.name).bytes);
    } else {
      // Outputs are filled too, since drivers allocate memory at its first use.
      std::string pattern = is_own ? described.tensors[i].pattern : std::string(is_read ? 0 : 65536, '\xFF');
      if (pattern.empty()) pattern = verify::random_pattern(tensor.type, bytes / ir::bytes_of(tensor.type), i);
      queue.repeat(buffer, bytes, pattern);
    }
    if (!is_own || !described.tensors[i].image) continue;
    const auto layout = opencl::ImageLayout::of(*described.tensors[i].image, views_.back().shape.values());
    const opencl::Image& image = images_.try_emplace(i, queue, layout, i >= inputs_).first->second;
    image.copy_from(buffer);
    views_.back().buffer = image.get();
  }
  queue.finish();
}

void DeviceData::launch(Cache& cache, const Fusion& fusion, const LaunchOptions& options) {
  const std::span<const TensorView> outputs = std::span(views_).subspan(inputs_);
  if (!weights_) return cache.launch(fusion, std::span(views_).first(inputs_), outputs, options);
  detail::Access::launch(cache, fusion, part_of(views_, 0, inputs_), outputs, options, *weights_);
}

std::map<std::string, std::string> DeviceData::write_outputs(const std::filesystem::path& folder) const {
  create_folder(folder);
  std::map<std::string, std::string> files;
  const std::vector<std::string> names = file_stems(mapped(signature_.outputs, std::mem_fn(&ir::TensorType::name)));
  for (std::size_t i = inputs_; i < views_.size(); ++i) {
    const ir::TensorType& output = signature_.outputs[i - inputs_];
    const std::string& path = files[output.name] = folder / (names[i - inputs_] + ".npy");
    const auto shape = views_[i].shape.values();
    if (images_.contains(i)) images_.at(i).copy_to(buffers_[i].get());
    write_file(path, frontend::print_npy(
                         {output.type, {shape.begin(), shape.end()}, queue_.read(buffers_[i].get(), 0, bytes_[i])}));
  }
  return files;
}

}  // namespace fusion_cache::cli
