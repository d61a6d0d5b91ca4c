// Thrust, CUB, tensor cores and NVTX, from NVIDIA's own headers.
#include <mma.h>
#include <nvtx3/nvToolsExt.h>
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include <cub/device/device_reduce.cuh>

#include "expect.h"

struct Scramble {
    __host__ __device__ int operator()(int value) const { return value * 7 % 1000; }
};

// Its matrices have constant strides, so the fence can prove them. Each ends where its memory does.
__global__ void square(float* product) {
    using namespace nvcuda::wmma;
    __shared__ __align__(32) half padded[15 * 24 + 16];
    for (int i = threadIdx.x; i < 256; i += 32) padded[i / 16 * 24 + i % 16] = i % 7;
    __syncthreads();
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sums;
    load_matrix_sync(left, padded, 24), load_matrix_sync(right, padded, 24), fill_fragment(sums, 0);
    mma_sync(sums, left, right, sums);
    store_matrix_sync(product, sums, 32, mem_row_major);
}

void multiply_on_tensor_cores() {
    thrust::device_vector<float> product(15 * 32 + 16);
    square<<<1, 32>>>(product.data().get());
    for (int i = 0; i < 256; i++) {
        int row = i / 16, column = i % 16, sum = 0;
        for (int k = 0; k < 16; k++) sum += (row * 16 + k) % 7 * ((k * 16 + column) % 7);
        EQUAL(float(product[row * 32 + column]), sum);
    }
}

int main() {
    nvtxMarkA("start");
    multiply_on_tensor_cores();
    thrust::device_vector<int> values(1000), sum(1);
    thrust::sequence(values.begin(), values.end());
    thrust::transform(values.begin(), values.end(), values.begin(), Scramble());
    thrust::sort(values.begin(), values.end());
    EQUAL(values[123], 123);

    size_t size;
    OK(cub::DeviceReduce::Sum(nullptr, size, values.data().get(), sum.data().get(), 1000));
    thrust::device_vector<char> scratch(size);
    OK(cub::DeviceReduce::Sum(scratch.data().get(), size, values.data().get(), sum.data().get(), 1000));
    EQUAL(sum[0], 499500);
    thrust::inclusive_scan(values.begin(), values.end(), values.begin());
    EQUAL(values[100], 5050);
    return conclude();
}
