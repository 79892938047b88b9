// The extension module `fusion_cache._core`. Each function adds its classes.

#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace fusion_cache::python {

namespace nb = nanobind;

void bind_fusions(nb::module_& module);
void bind_cache(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_tracing(nb::module_& module);
void bind_dispatch(nb::module_& module);

}  // namespace fusion_cache::python
