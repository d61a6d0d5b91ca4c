// Allocating and freeing device memory, and asking what a pointer is.
#include "memory/allocations.h"
#include "memory/registered.h"
#include "streams.h"

using namespace warpcell;

namespace {

// Each row begins at a multiple of this.
constexpr size_t PITCH_ALIGNMENT = 512;

void* allocate_device(size_t size, const char* function) { return size ? allocate(Kind::DEVICE, size, function).pointer() : nullptr; }

cudaPitchedPtr allocate_pitched(cudaExtent extent, const char* function) {
    size_t pitch = (extent.width + PITCH_ALIGNMENT - 1) / PITCH_ALIGNMENT * PITCH_ALIGNMENT, size = 0;
    bool overflows = pitch < extent.width || __builtin_mul_overflow(pitch, extent.height, &size) || __builtin_mul_overflow(size, extent.depth, &size);
    require(!overflows, "the size overflows", cudaErrorMemoryAllocation);
    return {allocate_device(size, function), pitch, extent.width, extent.height};
}

}  // namespace

cudaError_t cudaMalloc(void** pointer, size_t size) {
    return api([&] {
        given(pointer) = nullptr;
        *pointer = allocate_device(size, "cudaMalloc");
    });
}

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
    return api([&] {
        given(pointer), given(pitch);
        cudaPitchedPtr made = allocate_pitched({width, height, 1}, "cudaMallocPitch");
        *pointer = made.ptr, *pitch = made.pitch;
    });
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* pointer, cudaExtent extent) {
    return api([&] { given(pointer), *pointer = allocate_pitched(extent, "cudaMalloc3D"); });
}

cudaError_t cudaFree(void* pointer) {
    return api([&] {
        if (!pointer) return;
        Allocation& allocation = allocation_to_free(pointer);
        require(allocation.kind != Kind::PINNED, "pinned memory is freed by cudaFreeHost");
        wait_for_device();
        free_for_program(allocation);
    });
}

// The quota stands for the device's size, since it is what the program can have.
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
    return api([&] {
        constexpr std::string_view KIND = "device";
        host::Owned<host::drop_pool> pool(host::attempt(host::pool_of, host::word(KIND.data()), KIND.size()));
        size_t limit = std::min(host::figure("limit", host::pool_statistic, pool), host::device_figure("total-memory"));
        give_if_asked(free, limit - std::min(limit, host::figure("reserved", host::pool_statistic, pool)));
        give_if_asked(total, limit);
    });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
    return api([&] {
        void* same = const_cast<void*>(pointer);
        given(attributes) = {cudaMemoryTypeUnregistered, cudaInvalidDeviceId, nullptr, same};
        if (Registered* registered = registered_at(pointer)) *attributes = {cudaMemoryTypeHost, 0, registered->on_device(pointer), same};
        const Allocation* allocation = allocation_at(address_of(pointer));
        if (!allocation) return;
        if (!allocation->is_shared_with_host()) {
            *attributes = {cudaMemoryTypeDevice, 0, same, nullptr};
        } else {
            *attributes = {allocation->kind == Kind::PINNED ? cudaMemoryTypeHost : cudaMemoryTypeManaged, 0, same, same};
        }
    });
}
