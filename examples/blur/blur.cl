// The mean of each 5 x 5 window of an image that has a border of 2. A work-item computes ROWS rows of WIDTH columns.

#define JOIN(a, b) a##b
#define NAME(a, b) JOIN(a, b)
#if WIDTH == 1
typedef float pixels;
#define LOAD(p) *(p)
#define STORE(x, p) *(p) = (x)
#else
typedef NAME(float, WIDTH) pixels;
#define LOAD(p) NAME(vload, WIDTH)(0, p)
#define STORE(x, p) NAME(vstore, WIDTH)(x, 0, p)
#endif

pixels sum_of_five(const global float* p) {
  pixels sum = 0;
#pragma unroll UNROLL
  for (int i = 0; i < 5; ++i) sum += LOAD(p + i);
  return sum;
}

kernel void blur(const global float* image, global float* blurred, int size) {
  const int x = get_global_id(0) * WIDTH;
  const int top = get_global_id(1) * ROWS;
  const int pitch = size + 4;
  const global float* corner = image + top * pitch + x;
#if REUSE
  pixels a = sum_of_five(corner), b = sum_of_five(corner + pitch);
  pixels c = sum_of_five(corner + 2 * pitch), d = sum_of_five(corner + 3 * pitch);
#endif
  for (int y = 0; y < ROWS; ++y) {
#if REUSE
    const pixels e = sum_of_five(corner + (y + 4) * pitch);
    const pixels sum = a + b + c + d + e;
    a = b, b = c, c = d, d = e;
#else
    pixels sum = 0;
    for (int i = 0; i < 5; ++i) sum += sum_of_five(corner + (y + i) * pitch);
#endif
    STORE(sum / 25, blurred + (top + y) * size + x);
  }
}
