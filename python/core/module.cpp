#include "bindings.hpp"
#include "fusion_cache/error.hpp"

namespace fusion_cache::python {
namespace {

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    constexpr std::array kClasses{"BadInputError", "DeviceError", "StorageError", "MissError", "TuningError"};
    const nb::object type =
        nb::module_::import_("fusion_cache._errors").attr(kClasses.at(static_cast<std::size_t>(error.kind())));
    // A message may quote a file that is not UTF-8.
    PyErr_Format(type.ptr(), "%s", error.what());
  }
}

}  // namespace
}  // namespace fusion_cache::python

NB_MODULE(_core, module) {
  using namespace fusion_cache::python;
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("__version__") = FUSION_CACHE_VERSION;
  bind_fusions(module);
  bind_cache(module);
  bind_kernels(module);
  bind_tracing(module);
  bind_dispatch(module);
}
