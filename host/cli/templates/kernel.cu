extern "C" __global__ void squares(float* out, unsigned count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) out[i] = (float)i * i;
}
