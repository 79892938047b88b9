kernel void fetch(read_only image2d_t picture, sampler_t nearest, global float* row) {
  const int x = get_global_id(0);
  row[x - 1] = read_imagef(picture, nearest, (int2)(x, 0)).x;
}

kernel void shade(global const float* row, float2 line, global float* y) {
  y[get_global_id(0)] = row[get_global_id(0)] * line.x + line.y;
}
