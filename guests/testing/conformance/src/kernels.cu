#include <stdio.h>

#define KERNEL extern "C" __global__ void
#define EACH(i, n) for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += gridDim.x * blockDim.x)

__device__ unsigned calls = 40;

struct Line { double slope; short intercept; };

KERNEL nothing() {}

KERNEL add(unsigned* values, unsigned amount, unsigned n) { EACH(i, n) values[i] += amount; }

KERNEL scale(unsigned* values, unsigned factor, unsigned n) { EACH(i, n) values[i] *= factor; }

// Takes long enough for work that wrongly overtakes it to show.
KERNEL slow_copy(unsigned* target, const volatile unsigned* source, unsigned n, unsigned microseconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now) :: "memory");
    while (now - start < 1000ull * microseconds);
    EACH(i, n) target[i] = source[i];
}

KERNEL mixed(double* out, signed char a, Line line, unsigned short b, long long c, float d, const int* maybe) {
    *out = line.slope * a + line.intercept + b + c + d + (maybe ? *maybe : -1);
}

KERNEL reverse(unsigned* values, unsigned n) {
    extern __shared__ unsigned tile[];
    EACH(i, n) tile[i] = values[i];
    __syncthreads();
    EACH(i, n) values[i] = tile[n - 1 - i];
}

KERNEL sum(unsigned* total, const unsigned* values, unsigned n) {
    __shared__ unsigned warps[32];
    unsigned part = 0;
    EACH(i, n) part += values[i];
    for (int lanes = 16; lanes > 0; lanes /= 2) part += __shfl_down_sync(~0u, part, lanes);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = part;
    __syncthreads();
    if (threadIdx.x < blockDim.x / 32) atomicAdd(total, warps[threadIdx.x]);
}

KERNEL count_call(unsigned* out) { *out = ++calls; }

__global__ void __launch_bounds__(64) narrow(unsigned* out) { out[threadIdx.x] = threadIdx.x; }

struct Span { short count; const unsigned* from; unsigned* to; };

KERNEL copy_span(Span span) { EACH(i, span.count) span.to[i] = span.from[i]; }

// Row `blockIdx.y` of table `blockIdx.x`.
KERNEL sum_rows(unsigned* total, const unsigned* const* const* tables) {
    atomicAdd(total, tables[blockIdx.x][blockIdx.y][threadIdx.x]);
}

__constant__ const char* const WORDS[] = {"even", "odd"};

KERNEL greet(const char* name, double value) {
    char own[4] = {'t', char('0' + threadIdx.x), 0, 0};
    printf("%s %-4s|%.2s|%*d|%lld|%6.2f|%c%%\n", own, WORDS[threadIdx.x % 2], name, 3, -7, 1ll << 40, value, 'z');
}

// Left to itself, the compiler gives this more registers than a block of 1,024 threads has.
KERNEL hoard(unsigned* values) {
    unsigned kept[96];
#pragma unroll
    for (int i = 0; i < 96; ++i) kept[i] = ((volatile unsigned*)values)[i];
    __syncthreads();
    unsigned sum = 0;
#pragma unroll
    for (int i = 0; i < 96; ++i) sum = sum * 3 + kept[95 - i];
    values[96 + threadIdx.x] = sum;
}
