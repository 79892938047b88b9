#pragma once

// What the C functions of the library and of the importer share.

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "fusion_cache/cache.hpp"
#include "fusion_cache/fusion_cache.h"

struct fc_cache {
  fusion_cache::Cache cache;
};

struct fc_fusion {
  fusion_cache::Fusion fusion;
  std::string id = fusion.id();
  std::vector<fusion_cache::Fusion::Port> scalars = fusion.scalars();
};

namespace fusion_cache::detail {

/// Gives the status of the exception that is being handled, and keeps its message. It is exported for the importer.
FUSION_CACHE_API fc_status status_of_exception() noexcept;

template <class Work>
fc_status guarded(const Work& work) noexcept {
  try {
    work();
    return FC_OK;
  } catch (...) {
    return status_of_exception();
  }
}

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) refuse("'{}' is null", name);
  return pointer;
}

template <class T>
std::span<T> items(T* first, std::size_t count, std::string_view name) {
  return {count == 0 ? first : required(first, name), count};
}

inline std::vector<TensorView> views_of(const fc_tensor* tensors, std::size_t count, std::string_view name) {
  return mapped(items(tensors, count, name), [](const fc_tensor& tensor) -> TensorView {
    return {tensor.buffer, items(tensor.shape, tensor.rank, "shape"), tensor.offset,
            std::span(tensor.strides, tensor.strides != nullptr ? tensor.rank : 0)};
  });
}

inline LaunchOptions ordered_by(const cl_event* wait_for, std::size_t count, cl_event* done) {
  const std::span events = items(wait_for, count, "wait_for");
  return {.wait_for = {events.begin(), events.end()}, .done = done};
}

}  // namespace fusion_cache::detail
