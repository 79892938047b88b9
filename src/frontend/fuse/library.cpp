#include "frontend/fuse/library.hpp"

#include <algorithm>

namespace fusion_cache::frontend {
namespace {

constexpr auto kModules = std::to_array<KnownModule>({
    {"numpy", Section::NumPy, Library::NumPy, ""},
    {"numpy.lib", Section::NumPy, Library::NumPy, ""},
    {"numpy.lib.stride_tricks", Section::NumPy, Library::NumPy, ""},
    {"numpy.linalg", Section::NumPy, Library::NumPy, "linalg_"},
    {"scipy", Section::NumPy, Library::NumPy, "scipy_"},
    {"scipy.special", Section::NumPy, Library::NumPy, "special_"},
    {"torch", Section::Torch, Library::Torch, ""},
    {"torch.linalg", Section::Torch, Library::Torch, "linalg_"},
    {"torch.nn", Section::Torch, Library::Torch, "nn_"},
    {"torch.nn.functional", Section::Torch, Library::Torch, ""},
    {"torch.special", Section::Torch, Library::Torch, ""},
    {"math", Section::Python, Library::Unnamed, "math_"},
});

using Functions = std::map<std::string, Function, std::less<>>;

/// Each is parsed at its first use, so a file of plain names pays for none.
template <Section kSection>
const Functions& parsed() {
  static const Functions kFunctions = [] {
    Module module = parse_module(SourceText("the library", library_texts().at(static_cast<std::size_t>(kSection))));
    Functions functions;
    for (Function& function : module.functions) functions.emplace(std::string(function.name), std::move(function));
    return functions;
  }();
  return kFunctions;
}

const Functions& functions_of(Section section) {
  using enum Section;
  constexpr std::array kParsers{parsed<Common>, parsed<NumPy>, parsed<Python>, parsed<Torch>};
  return kParsers.at(static_cast<std::size_t>(section))();
}

}  // namespace

std::optional<LibraryFunction> find_in_library(Section section, const std::string& name) {
  for (const Section where : {section, Section::Common}) {
    const Functions& functions = functions_of(where);
    if (const auto found = functions.find(name); found != functions.end()) return {{&found->second, where}};
  }
  return std::nullopt;
}

std::vector<std::string> library_names(Section section, std::string_view prefix) {
  std::vector<std::string> names;
  for (const Section where : {section, Section::Common}) {
    for (const auto& [name, function] : functions_of(where)) {
      if (name.starts_with(prefix) && !name.starts_with('_') && !name.ends_with("_method"))
        names.push_back(name.substr(prefix.size()));
    }
  }
  return names;
}

const KnownModule* find_module(std::string_view path) {
  const auto* found = std::ranges::find(kModules, path, &KnownModule::path);
  return found != kModules.end() ? found : nullptr;
}

std::optional<std::string> customary_module(std::string_view name) {
  if (name == "np") return "numpy";
  if (name == "F") return "torch.nn.functional";
  if (name == "nn") return "torch.nn";
  return find_module(name) != nullptr ? std::optional(std::string(name)) : std::nullopt;
}

Library library_of(std::string_view path) {
  const KnownModule* module = find_module(path.substr(0, path.find('.')));
  return module != nullptr ? module->library : Library::Unnamed;
}

const std::vector<std::string>& numpy_methods() {
  static const std::vector<std::string> kMethods(
      {"all",   "any",      "argmax",  "argmin", "argsort",  "astype", "clip",  "copy",      "cumprod", "cumsum",
       "dot",   "diagonal", "flatten", "max",    "mean",     "min",    "prod",  "ravel",     "repeat",  "reshape",
       "round", "squeeze",  "std",     "sum",    "swapaxes", "take",   "trace", "transpose", "var"});
  return kMethods;
}

}  // namespace fusion_cache::frontend
