// What the programs here share. Each checks its own results, prints them, and exits with 1 if one is wrong.
// They are plain CUDA C++: built with nvcc, each prints the same.
#pragma once
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>

inline int wrong_results = 0;

inline void expect_equal(long long found, long long wanted, const char* what, int line) {
    if (found == wanted) return;
    std::printf("line %d: %s is %lld, not %lld\n", line, what, found, wanted);
    wrong_results++;
}

#define EQUAL(found, wanted) expect_equal((long long)(found), (long long)(wanted), #found, __LINE__)
#define OK(call) EQUAL(call, cudaSuccess)
// The error is also the last one, until it is read.
#define FAILS(call, code) (EQUAL(call, code), EQUAL(cudaGetLastError(), code))

template <class T>
T fetch(const T* on_device) {
    T value{};
    OK(cudaMemcpy(&value, on_device, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

template <class T>
T* zeroed(size_t count = 1) {
    T* memory;
    OK(cudaMalloc(&memory, count * sizeof(T)));
    OK(cudaMemset(memory, 0, count * sizeof(T)));
    OK(cudaDeviceSynchronize());
    return memory;
}

// Appends a decimal digit, so that a number tells which launches ran, and in what order.
static __global__ void append(int* digits, int digit) { *digits = *digits * 10 + digit; }

inline int conclude() {
    OK(cudaDeviceSynchronize());
    OK(cudaGetLastError());
    std::printf("%d wrong\n", wrong_results);
    return wrong_results != 0;
}
