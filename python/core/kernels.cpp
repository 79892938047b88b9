// Hand-written kernels.

#include "api/access.hpp"
#include "base/collections.hpp"
#include "fusion_cache/kernel.hpp"
#include "numpy.hpp"

namespace fusion_cache::python {
namespace {

using namespace nb::literals;
using Texts = std::vector<std::string>;

/// Sizes and parameters may be numbers or expressions.
Texts texts_of(const nb::iterable& items) {
  if (nb::isinstance<nb::str>(items)) return {nb::cast<std::string>(items)};
  Texts texts;
  for (const nb::handle item : items) texts.emplace_back(nb::str(item).c_str());
  return texts;
}

struct PyKernelBuilder {
  KernelBuilder builder;
  std::shared_ptr<PyObject> reference = {};
};

/// For an owner that may be copied and destroyed without the GIL.
std::shared_ptr<PyObject> shared_with_threads(nb::object object) {
  return {object.release().ptr(), [](PyObject* last) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire held;
            Py_DECREF(last);
          }};
}

/// The callback gets copies, so it may keep them.
void call_reference(nb::handle reference, const ir::Signature& signature,
                    std::span<const std::span<const std::byte>> inputs, std::span<const std::span<std::byte>> outputs,
                    std::span<const std::int64_t> sizes) {
  const nb::gil_scoped_acquire held;
  try {
    nb::list arrays;
    for (std::size_t i = 0; i < signature.tensor_count(); ++i) {
      const ir::TensorType& tensor = signature.tensor(i);
      arrays.append(NumPy::get().empty(shape_object(evaluate(tensor.shape, sizes)), dtype_object(tensor.type)));
      const HostArray host(arrays[i], true);
      std::memcpy(host.memory().data(), i < inputs.size() ? inputs[i].data() : outputs[i - inputs.size()].data(),
                  host.memory().size());
    }
    reference(*arrays);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const HostArray host(arrays[inputs.size() + i]);
      std::memcpy(outputs[i].data(), host.memory().data(), std::min(host.memory().size(), outputs[i].size()));
    }
  } catch (const nb::python_error& error) {
    refuse("the reference of {} failed: {}", signature.name, error.what());
  }
}

Fusion finished(PyKernelBuilder& self) {
  if (!self.reference) return self.builder.finish();
  const auto signature = std::make_shared<ir::Signature>();
  self.builder.reference([reference = self.reference, signature](auto inputs, auto outputs, auto sizes) {
    call_reference(reference.get(), *signature, inputs, outputs, sizes);
  });
  Fusion fusion = self.builder.finish();
  *signature = detail::Access::definition(fusion).signature();
  return fusion;
}

/// A method that gives its builder back.
template <class... Arguments>
auto chained(void (*step)(KernelBuilder&, Arguments...)) {
  return [step](nb::pointer_and_handle<PyKernelBuilder> self, Arguments... arguments) {
    step(self.p->builder, arguments...);
    return nb::borrow(self.h);
  };
}

template <auto kDeclare>
void declare_read(KernelBuilder& builder, const std::string& name, nb::handle dtype, const nb::iterable& shape,
                  nb::handle sample) {
  std::optional<HostArray> host;
  if (!sample.is_none()) host.emplace(NumPy::get().asarray(sample, dtype));
  (builder.*kDeclare)(name, type_from(dtype), texts_of(shape),
                      host ? std::as_bytes(host->memory()) : std::span<const std::byte>());
}

}  // namespace

void bind_kernels(nb::module_& module) {
  using B = KernelBuilder;
  using Text = const std::string&;
  using Items = const nb::iterable&;
  const nb::tuple none;
  nb::class_<PyKernelBuilder>(module, "KernelBuilder", "Describes a hand-written OpenCL kernel, as the C++ class does.")
      .def(
          "__init__",
          [](PyKernelBuilder* self, Text name, Text source, Text options) {
            new (self) PyKernelBuilder{{name, source, options}};
          },
          "name"_a, "source"_a, "options"_a = "")
      .def("parameter", chained(+[](B& b, Text name, Items values) { b.text_parameter(name, texts_of(values)); }),
           "name"_a, "values"_a)
      .def("constraint", chained(+[](B& b, Text expression) { b.constraint(expression); }), "expression"_a)
      .def("geometry", chained(+[](B& b, Items global, Items local) { b.geometry(texts_of(global), texts_of(local)); }),
           "global_size"_a, "local_size"_a = none)
      .def("input", chained(declare_read<&B::input>), "name"_a, "dtype"_a, "shape"_a, "sample"_a.none() = nb::none())
      .def("in_out", chained(declare_read<&B::in_out>), "name"_a, "dtype"_a, "shape"_a, "sample"_a.none() = nb::none())
      .def("output", chained(+[](B& b, Text name, nb::handle dtype, Items shape) {
             b.output(name, type_from(dtype), texts_of(shape));
           }),
           "name"_a, "dtype"_a, "shape"_a)
      .def("temporary", chained(+[](B& b, Text name, nb::handle dtype, Items shape) {
             b.temporary(name, type_from(dtype), texts_of(shape));
           }),
           "name"_a, "dtype"_a, "shape"_a)
      .def("scalar", chained(+[](B& b, Text name, nb::handle dtype, nb::handle value) {
             b.scalar(name, type_from(dtype), scalar_from(value));
           }),
           "name"_a, "dtype"_a, "default"_a)
      .def("size", chained(+[](B& b, nb::handle dtype, Text expression) { b.size(type_from(dtype), expression); }),
           "dtype"_a, "expression"_a)
      .def("local_memory",
           chained(+[](B& b, Text name, nb::handle bytes) { b.local_memory(name, nb::str(bytes).c_str()); }), "name"_a,
           "bytes"_a)
      .def("generator", chained(+[](B& b, Text expression) { b.generator(expression); }), "expression"_a)
      .def("unchecked", chained(+[](B& b) { b.unchecked(); }))
      .def("stage", chained(+[](B& b, Text kernel, Items arguments, Items global, Items local) {
             b.stage(kernel, texts_of(arguments), texts_of(global), texts_of(local));
           }),
           "kernel"_a, "arguments"_a, "global_size"_a, "local_size"_a = none)
      .def("tolerance", chained(+[](B& b, double relative) { b.tolerance(relative); }), "relative"_a)
      .def(
          "reference",
          [](nb::pointer_and_handle<PyKernelBuilder> self, const nb::callable& function) {
            self.p->reference = shared_with_threads(function);
            return nb::borrow(self.h);
          },
          "function"_a, "`function(*inputs, *outputs)` fills the outputs, which candidates must match.")
      .def("finish", finished);
}

}  // namespace fusion_cache::python
