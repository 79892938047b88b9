kernel void scale(global const float* x, global float* y, float factor, local float* spare) {
  for (int i = 0; i < ITEMS; ++i) y[get_global_id(0) * ITEMS + i] = x[get_global_id(0) * ITEMS + i] * factor;
}
