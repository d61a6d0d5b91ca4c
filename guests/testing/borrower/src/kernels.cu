extern "C" __global__ void add_one(float* x, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] += 1;
}

extern "C" __global__ void add_one_through(float** table) { table[0][0] += 1; }

// One thread. It ends by itself.
extern "C" __global__ void add_one_late(float* x, unsigned milliseconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < 1000000ull * milliseconds);
    x[0] += 1;
}
