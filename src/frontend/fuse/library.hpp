// NumPy's and PyTorch's functions, for files and for traces. They are written in the language, in `frontend/library`.

#pragma once

#include "frontend/fuse/context.hpp"
#include "frontend/fuse/syntax.hpp"

namespace fusion_cache::frontend {

/// The files of the library, in the order of their names. A function of one calls its own file's, or else a common one.
enum class Section : std::uint8_t { Common, NumPy, Python, Torch };
std::vector<std::string_view> library_texts();

struct LibraryFunction {
  const Function* function;
  Section section;
};

/// In the section, or else among the common ones.
std::optional<LibraryFunction> find_in_library(Section section, const std::string& name);
/// Of the functions that `find_in_library` gives and users may call, without their `prefix`.
std::vector<std::string> library_names(Section section, std::string_view prefix = "");

/// A module whose functions can be called.
struct KnownModule {
  std::string_view path;
  Section section;
  Library library;
  std::string_view prefix;  ///< of its functions' names in the section
};

const KnownModule* find_module(std::string_view path);
/// The whole name of the module that people mean by `np` or `F`, where they have not imported it.
std::optional<std::string> customary_module(std::string_view name);
/// The library that a module or one of its members belongs to.
Library library_of(std::string_view path);
/// Of the library's functions, those that NumPy's arrays have as methods.
const std::vector<std::string>& numpy_methods();

}  // namespace fusion_cache::frontend
