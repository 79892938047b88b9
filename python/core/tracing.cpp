// `frontend::Trace`, on Python's values. The tracers that NumPy calls are in _tracer.py.

#include "api/access.hpp"
#include "base/archive.hpp"
#include "base/collections.hpp"
#include "launch.hpp"
#include "trees.hpp"

namespace fusion_cache::python {
namespace {

using frontend::FuseValue;
using frontend::List;

/// A value of a trace.
struct Slot {
  ir::Operand number;
  bool is_python_number;
};

class PyTrace {
 public:
  PyTrace(const std::string& name, const std::vector<std::pair<std::string, nb::object>>& arguments) {
    Launch arrays;
    std::vector<frontend::TraceInput> inputs;
    for (const auto& [input_name, leaf] : arguments) {
      const std::optional<frontend::TraceInput> number = number_input(leaf);
      inputs.push_back(number ? *number
                              : frontend::TraceInput{arrays.add_input(leaf, place_of(leaf).value()).type, true});
    }
    arrays.give_shapes(inputs);
    trace_.emplace(name, mapped(arguments, [](const auto& argument) { return argument.first; }), inputs);
  }

  frontend::Trace& trace() { return *trace_; }
  nb::list& captured() { return captured_; }

  FuseValue value_of(nb::handle object, int depth = 0) {
    if (object.is_none()) return {};
    if (object.is(Py_Ellipsis)) return {frontend::Ellipsis{}};
    if (nb::isinstance<Slot>(object)) return {nb::cast<const Slot&>(object).number};
    if (nb::isinstance<nb::str>(object)) return {nb::cast<std::string>(object)};
    if (object.is_type() || nb::isinstance(object, NumPy::get().dtype)) return {type_from(object)};
    if (nb::isinstance<nb::slice>(object))
      return list_of(nb::make_tuple(object.attr("start"), object.attr("stop"), object.attr("step")), List::Kind::Slice,
                     depth);
    if (PyRange_Check(object.ptr())) return list_of(object, List::Kind::List, depth);
    if (const Container container = container_of(object, depth);
        container != Container::None && container != Container::Dict)
      return list_of(object, container == Container::List ? List::Kind::List : List::Kind::Tuple, depth);
    if (nb::isinstance(object, NumPy::get().generic) || place_of(object)) return constant(object);
    return trace_->number(scalar_from(object));
  }

  frontend::Arguments arguments_of(const nb::tuple& positional, const nb::dict& keywords) {
    frontend::Arguments arguments{value_of(positional).items()};
    for (const auto& [name, value] : keywords)
      arguments.keywords.emplace_back(nb::cast<std::string>(name), value_of(value));
    return arguments;
  }

  nb::object object_of(const FuseValue& value) const {
    if (const auto* slot = value.as<ir::Operand>()) {
      const std::optional<Scalar> number = trace_->python_number(*slot);
      return number ? number_object(*number) : nb::cast(Slot{*slot, trace_->is_python_number(*slot)});
    }
    if (const auto* type = value.as<DType>()) return nb::borrow(dtype_object(*type));
    if (!value.is_list()) return nb::none();
    nb::list items;
    for (const FuseValue& item : value.items()) items.append(object_of(item));
    return value.as<List>()->kind == List::Kind::List ? nb::object(items) : nb::tuple(items);
  }

 private:
  FuseValue list_of(nb::handle items, List::Kind kind, int depth) {
    std::vector<FuseValue> values;
    for (const nb::handle item : items) values.push_back(value_of(item, depth + 1));
    return FuseValue::list(std::move(values), kind);
  }

  /// An array that the function did not get as an argument. One on the host is copied now.
  FuseValue constant(nb::handle array) {
    Launch reader;
    const Launch::Tensor& tensor = reader.add_input(array, place_of(array).value_or(Place::Host));
    const std::vector<std::int64_t> shape = reader.input_shapes()[0];
    const definition::Array contents{tensor.type, shape, tensor.host ? std::string(tensor.host->bytes()) : ""};
    if (const auto spelt = tensor.host ? trace_->spelt(contents) : std::nullopt) return *spelt;
    const Hash key = tensor.host ? hash_of(tensor.type, shape, contents.bytes)
                                 : hash_of(reinterpret_cast<std::uintptr_t>(array.ptr()));
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    const FuseValue value = trace_->capture(tensor.type, shape);
    captured_.append(tensor.host ? NumPy::get().asarray(array, dtype_object(tensor.type)).attr("copy")()
                                 : nb::borrow(array));
    return known_[key] = value;
  }

  std::optional<frontend::Trace> trace_;
  nb::list captured_;
  std::map<Hash, FuseValue> known_;
};

}  // namespace

void bind_tracing(nb::module_& module) {
  using namespace nb::literals;
  using Text = const std::string&;
  nb::class_<Slot>(module, "Slot").def_ro("is_python_number", &Slot::is_python_number);
  nb::class_<frontend::Traced>(module, "Traced").def_prop_ro("fusion", [](const frontend::Traced& self) {
    return detail::Access::fusion(self.definition);
  });
  module.attr("NUMPY_METHODS") = frontend::numpy_methods();
  nb::class_<PyTrace>(module, "Trace")
      .def(nb::init<Text, const std::vector<std::pair<std::string, nb::object>>&>())
      .def_prop_ro("captured", [](PyTrace& self) { return self.captured(); })
      .def("input", [](PyTrace& self, std::size_t which) { return self.object_of(frontend::Trace::input(which)); })
      .def("operator",
           [](PyTrace& self, Text symbol, const nb::tuple& operands) {
             return self.object_of(self.trace().apply_operator(symbol, self.value_of(operands).items()));
           })
      .def("call",
           [](PyTrace& self, Text from, Text name, const nb::tuple& positional, const nb::dict& keywords) {
             return self.object_of(self.trace().call(from, name, self.arguments_of(positional, keywords)));
           })
      .def("method",
           [](PyTrace& self, Text name, const nb::tuple& positional, const nb::dict& keywords) {
             return self.object_of(self.trace().call_method(name, self.arguments_of(positional, keywords)));
           })
      .def("attribute", [](PyTrace& self, const Slot& slot,
                           Text name) { return self.object_of(self.trace().attribute({slot.number}, name)); })
      .def(
          "subscript",
          [](PyTrace& self, const Slot& slot, nb::handle index) {
            return self.object_of(self.trace().subscript({slot.number}, self.value_of(index)));
          },
          "slot"_a, "index"_a.none())
      .def(
          "with_items",
          [](PyTrace& self, const Slot& slot, nb::handle index, nb::handle value) {
            const FuseValue where = self.value_of(index);
            return self.object_of(self.trace().with_items({slot.number}, where, self.value_of(value)));
          },
          "slot"_a, "index"_a.none(), "value"_a.none())
      .def("truth", [](PyTrace& self, const Slot& slot) { return self.trace().truth({slot.number}); })
      .def("constant",
           [](PyTrace& self, const Slot& slot) { return number_object(self.trace().constant({slot.number})); })
      .def("finish",
           [](PyTrace& self, const nb::tuple& outputs) { return self.trace().finish(self.value_of(outputs).items()); });
  module.def(
      "map_leaves",
      [](const nb::callable& function, nb::handle tree) {
        return map_leaves([&](nb::handle leaf) { return function(leaf); }, tree);
      },
      "function"_a, "tree"_a.none());
  module.def(
      "is_passed_at_launch", [](nb::handle leaf) { return number_input(leaf) || place_of(leaf); }, "leaf"_a.none());
}

}  // namespace fusion_cache::python
