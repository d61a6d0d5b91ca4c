#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "squares.h"

static void check(cudaError_t code) {
    if (code == cudaSuccess) return;
    std::fprintf(stderr, "%s\n", cudaGetErrorString(code));
    std::exit(1);
}

int main(int argc, char** argv) {
    std::vector<float> values(argc > 1 ? std::atoi(argv[1]) : 10);
    size_t bytes = values.size() * sizeof(float);
    float* on_device;
    check(cudaMalloc(&on_device, bytes));
    squares(on_device, values.size());
    check(cudaGetLastError());
    check(cudaMemcpy(values.data(), on_device, bytes, cudaMemcpyDeviceToHost));
    check(cudaFree(on_device));
    std::printf("sum = %g\n", std::accumulate(values.begin(), values.end(), 0.0));
}
