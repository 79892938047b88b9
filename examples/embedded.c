/* A C program with its cache inside it. CMakeLists.txt warms model.fuse at build time and embeds the result. */

#include <fusion_cache/fusion_cache.h>
#include <stdio.h>
#include <stdlib.h>

#include "model_kernels.h"

enum { kRows = 128, kColumns = 1024 };

static void check(fc_status status) {
  if (status == FC_OK) return;
  (void)fprintf(stderr, "%s\n", fc_last_message());
  exit(1);
}

static cl_mem ones(const fc_cache* cache, size_t count) {
  const float one = 1;
  cl_mem buffer = clCreateBuffer(fc_context(cache), CL_MEM_READ_WRITE, count * sizeof one, NULL, NULL);
  clEnqueueFillBuffer(fc_queue(cache), buffer, &one, sizeof one, 0, count * sizeof one, 0, NULL, NULL);
  return buffer;
}

int main(void) {
  const fc_options options = {.size = sizeof options, .embedded = model_kernels, .embedded_size = model_kernels_size};
  fc_cache* cache = NULL;
  fc_fusion* bias_gelu = NULL;
  check(fc_open(NULL, &options, &cache));
  check(fc_find(cache, "bias_gelu", &bias_gelu));

  const int64_t shape[] = {kRows, kColumns};
  const fc_tensor inputs[] = {{.buffer = ones(cache, (size_t)kRows * kColumns), .rank = 2, .shape = shape},
                              {.buffer = ones(cache, kColumns), .rank = 1, .shape = shape + 1}};
  const fc_scalar gain = {.real = 0.5};
  /* The output is the first input: an update in place. */
  check(fc_launch(cache, bias_gelu, inputs, 2, inputs, 1, &gain, 1, NULL, 0, NULL));

  float first = 0;
  clEnqueueReadBuffer(fc_queue(cache), inputs[0].buffer, CL_TRUE, 0, sizeof first, &first, 0, NULL, NULL);
  fc_stats stats = {.size = sizeof stats};
  check(fc_get_stats(cache, &stats));
  printf("gelu(2) / 2 = %.5f, after %zu compiles\n", first, stats.compiles);
  clReleaseMemObject(inputs[0].buffer);
  clReleaseMemObject(inputs[1].buffer);
  fc_fusion_free(bias_gelu);
  fc_close(cache);
  return 0;
}
