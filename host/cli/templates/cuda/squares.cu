#include "squares.h"

__global__ void square_each(float* out, unsigned count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) out[i] = (float)i * i;
}

void squares(float* out, unsigned count) {
    if (count > 0) square_each<<<(count - 1) / 256 + 1, 256>>>(out, count);
}
