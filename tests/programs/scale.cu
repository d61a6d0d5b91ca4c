#include <cstdio>

__global__ void scale(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i <= n) x[i] *= 2;
}

int main(int, char** argv) {
    int n = atoi(argv[1]);
    float* x;
    cudaMallocManaged(&x, n * sizeof(float));
    for (int i = 0; i < n; i++) x[i] = i;
    scale<<<(n + 255) / 256, 256>>>(x, n);
    cudaDeviceSynchronize();
    printf("%g\n", x[n - 1]);
    cudaFree(x);
}
