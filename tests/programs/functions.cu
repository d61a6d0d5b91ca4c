// Host functions for `warpcell call`, and no `main`.
#include <cuda_fp16.h>

#include <cstdio>

__global__ void scale_each(const float* x, float* y, float factor, size_t count) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] = factor * x[i];  // overrun
}

extern "C" __global__ void a_kernel(float* y) { *y = 1; }

struct Pair {
    int first;
    short second;
};

struct Wrapped {
    double only[1];
};

struct Nothing {};

enum class Mode : unsigned char { QUIET, LOUD };

int mangled(int value) { return value; }

extern "C" {

void scale(const float* __restrict__ x, float* const y, float factor, size_t count) { scale_each<<<1, 64>>>(x, y, factor, count); }

void idle(float*, int*) {}

void scale_in_place(float* x) { scale_each<<<1, 64>>>(x, x, 2, 1); }

// Its work is on a stream of its own, for which it does not wait.
void scale_aside(const float* x, float* y, size_t count) {
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    scale_each<<<1, 64, 0, stream>>>(x, y, 2, count);
}

double add_up(signed char a, unsigned short b, long c, Pair pair, Wrapped wrapped, bool flag, Mode mode, const void* nothing) {
    if (mode == Mode::LOUD) std::printf("adding");
    return a + b + c + pair.first + pair.second + wrapped.only[0] + flag + (nothing != nullptr);
}

float widen(__half value, const __half*) { return __half2float(value); }

unsigned long same(unsigned long value) { return value; }

int count_calls() {
    static int calls;
    return ++calls;
}

float peek(const float* x) { return x[1]; }  // host-reads-device

void launch_too_much(float* y) { scale_each<<<1, 4096>>>(y, y, 1, 1); }

int free_it(float* y) { return cudaFree(y), cudaGetLastError(); }

void quit(float*) { std::exit(0); }

int take_nothing(Nothing, int value) { return value; }

Pair make_pair(int first) { return {first, 0}; }
}
