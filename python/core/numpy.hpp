// NumPy's types, numbers and arrays, through its Python interface and the buffer protocol.

#pragma once

#include <span>

#include "bindings.hpp"
#include "fusion_cache/cache.hpp"

namespace fusion_cache::python {

struct NumPy {
  static const NumPy& get();

  nb::handle ndarray;
  nb::handle generic;
  nb::handle dtype;
  nb::handle empty;
  nb::handle asarray;
  nb::handle require;
};

/// `bf16` needs the package ml_dtypes.
nb::handle dtype_object(DType type);
/// Of anything that `numpy.dtype` takes. Refuses a type that fusions lack.
DType type_from(nb::handle dtype);

/// Of a Python or NumPy number.
Scalar scalar_from(nb::handle number);
nb::object number_object(const Scalar& scalar);
nb::tuple shape_object(std::span<const std::int64_t> shape);

/// The memory of an array, which stays in place for as long as this lives. It is made and destroyed with the GIL.
class HostArray {
 public:
  /// Copies an array that is not contiguous, aligned and in this machine's byte order, unless it `is_written`.
  explicit HostArray(nb::handle array, bool is_written = false);
  ~HostArray() { PyBuffer_Release(&buffer_); }
  HostArray(const HostArray&) = delete;
  HostArray& operator=(const HostArray&) = delete;

  [[nodiscard]] DType type() const { return type_; }
  [[nodiscard]] Extents shape() const {
    return std::span<const std::int64_t>(buffer_.shape, static_cast<std::size_t>(buffer_.ndim));
  }
  [[nodiscard]] std::span<char> memory() const {
    return {static_cast<char*>(buffer_.buf), static_cast<std::size_t>(buffer_.len)};
  }
  [[nodiscard]] std::string_view bytes() const { return {memory().data(), memory().size()}; }

 private:
  DType type_{};
  Py_buffer buffer_{};
};

}  // namespace fusion_cache::python
