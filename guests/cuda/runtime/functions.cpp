// The attributes and occupancy of kernels.
#include "device.h"
#include "modules.h"

using namespace warpcell;

namespace {

int blocks_at_once(const Kernel& kernel, int threads, size_t shared_bytes) {
    require(threads > 0, "a block has at least one thread");
    if (unsigned(threads) > kernel.max_threads || shared_bytes > size_t(kernel.max_dynamic_shared)) return 0;
    return host::attempt(host::occupancy, host::Word{kernel.handle}, threads, shared_bytes).at<int>(4);
}

}  // namespace

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
    return api([&] {
        const Kernel& kernel = kernel_of(function);
        given(attributes) = {
            .sharedSizeBytes = kernel.figure("static-shared"),
            .localSizeBytes = kernel.figure("local"),
            .maxThreadsPerBlock = static_cast<int>(kernel.max_threads),
            .numRegs = static_cast<int>(kernel.figure("registers")),
            .ptxVersion = architecture_of(*kernel.module),
            .binaryVersion = properties().major * 10 + properties().minor,
            .maxDynamicSharedSizeBytes = kernel.max_dynamic_shared,
            .preferredShmemCarveout = kernel.carveout,
        };
    });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
    return api([&] {
        Kernel& kernel = kernel_of(function);
        if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
            uint64_t most = kernel.figure("max-dynamic-shared");
            if (uint64_t(value) > most) refuse(cudaErrorInvalidValue, "the kernel can have %lu bytes of dynamic shared memory", most);
            kernel.max_dynamic_shared = value;
        } else {
            require(attribute == cudaFuncAttributePreferredSharedMemoryCarveout, "clusters are not offered", cudaErrorNotSupported);
            require(value >= cudaSharedmemCarveoutDefault && value <= 100, "a carveout is a percentage");
            kernel.carveout = value;
        }
    });
}

// The driver too is free to ignore these two preferences.
cudaError_t cudaFuncSetCacheConfig(const void* function, cudaFuncCache) {
    return api([&] { kernel_of(function); });
}

cudaError_t cudaFuncSetSharedMemConfig(const void* function, cudaSharedMemConfig) {
    return api([&] { kernel_of(function); });
}

cudaError_t cudaFuncGetName(const char** name, const void* function) {
    return api([&] { given(name) = kernel_of(function).name; });
}

cudaError_t cudaFuncGetParamInfo(const void* function, size_t index, size_t* offset, size_t* size) {
    return api([&] {
        const Kernel& kernel = kernel_of(function);
        require(index < kernel.sizes.size(), "the kernel has fewer parameters");
        give_if_asked(offset, kernel.offsets[index]);
        give_if_asked(size, kernel.sizes[index]);
    });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function, int threads, size_t shared_bytes) {
    return api([&] { given(blocks) = blocks_at_once(kernel_of(function), threads, shared_bytes); });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* function, int threads, size_t shared_bytes, unsigned) {
    return api([&] { given(blocks) = blocks_at_once(kernel_of(function), threads, shared_bytes); });
}

cudaError_t cudaOccupancyAvailableDynamicSMemPerBlock(size_t* shared_bytes, const void* function, int blocks, int threads) {
    return api([&] {
        const Kernel& kernel = kernel_of(function);
        require(blocks > 0 && blocks_at_once(kernel, threads, 0) >= blocks, "so many blocks cannot run at once");
        size_t fitting = 0, too_much = kernel.max_dynamic_shared + 1;
        while (too_much - fitting > 1) {
            size_t middle = (fitting + too_much) / 2;
            (blocks_at_once(kernel, threads, middle) >= blocks ? fitting : too_much) = middle;
        }
        given(shared_bytes) = fitting;
    });
}
