// Architecture: compute_80
// Each kernel with a `mended` parameter has one bug unless that is set. Blocks have 64 threads.
#include <cuda_pipeline_primitives.h>

#define PLANTED(name) extern "C" __global__ void name(int* out, const int* in, int mended)
constexpr int THREADS = 64;

PLANTED(missing_barrier) {
    __shared__ int tile[THREADS];
    tile[threadIdx.x] = in[threadIdx.x];
    if (mended) __syncthreads();
    out[threadIdx.x] = tile[THREADS - 1 - threadIdx.x];
}

PLANTED(reduction_skips_a_barrier) {
    __shared__ int sums[THREADS];
    sums[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    for (int half = THREADS / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
        if (mended || half > 8) __syncthreads();
    }
    if (threadIdx.x == 0) *out = sums[0];
}

PLANTED(tile_reused_too_soon) {
    __shared__ int tile[THREADS];
    int sum = 0;
    for (int start = 0; start < 2 * THREADS; start += THREADS) {
        tile[threadIdx.x] = in[start + threadIdx.x];
        __syncthreads();
        sum += tile[(threadIdx.x + 1) % THREADS];
        if (mended) __syncthreads();
    }
    out[threadIdx.x] = sum;
}

PLANTED(assumes_warp_lockstep) {
    __shared__ int pairs[THREADS];
    pairs[threadIdx.x] = in[threadIdx.x];
    if (mended) __syncwarp();
    out[threadIdx.x] = pairs[threadIdx.x ^ 1];
}

PLANTED(histogram_without_atomics) {
    int* bin = out + in[threadIdx.x] % 4;
    if (mended) atomicAdd(bin, 1);
    else *bin += 1;
}

PLANTED(counter_read_while_counting) {
    __shared__ int count;
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    atomicAdd(&count, 1);
    if (mended) __syncthreads();
    out[threadIdx.x] = count;
}

PLANTED(blocks_share_an_output) {
    out[mended * blockIdx.x * THREADS + threadIdx.x] = in[blockIdx.x * THREADS + threadIdx.x];
}

PLANTED(stencil_in_place) {
    int at = blockIdx.x * THREADS + threadIdx.x;
    const int* from = mended ? in : out;
    if (at > 0) out[at] = from[at - 1] + 1;
}

// The last block to finish adds up the parts.
PLANTED(published_without_a_fence) {
    if (threadIdx.x > 0) return;
    out[2 + blockIdx.x] = in[blockIdx.x + 5];
    if (mended) __threadfence();
    if (atomicAdd(out + 1, 1) != gridDim.x - 1) return;
    if (mended) __threadfence();
    out[0] = out[2] + out[3];
}

PLANTED(async_copy_not_awaited) {
    __shared__ int tile[THREADS];
    __pipeline_memcpy_async(tile + threadIdx.x, in + threadIdx.x, sizeof(int));
    __pipeline_commit();
    if (mended) __pipeline_wait_prior(0);
    __syncthreads();
    out[threadIdx.x] = tile[THREADS - 1 - threadIdx.x];
}

PLANTED(shared_halo_unwritten) {
    __shared__ int tile[THREADS + 1];
    tile[threadIdx.x] = in[threadIdx.x];
    if (mended && threadIdx.x == 0) tile[THREADS] = 0;
    __syncthreads();
    out[threadIdx.x] = tile[threadIdx.x + 1];
}

PLANTED(local_array_unwritten) {
    int table[32];
    for (int at = 0; at < in[31] + mended; ++at) table[at] = in[at];
    out[threadIdx.x] = table[in[threadIdx.x] % 32];
}

PLANTED(barrier_in_a_branch) {
    if (mended || threadIdx.x < 16) __syncthreads();
    out[threadIdx.x] = in[threadIdx.x];
}

PLANTED(barrier_in_an_uneven_loop) {
    int sum = 0, end = mended ? 2 * THREADS : 100;
    for (int at = threadIdx.x; at < end; at += THREADS) {
        sum += in[at];
        __syncthreads();
    }
    out[threadIdx.x] = sum;
}

PLANTED(one_past_the_end) {
    int at = blockIdx.x * THREADS + threadIdx.x;
    if (at + mended < 2 * THREADS) out[at] = in[at + 1];
}

PLANTED(misaligned_vector) {
    int4 four = *reinterpret_cast<const int4*>(in + (mended ? 4 : 1));
    out[threadIdx.x] = four.x + four.y + four.z + four.w;
}

extern "C" __global__ void add_one(int* out, const int* in, int count) {
    int at = blockIdx.x * THREADS + threadIdx.x;
    if (at < count) out[at] = in[at] + 1;
}
