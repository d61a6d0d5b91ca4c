// The kernels and variables of each source, which its generated code registers before `main`.
#pragma once
#include <array>
#include <map>

#include "memory/allocations.h"

namespace warpcell {

struct Module;

// The blocks of a cluster along each axis. All are 0 for no clusters.
using ClusterSize = std::array<unsigned, 3>;

struct LaunchOptions {
    ClusterSize cluster{};
    bool is_cooperative = false;

    auto operator<=>(const LaunchOptions&) const = default;
};

// One of the host's handles to a kernel. A launch has the options of the handle that it goes through.
struct KernelHandle {
    host::Kernel handle;
    host::Word key;
};

struct Kernel {
    Module* module;
    const char* name;
    // The program's own handle for it: the address of its stub.
    const void* stub;
    // The rest is known from its first use on.
    host::Kernel handle;
    host::Word key;
    std::vector<uint32_t> offsets, sizes;
    unsigned max_threads;
    int max_dynamic_shared;
    int carveout = cudaSharedmemCarveoutDefault;
    // From `__cluster_dims__`, or else from `cudaFuncSetAttribute`.
    ClusterSize required_cluster{};
    // These two are kept, and change nothing.
    int allows_large_clusters = 0, cluster_policy = cudaClusterSchedulingPolicyDefault;
    std::map<LaunchOptions, KernelHandle> handles_with_options;

    // The options are not the default ones.
    const KernelHandle& with(const LaunchOptions& options);

    uint64_t figure(std::string_view name) const { return host::figure(name, host::kernel_attribute, handle); }
};

Kernel& kernel_of(const void* stub);

// For a kernel of the runtime's own. Gives what stands for its stub. An empty text follows the PTX.
const void* register_own_kernel(const char* ptx, const char* name);

// What it was compiled for, such as 80.
int architecture_of(const Module& module);

// The variable that the program names by its twin in host code.
Allocation& variable_of(const void* symbol);

// For a `__managed__` variable, `symbol` points to the pointer through which host code reaches it.
void register_variable(void** module, void* symbol, const char* name, size_t size, Kind kind);

// Has the next use of each module load it anew, with its variables as they were at the start.
void unload_modules();

}  // namespace warpcell
