extern "C" __global__ void invert(unsigned char* image, size_t bytes) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i < bytes && i % 4 != 3) image[i] = 255 - image[i];
}
