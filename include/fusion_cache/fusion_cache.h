#ifndef FUSION_CACHE_FUSION_CACHE_H
#define FUSION_CACHE_FUSION_CACHE_H

/* The C interface. It follows cache.hpp, and any thread may call any function. On failure, a function leaves its
 * results alone. Strings and arrays are read only during the call, unless a comment says otherwise. */

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct fc_cache fc_cache;
typedef struct fc_fusion fc_fusion;

typedef enum fc_status {
  FC_OK = 0,
  FC_BAD_INPUT = 1,
  FC_DEVICE_ERROR = 2,
  FC_STORAGE_ERROR = 3,
  FC_MISS = 4,
  FC_TUNING_ERROR = 5,
  FC_OUT_OF_MEMORY = 6,
  FC_INTERNAL_ERROR = 7
} fc_status;

/* The cause of this thread's last failure. It is valid until the next one. */
const char* fc_last_message(void);

typedef enum fc_on_miss {
  FC_ON_MISS_COMPILE = 0,
  FC_ON_MISS_TUNE = 1,
  FC_ON_MISS_FAIL = 2,
  FC_ON_MISS_TUNE_IN_BACKGROUND = 3
} fc_on_miss;

/* Set `size` to `sizeof(fc_options)`. Zero is each other field's default. */
typedef struct fc_options {
  size_t size;
  const char* path; /* of the writable cache; "" keeps everything in memory */
  const char* const* shipped;
  size_t shipped_count;
  const unsigned char* embedded; /* must outlive the cache */
  size_t embedded_size;
  fc_on_miss on_miss;
  const char* device; /* for a cache that makes its own queue */
  void (*log)(const char* warning, void* data);
  void* log_data;
  int64_t max_bytes;        /* of the writable cache; -1 for no cap */
  double tune_seconds;      /* for a miss that is tuned */
  const char* remote;       /* its URL; "" for none, whatever FUSION_CACHE_REMOTE says */
  const char* const* trust; /* public keys, as files or as their text */
  size_t trust_count;
} fc_options;

/* Retains the queue; without one, makes its own. `options` may be null. */
fc_status fc_open(cl_command_queue queue, const fc_options* options, fc_cache** cache);
void fc_close(fc_cache* cache);
/* The cache owns these two. */
cl_command_queue fc_queue(const fc_cache* cache);
cl_context fc_context(const fc_cache* cache);

/* Set `size` to `sizeof(fc_stats)`. */
typedef struct fc_stats {
  size_t size;
  size_t compiles; /* builds from source */
  size_t loads;    /* programs made from stored binaries */
  size_t trials;
  size_t launches;
  size_t misses;
} fc_stats;

fc_status fc_get_stats(const fc_cache* cache, fc_stats* stats);

/* Makes these fusions ready to launch; with a null list, all that is stored for the device. */
fc_status fc_preload(fc_cache* cache, const fc_fusion* const* fusions, size_t count);
/* The same on another thread. A launch meanwhile waits only for what it needs. */
fc_status fc_preload_in_background(fc_cache* cache, const fc_fusion* const* fusions, size_t count);

/* The fusion of this name in `.fuse` text; the name may be null where there is only one. */
fc_status fc_parse(const char* text, const char* name, fc_fusion** fusion);
fc_status fc_find(const fc_cache* cache, const char* name_or_id, fc_fusion** fusion);
/* The fusion owns the text. */
const char* fc_fusion_id(const fc_fusion* fusion);
void fc_fusion_free(fc_fusion* fusion);

typedef struct fc_tensor {
  cl_mem buffer;
  size_t rank;
  const int64_t* shape;
  int64_t offset;         /* in elements */
  const int64_t* strides; /* in elements; null means row-major */
} fc_tensor;

/* The member that counts follows from the scalar's declared type: `real`, `natural` for u64, else `integer`. */
typedef union fc_scalar {
  double real;
  int64_t integer;
  uint64_t natural;
} fc_scalar;

/* Enqueues the fusion and returns. Scalars left out at the end take their defaults. The caller releases `done`, which
 * may be null. */
fc_status fc_launch(fc_cache* cache, const fc_fusion* fusion, const fc_tensor* inputs, size_t input_count,
                    const fc_tensor* outputs, size_t output_count, const fc_scalar* scalars, size_t scalar_count,
                    const cl_event* wait_for, size_t wait_count, cl_event* done);

/* Builds any OpenCL source through the cache. The caller releases the program. `options` may be null. */
fc_status fc_build(fc_cache* cache, const char* source, const char* options, cl_program* program);

/* ONNX models, as in onnx.hpp. For these functions, link `fusion_cache::onnx`. */

typedef struct fc_model fc_model;

typedef struct fc_dimension {
  const char* name;
  int64_t size;
} fc_dimension;

/* Set `size` to `sizeof(fc_model_options)`. */
typedef struct fc_model_options {
  size_t size;
  const fc_dimension* dimensions; /* for a model that asks for sizes; they are compiled in */
  size_t dimension_count;
} fc_model_options;

/* Copies the weights to the cache's context. `options` may be null. */
fc_status fc_model_load(const fc_cache* cache, const char* path, const fc_model_options* options, fc_model** model);
void fc_model_free(fc_model* model);
/* For `fc_preload` and `fc_fusion_id`. The model owns it. */
const fc_fusion* fc_model_fusion(const fc_model* model);

typedef struct fc_port {
  const char* name;
  const char* type; /* such as "f32" or "i64" */
  size_t element_bytes;
  size_t rank;
  const int64_t* shape; /* -1 where a launch decides */
} fc_port;

/* Null past the last one. The model owns them. */
const fc_port* fc_model_input(const fc_model* model, size_t which);
const fc_port* fc_model_output(const fc_model* model, size_t which);

/* Fills `shape`, which has room for the rank of that output. Only the inputs' shapes are read. */
fc_status fc_model_output_shape(const fc_model* model, const fc_tensor* inputs, size_t input_count, size_t which,
                                int64_t* shape);

/* As `fc_launch`, on any cache in the same context. */
fc_status fc_model_launch(fc_cache* cache, const fc_model* model, const fc_tensor* inputs, size_t input_count,
                          const fc_tensor* outputs, size_t output_count, const cl_event* wait_for, size_t wait_count,
                          cl_event* done);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
