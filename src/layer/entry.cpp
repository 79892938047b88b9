// The loader layer's entry points.

#include <atomic>

#include "fusion_cache/error.hpp"
#include "layer/chores.hpp"
#include "layer/dispatch.hpp"
#include "layer/journal.hpp"

namespace layer = fusion_cache::layer;

extern "C" {

FUSION_CACHE_API cl_int clGetLayerInfo(cl_layer_info param_name, std::size_t param_value_size, void* param_value,
                                       std::size_t* param_value_size_ret) {
  if (param_name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
  return layer::Reply{param_value_size, param_value, param_value_size_ret}.bytes(
      layer::bytes_of(cl_layer_api_version{CL_LAYER_API_VERSION_100}));
}

FUSION_CACHE_API cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch* target_dispatch,
                                    cl_uint* num_entries_ret, const cl_icd_dispatch** layer_dispatch_ret) {
  // A process may have two loaders, and the layer serves the first.
  static std::atomic<bool> is_taken = false;
  if (target_dispatch == nullptr || num_entries_ret == nullptr || layer_dispatch_ret == nullptr ||
      num_entries <= offsetof(cl_icd_dispatch, clCloneKernel) / sizeof(void*) || is_taken.exchange(true))
    return CL_INVALID_VALUE;
  *num_entries_ret = std::min<cl_uint>(num_entries, sizeof(cl_icd_dispatch) / sizeof(void*));
  std::memcpy(&layer::next, target_dispatch, *num_entries_ret * sizeof(void*));
  static cl_icd_dispatch hooked = layer::next;
  layer::hook_builds(hooked);
  layer::hook_queries(hooked);
  layer::hook_callbacks(hooked);
  layer::hook_capture(hooked);
  *layer_dispatch_ret = &hooked;
  layer::watch_for_exit();
  layer::intervene([] { layer::note(layer::kLoaded); });
  return CL_SUCCESS;
}

FUSION_CACHE_API cl_int clInitLayerWithProperties(cl_uint num_entries, const cl_icd_dispatch* target_dispatch,
                                                  cl_uint* num_entries_ret, const cl_icd_dispatch** layer_dispatch_ret,
                                                  const cl_properties* /*properties*/) {
  return clInitLayer(num_entries, target_dispatch, num_entries_ret, layer_dispatch_ret);
}
}
