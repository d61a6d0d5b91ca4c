// Architecture: compute_90a

// One block of 128 threads multiplies 64 x 16 ones by 16 x 8 ones, so every element of the product is 16.
extern "C" __global__ void multiply_ones(float* product) {
    __shared__ __align__(128) unsigned short ones[1024];
    for (int i = threadIdx.x; i < 1024; i += 128) ones[i] = 0x3c00;
    asm volatile("fence.proxy.async;");
    __syncthreads();
    // The address, and then the two strides, each in units of 16 bytes.
    unsigned long long matrix = (__cvta_generic_to_shared(ones) & 0x3ffff) >> 4 | 8ull << 16 | 16ull << 32;
    float* d = product + 4 * threadIdx.x;
    asm volatile(
        "wgmma.fence.sync.aligned;"
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 0, 1, 1, 0, 0;"
        "wgmma.commit_group.sync.aligned;"
        "wgmma.wait_group.sync.aligned 0;"
        : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3]) : "l"(matrix) : "memory");
}
