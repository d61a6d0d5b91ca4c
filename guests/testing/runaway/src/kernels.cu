#include <stdio.h>

// A runaway kernel sets `finished` if it comes to its own end, so a test can tell that it was stopped before.

// Runs for a set time, so that it ends by itself on a GPU even if nothing can stop it.
extern "C" __global__ void spin(unsigned* finished, unsigned* turns, unsigned milliseconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do {
        ++*(volatile unsigned*)turns;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    } while (now - start < 1000000ull * milliseconds);
    *finished = 1;
}

// Ends a graph's loop after a set time, for the same reason.
extern "C" __global__ void keep_going(unsigned* finished, unsigned* go_on, unsigned long long* since, unsigned milliseconds) {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    if (*since == 0) *since = now;
    *go_on = now - *since < 1000000ull * milliseconds;
    if (!*go_on) *finished = 1;
}

// Every block spins, with a barrier in its loop, until a set time after the first block began.
extern "C" __global__ void crowd(unsigned* finished, unsigned long long* since, unsigned milliseconds) {
    __shared__ bool is_late;
    do {
        __syncthreads();
        if (threadIdx.x == 0) {
            unsigned long long now, first = *(volatile unsigned long long*)since;
            asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
            if (first == 0) *since = first = now;
            is_late = (long long)(now - first) > 1000000ll * milliseconds;
        }
        __syncthreads();
    } while (!is_late);
    *finished = 1;
}

// Each thread is too short to poll, and there are billions. It ends within a second by itself.
extern "C" __global__ void drudge(unsigned* finished, unsigned* out, unsigned seed) {
    extern __shared__ unsigned tile[];
    unsigned value = seed + threadIdx.x;
#pragma unroll
    for (int step = 0; step < 1000; ++step) value = value * value + step;
    if (value == seed) *out = tile[0];
    if (blockIdx.x == gridDim.x - 1) *finished = 1;
}

// Short enough to be proved so, and each load misses every cache.
extern "C" __global__ void scatter(unsigned* words, unsigned mask, int steps) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
#pragma unroll 4
    for (int step = 0; step < steps; ++step) sum += words[(at = at * 2654435761u + 12345) >> 4 & mask];
    if (sum) *words = sum;
}

extern "C" __global__ void chatter(unsigned lines) {
    while (lines--) printf("thread %u has %u lines to go\n", threadIdx.x, lines);
}

// Each call takes milliseconds. `text` ends with a NUL.
extern "C" __global__ void drone(const char* text, unsigned lines) {
#pragma unroll 1
    while (lines--) printf("%s%s", text, text);
}
