// Thrust and CUB, from NVIDIA's own headers.
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include <cub/device/device_reduce.cuh>

#include <nvtx3/nvToolsExt.h>

#include "expect.h"

struct Scramble {
    __host__ __device__ int operator()(int value) const { return value * 7 % 1000; }
};

int main() {
    nvtxMarkA("start");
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
