typedef unsigned long long u64;

static __device__ u64 mix(u64 value) {
    value = (value ^ value >> 31) * 0x9e3779b97f4a7c15;
    return (value ^ value >> 29) * 0xbf58476d1ce4e5b9;
}

// Noise in the bits of `random`, with those of `fixed` set. `first` is the place of `words` in
// the whole, so a part that is filled again gets the same noise.
extern "C" __global__ void fill(u64* words, u64 count, u64 first, u64 random, u64 fixed) {
    for (u64 at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x)
        words[at] = mix(mix(first + at)) >> 7 & random | fixed;
}

// A sum that changes with any one word.
extern "C" __global__ void checksum(const u64* words, u64 count, u64* sum) {
    u64 own = 0;
    for (u64 at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x)
        own += mix(words[at] + mix(at));
    atomicAdd(sum, own);
}
