// Doubles an image's size with the sampler's linear filter, and sharpens it with an unsharp mask.
// Each work-item makes ROWS pixels of one column.

kernel void sharpen(read_only image2d_t source, write_only image2d_t target, sampler_t bilinear, float4 amount) {
  const int x = get_global_id(0);
  const int2 size = get_image_dim(target);
  const int first = get_global_id(1) * ROWS;
  if (x >= size.x) return;

  const float u = (x + 0.5f) / 2;
  float4 above = read_imagef(source, bilinear, (float2)(u, (first - 0.5f) / 2));
  float4 centre = read_imagef(source, bilinear, (float2)(u, (first + 0.5f) / 2));
  for (int y = first; y < min(first + ROWS, size.y); ++y) {
    const float v = (y + 0.5f) / 2;
    const float4 below = read_imagef(source, bilinear, (float2)(u, v + 0.5f));
    const float4 around = above + below + read_imagef(source, bilinear, (float2)(u - 0.5f, v)) +
                          read_imagef(source, bilinear, (float2)(u + 0.5f, v));
    write_imagef(target, (int2)(x, y), centre + amount * (centre - around / 4));
    above = centre;
    centre = below;
  }
}
