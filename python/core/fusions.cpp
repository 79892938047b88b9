// Fusions from files and bytes, and ONNX models.

#include <fmt/format.h>

#include "api/access.hpp"
#include "base/collections.hpp"
#include "fusion_cache/onnx.hpp"
#include "interrupts.hpp"
#include "launch.hpp"

namespace fusion_cache::python {
namespace {

using namespace nb::literals;

nb::list run_model(const OnnxModel& model, nb::handle cache, const nb::tuple& inputs) {
  Launch launch;
  for (const nb::handle input : inputs) launch.add_input(input, place_of(input).value_or(Place::Host));
  launch.use(cache);
  const auto shapes = launch.input_shapes();
  nb::list outputs = launch.make_outputs(detail::Access::definition(model.fusion()).signature(),
                                         interruptibly([&] { return model.output_shapes(shapes); }));
  launch.run(model.fusion(), [&](Cache& through, std::span<const TensorView> in, std::span<const TensorView> out,
                                 const LaunchOptions& options) {
    model.launch(through, {in.begin(), in.end()}, {out.begin(), out.end()}, options);
  });
  return outputs;
}

void bind_models(nb::module_& module) {
  nb::class_<OnnxModel>(module, "OnnxModel")
      .def("__init__",
           [](OnnxModel* self, PyCache& cache, const std::filesystem::path& file,
              const std::map<std::string, std::int64_t>& dimensions,
              const std::map<std::string, std::vector<std::int64_t>>& constant_inputs) {
             interruptibly([&] { new (self) OnnxModel(cache.cache(), file, {dimensions, constant_inputs}); });
           })
      .def_prop_ro("fusion", &OnnxModel::fusion, nb::rv_policy::copy)
      .def_prop_ro("inputs", &OnnxModel::inputs)
      .def("run", run_model);
}

}  // namespace

void bind_fusions(nb::module_& module) {
  using Port = Fusion::Port;
  nb::class_<Port>(module, "Port", "An input, an output or a scalar of a fusion.")
      .def_ro("name", &Port::name)
      .def_ro("shape", &Port::shape)
      .def_prop_ro("dtype", [](const Port& self) { return dtype_object(self.type); })
      .def_prop_ro(
          "default",
          [](const Port& self) { return self.default_value ? number_object(*self.default_value) : nb::none(); })
      .def("__repr__", [](const Port& self) {
        return fmt::format("{}: {}[{}]", self.name, name_of(self.type), fmt::join(self.shape, ", "));
      });

  const auto serialized = [](const Fusion& self) {
    const std::string bytes = self.serialize();
    return nb::bytes(bytes.data(), bytes.size());
  };
  const auto deserialized = [](const nb::bytes& bytes) { return Fusion::deserialize({bytes.c_str(), bytes.size()}); };
  nb::class_<Fusion>(module, "Fusion", "Something to launch: fused tensor operations, or a hand-written kernel.")
      .def_prop_ro("name", &Fusion::name)
      .def_prop_ro("id", &Fusion::id)
      .def_prop_ro("inputs", &Fusion::inputs)
      .def_prop_ro("outputs", &Fusion::outputs)
      .def_prop_ro("scalars", &Fusion::scalars)
      .def_prop_ro("dimensions", &Fusion::dimensions)
      .def_prop_ro("text", &Fusion::text, "As a `.fuse` function; for a hand-written kernel, its source.")
      .def("serialize", serialized)
      .def_static("deserialize", deserialized)
      .def("__getstate__", serialized)
      .def("__setstate__", [=](Fusion* self, const nb::bytes& bytes) { new (self) Fusion(deserialized(bytes)); })
      .def("__repr__",
           [](const Fusion& self) { return fmt::format("<fusion_cache.Fusion {} {}>", self.name(), self.id()); });

  using Released = nb::call_guard<nb::gil_scoped_release>;
  module.def(
      "parse_fusions",
      [](const std::string& text, const std::string& file_name) { return parse_fusions(text, file_name); }, "text"_a,
      "file_name"_a = "<text>", Released(), "The fusions in text of the `.fuse` language.");
  module.def("load_fusions", load_fusions, "file"_a, Released(),
             "The fusions of a `.fuse` file, or the kernel of a T1 file.");
  module.def(
      "load_fusion", [](const std::filesystem::path& file, const std::string& name) { return load_fusion(file, name); },
      "file"_a, "name"_a, Released());
  bind_models(module);
}

}  // namespace fusion_cache::python
