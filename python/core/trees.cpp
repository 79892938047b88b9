#include "trees.hpp"

#include "base/fail.hpp"
#include "numpy.hpp"

namespace fusion_cache::python {

Container container_of(nb::handle value, int depth) {
  if (depth > kMaxTreeDepth) refuse("tuples, lists and dicts can nest at most {} deep", kMaxTreeDepth);
  if (PyTuple_CheckExact(value.ptr())) return Container::Tuple;
  if (PyList_CheckExact(value.ptr())) return Container::List;
  if (PyDict_Check(value.ptr())) return Container::Dict;
  return PyTuple_Check(value.ptr()) && nb::hasattr(value, "_fields") ? Container::NamedTuple : Container::None;
}

nb::object map_leaves(const std::function<nb::object(nb::handle)>& function, nb::handle tree, int depth) {
  const Container container = container_of(tree, depth);
  if (container == Container::None) return function(tree);
  if (container == Container::Dict) {
    nb::object copy = tree.attr("copy")();
    for (const nb::handle key : tree) copy[key] = map_leaves(function, tree[key], depth + 1);
    return copy;
  }
  nb::list items;
  for (const nb::handle item : tree) items.append(map_leaves(function, item, depth + 1));
  if (container == Container::List) return items;
  return container == Container::Tuple ? nb::tuple(items) : tree.type()(*items);
}

std::optional<frontend::TraceInput> number_input(nb::handle leaf) {
  if (PyFloat_CheckExact(leaf.ptr())) return {{DType::F64, false, true, {}, scalar_from(leaf)}};
  if (std::int64_t whole = 0; PyLong_CheckExact(leaf.ptr()) && nb::try_cast(leaf, whole))
    return {{DType::I64, false, true, {}, whole}};
  if (PyUnicode_Check(leaf.ptr()) ||
      PyType_IsSubtype(Py_TYPE(leaf.ptr()), reinterpret_cast<PyTypeObject*>(NumPy::get().generic.ptr())) == 0)
    return std::nullopt;
  return {{type_from(leaf.attr("dtype")), false, false, {}, scalar_from(leaf)}};
}

}  // namespace fusion_cache::python
