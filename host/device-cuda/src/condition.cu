// The kernels that serve a graph's conditionals. Each has a thread for each count of a tally.
struct Tally {
    unsigned long long counts[8];
};

// Adds one pass of a body to the instance's tally.
extern "C" __global__ void count_pass(Tally* total, const __grid_constant__ Tally pass) {
    if (pass.counts[threadIdx.x]) atomicAdd(&total->counts[threadIdx.x], pass.counts[threadIdx.x]);
}

// Hands a conditional node its value, and counts the pass of a loop that has just ended, if there is one.
// A stopped instance gets the value that runs nothing more.
extern "C" __global__ void set_condition(cudaGraphConditionalHandle handle, const unsigned* value,
                                         const volatile unsigned* stop, unsigned long long when_stopped,
                                         Tally* total, const __grid_constant__ Tally pass) {
    if (pass.counts[threadIdx.x]) atomicAdd(&total->counts[threadIdx.x], pass.counts[threadIdx.x]);
    if (threadIdx.x == 0) cudaGraphSetConditional(handle, *stop ? when_stopped : *value);
}
