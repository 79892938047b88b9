#include "numpy.hpp"

#include "base/fail.hpp"
#include "frontend/fuse/value.hpp"

namespace fusion_cache::python {
namespace {

/// By the types' numbers less one. They are kept to the end of the process.
std::array<nb::handle, ir::kTypeTraits.size()>& known_dtypes() {
  static std::array<nb::handle, ir::kTypeTraits.size()> dtypes;
  return dtypes;
}

}  // namespace

const NumPy& NumPy::get() {
  static const NumPy kNumPy = [] {
    const nb::module_ numpy = nb::module_::import_("numpy");
    const auto kept = [&](const char* name) { return nb::getattr(numpy, name).release(); };
    return NumPy{kept("ndarray"), kept("generic"), kept("dtype"), kept("empty"), kept("asarray"), kept("require")};
  }();
  return kNumPy;
}

nb::handle dtype_object(DType type) {
  constexpr std::array kCodes{"?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "bfloat16", "f4", "f8"};
  const std::size_t row = static_cast<std::size_t>(type) - 1;
  nb::handle& known = known_dtypes().at(row);
  if (known.is_valid()) return known;
  if (type == DType::BF16) nb::module_::import_("ml_dtypes");
  return known = NumPy::get().dtype(kCodes.at(row)).release();
}

DType type_from(nb::handle dtype) {
  for (const ir::TypeTraits& traits : ir::kTypeTraits) {
    if (known_dtypes().at(static_cast<std::size_t>(traits.type) - 1).is(dtype)) return traits.type;
  }
  const auto name = nb::cast<std::string>(NumPy::get().dtype(dtype).attr("name"));
  const std::optional<DType> type = frontend::type_called(name);
  if (!type) refuse("the type {} is not supported; there are bool, the integers, and floats of up to 64 bits", name);
  dtype_object(*type);
  return *type;
}

Scalar scalar_from(nb::handle number) {
  if (PyBool_Check(number.ptr())) return number.is(Py_True);
  if (PyFloat_Check(number.ptr())) return PyFloat_AsDouble(number.ptr());
  if (nb::isinstance(number, NumPy::get().generic))
    return ir::is_float(type_from(number.attr("dtype"))) ? Scalar(nb::cast<double>(nb::float_(number)))
                                                         : scalar_from(number.attr("item")());
  if (!PyLong_Check(number.ptr())) refuse("expected a number, but got {}", nb::inst_name(number).c_str());
  if (std::int64_t whole = 0; nb::try_cast(number, whole)) return whole;
  if (std::uint64_t whole = 0; nb::try_cast(number, whole)) return whole;
  return nb::cast<double>(nb::float_(number));
}

nb::object number_object(const Scalar& scalar) {
  return std::visit([](auto number) { return nb::cast(number); }, scalar.number());
}

nb::tuple shape_object(std::span<const std::int64_t> shape) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(shape)));
  for (Py_ssize_t axis = 0; const std::int64_t size : shape)
    PyTuple_SetItem(tuple.ptr(), axis++, PyLong_FromLongLong(size));
  return tuple;
}

HostArray::HostArray(nb::handle array, bool is_written) {
  const NumPy& numpy = NumPy::get();
  nb::object plain = nb::borrow(array);
  if (!array.type().is(numpy.ndarray)) {
    if (nb::isinstance(array, numpy.ndarray) && (nb::hasattr(array, "mask") || nb::hasattr(array, "getA")))
      refuse("{} has arithmetic of its own; pass a plain array", nb::inst_name(array).c_str());
    if (is_written && !nb::isinstance(array, numpy.ndarray)) refuse("an output must be an array");
    plain = numpy.asarray(array);
  }
  const nb::object dtype = plain.attr("dtype");
  type_ = type_from(dtype);
  const nb::handle native = dtype_object(type_);
  const int flags = PyBUF_C_CONTIGUOUS | (is_written ? PyBUF_WRITABLE : 0);
  if ((dtype.is(native) || dtype.equal(native)) && PyObject_GetBuffer(plain.ptr(), &buffer_, flags) == 0) {
    if (reinterpret_cast<std::uintptr_t>(buffer_.buf) % size_of(type_) == 0) return;
    PyBuffer_Release(&buffer_);
  }
  PyErr_Clear();
  if (is_written) refuse("an output in a NumPy array must be writable and contiguous, in this machine's byte order");
  if (PyObject_GetBuffer(numpy.require(plain, native, "CA").ptr(), &buffer_, flags) != 0) throw nb::python_error();
}

}  // namespace fusion_cache::python
