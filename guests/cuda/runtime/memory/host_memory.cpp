// Allocating the memory that both host code and kernels use.
#include "memory/allocations.h"
#include "modules.h"
#include "streams.h"

using namespace warpcell;

// Tells the lowering that far accesses may be right. It is linked only into a program that calls a function of this file.
// The linker's own option to export it would pull this file into every program.
extern "C" __attribute__((export_name("warpcell_shares_memory"))) void warpcell_shares_memory() {}

namespace {

void allocate_shared(void** pointer, Kind kind, size_t size, unsigned flags, const char* function) {
    given(pointer) = nullptr;
    if (size == 0) return;
    Allocation& allocation = allocate(kind, size, function);
    allocation.flags = flags;
    *pointer = allocation.pointer();
}

}  // namespace

cudaError_t cudaMallocHost(void** pointer, size_t size) {
    return api([&] { allocate_shared(pointer, Kind::PINNED, size, cudaHostAllocDefault, "cudaMallocHost"); });
}

cudaError_t cudaHostAlloc(void** pointer, size_t size, unsigned flags) {
    return api([&] {
        require(flags <= (cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined), "the flags are unknown");
        allocate_shared(pointer, Kind::PINNED, size, flags, "cudaHostAlloc");
    });
}

cudaError_t cudaFreeHost(void* pointer) {
    return api([&] {
        if (!pointer) return;
        Allocation& allocation = allocation_to_free(pointer);
        require(allocation.kind == Kind::PINNED, "only pinned memory is freed by cudaFreeHost");
        wait_for_device();
        release(allocation);
    });
}

cudaError_t cudaHostGetFlags(unsigned* flags, void* pointer) {
    return api([&] {
        const Allocation& allocation = allocation_holding(pointer, 1);
        require(allocation.kind == Kind::PINNED, "the memory is not pinned");
        given(flags) = allocation.flags | cudaHostAllocMapped;
    });
}

cudaError_t cudaMallocManaged(void** pointer, size_t size, unsigned flags) {
    return api([&] {
        require(flags == cudaMemAttachGlobal || flags == cudaMemAttachHost, "the flags are unknown");
        allocate_shared(pointer, Kind::MANAGED, size, flags, "cudaMallocManaged");
    });
}

extern "C" void __cudaRegisterManagedVar(void** module, void** pointer, char*, const char* name, int, size_t size, int, int) {
    register_variable(module, pointer, name, size, Kind::MANAGED_VARIABLE);
}
