/* Classifies a picture with an ImageNet model, such as timm's resnet18, from a shipped cache. docs/onnx.md has the
 * steps. */

#include <fusion_cache/fusion_cache.h>
#include <stb_image.h>
#include <stb_image_resize.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kColours = 3 };

static void require(int holds, const char* problem) {
  if (holds) return;
  (void)fprintf(stderr, "%s\n", problem);
  exit(1);
}

static void check(fc_status status) { require(status == FC_OK, fc_last_message()); }

/* The picture's central square as [colour, row, column], with ImageNet's means and deviations taken out. */
static float* read_picture(const char* path, int height, int width) {
  static const float kMean[kColours] = {0.485F, 0.456F, 0.406F};
  static const float kDeviation[kColours] = {0.229F, 0.224F, 0.225F};
  int columns = 0;
  int rows = 0;
  unsigned char* whole = stbi_load(path, &columns, &rows, NULL, kColours);
  require(whole != NULL, "cannot read the picture");
  const int side = columns < rows ? columns : rows;
  const size_t corner = (size_t)(rows - side) / 2 * (size_t)columns + (size_t)(columns - side) / 2;

  const size_t pixels = (size_t)height * (size_t)width;
  unsigned char* small = malloc(pixels * kColours);
  float* planes = malloc(pixels * kColours * sizeof *planes);
  require(small != NULL && planes != NULL &&
              stbir_resize_uint8(whole + corner * kColours, side, side, columns * kColours, small, width, height, 0,
                                 kColours),
          "out of memory");
  for (size_t i = 0; i < pixels * kColours; ++i)
    planes[i % kColours * pixels + i / kColours] =
        ((float)small[i] / 255 - kMean[i % kColours]) / kDeviation[i % kColours];
  free(small);
  stbi_image_free(whole);
  return planes;
}

static int is_f32(const fc_port* port, size_t rank) {
  return port != NULL && port->rank == rank && strcmp(port->type, "f32") == 0;
}

int main(int count, char** words) {
  require(count == 4, "Usage: example-classify MODEL.onnx SHIPPED.db PICTURE");
  const char* shipped = words[2];
  const fc_options options = {
      .size = sizeof options, .path = "", .shipped = &shipped, .shipped_count = 1, .on_miss = FC_ON_MISS_FAIL};
  fc_cache* cache = NULL;
  fc_model* model = NULL;
  check(fc_open(NULL, &options, &cache));
  check(fc_model_load(cache, words[1], NULL, &model));

  const fc_port* port = fc_model_input(model, 0);
  require(is_f32(port, 4) && port->shape[2] > 0 && port->shape[3] > 0 && is_f32(fc_model_output(model, 0), 2),
          "the model must take f32 pictures of one size, and give f32 scores");
  const int64_t picture_shape[] = {1, kColours, port->shape[2], port->shape[3]};
  float* picture = read_picture(words[3], (int)port->shape[2], (int)port->shape[3]);
  const size_t picture_bytes = (size_t)(kColours * port->shape[2] * port->shape[3]) * sizeof *picture;
  const fc_tensor input = {
      .buffer = clCreateBuffer(fc_context(cache), CL_MEM_COPY_HOST_PTR, picture_bytes, picture, NULL),
      .rank = 4,
      .shape = picture_shape};

  int64_t scores_shape[2];
  check(fc_model_output_shape(model, &input, 1, 0, scores_shape));
  const size_t classes = (size_t)scores_shape[1];
  float* scores = calloc(classes, sizeof *scores);
  require(scores != NULL, "out of memory");
  const fc_tensor output = {
      .buffer = clCreateBuffer(fc_context(cache), CL_MEM_READ_WRITE, classes * sizeof *scores, NULL, NULL),
      .rank = 2,
      .shape = scores_shape};
  check(fc_model_launch(cache, model, &input, 1, &output, 1, NULL, 0, NULL));
  require(clEnqueueReadBuffer(fc_queue(cache), output.buffer, CL_TRUE, 0, classes * sizeof *scores, scores, 0, NULL,
                              NULL) == CL_SUCCESS,
          "cannot read the scores");

  size_t best = 0;
  for (size_t i = 1; i < classes; ++i) best = scores[i] > scores[best] ? i : best;
  fc_stats stats = {.size = sizeof stats};
  check(fc_get_stats(cache, &stats));
  printf("class %zu, after %zu compiles\n", best, stats.compiles);

  clReleaseMemObject(input.buffer);
  clReleaseMemObject(output.buffer);
  free(scores);
  free(picture);
  fc_model_free(model);
  fc_close(cache);
  return 0;
}
