#pragma once

// What all of the layer's hooks share.

#include <CL/cl_layer.h>

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "opencl/handle.hpp"

namespace fusion_cache::layer {

/// The layer below, or the driver.
inline cl_icd_dispatch next{};
/// The layer's own calls come back to it through the loader, and must go straight on.
inline thread_local bool is_inside = false;
/// Whether this thread is in one of the program's callbacks, which must return promptly.
inline thread_local bool is_in_callback = false;

using Devices = std::vector<cl_device_id>;
using Notify = void (*)(cl_program, void*);

// Each replaces some entries of a copy of `next`.
void hook_builds(cl_icd_dispatch& table);
void hook_queries(cl_icd_dispatch& table);
void hook_callbacks(cl_icd_dispatch& table);
/// It goes on top of the others, and only under `exec --capture`.
void hook_capture(cl_icd_dispatch& table);

/// In one write, so that processes can share the file. It does nothing where the file is missing.
void append_to(const std::string& path, std::string_view lines);
/// Appends a line to the journal, where there is one.
void note(std::string_view event, std::string_view reason = "");
void warn(std::string_view message);

/// Does the layer's part of a call. False where it did not, or failed; the driver's own answer then stands.
template <class Work>
bool intervene(const Work& work) noexcept {
  if (is_inside) return false;
  is_inside = true;
  try {
    work();
  } catch (const std::exception& error) {
    warn(error.what());
    return is_inside = false;
  }
  is_inside = false;
  return true;
}

/// Calls one of the program's callbacks. The driver may do so in the midst of the layer's own work.
template <class Callback, class... Arguments>
void call_back(Callback callback, Arguments... arguments) {
  const bool was_inside = std::exchange(is_inside, false);
  const bool was_in_callback = std::exchange(is_in_callback, true);
  callback(arguments...);
  is_in_callback = was_in_callback;
  is_inside = was_inside;
}

/// Where the answer to a query goes.
struct Reply {
  std::size_t room;
  void* value;
  std::size_t* size;

  [[nodiscard]] cl_int bytes(std::string_view answer) const;
};

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T[1])};
}

/// A property that is an array.
template <class T, class Query, class... Args>
std::vector<T> list_info(Query query, Args... args) {
  constexpr std::string_view kWhat = "asking the OpenCL driver for a list";
  std::size_t size = 0;
  opencl::check(query(args..., 0, nullptr, &size), kWhat);
  std::vector<T> items(size / sizeof(T[1]));
  if (size > 0) opencl::check(query(args..., size, items.data(), nullptr), kWhat);
  return items;
}

/// Whether they are the same device, or one is a part of the other. PoCL reports a sub-device as its root.
bool are_related(cl_device_id one, cl_device_id other);
bool has_ended(const opencl::Event& event);

}  // namespace fusion_cache::layer
