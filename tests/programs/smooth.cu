// The tutorial's program. Its kernel lacks a barrier on purpose.
#include <cstdio>
#include <string>

__global__ void smooth(float* out, const float* in) {
    __shared__ float tile[256];
    int t = threadIdx.x, i = blockIdx.x * 256 + t;
    tile[t] = in[i];
    out[i] = (tile[t] + tile[(t + 1) % 256]) / 2;
}

int main(int, char** argv) {
    int n = atoi(argv[1]) * 256, bytes = n * sizeof(float);
    std::string hint = argv[2];
    float *in, *out;
    cudaMallocManaged(&in, bytes);
    cudaMallocManaged(&out, bytes);
    for (int i = 0; i < n; i++) in[i] = i % 7;
    if (hint == "read-mostly") cudaMemAdvise(in, bytes, cudaMemAdviseSetReadMostly, 0);

    double change = 0;
    for (int round = 0; round < 4; round++) {
        if (hint == "prefetch") for (float* each : {in, out}) cudaMemPrefetchAsync(each, bytes, 0);
        smooth<<<n / 256, 256>>>(out, in);
        if (hint == "prefetch") for (float* each : {in, out}) cudaMemPrefetchAsync(each, bytes, cudaCpuDeviceId);
        cudaDeviceSynchronize();
        for (int i = 0; i < n; i++) change += fabs(out[i] - in[i]);
    }
    printf("mean change %.3f\n", change / 4 / n);
    cudaFree(in);
    cudaFree(out);
}
