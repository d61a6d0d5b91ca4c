// Memory that is allocated and freed in a stream's order.
//
// The host has its own pool and frees nothing that queued work still uses, so a program's pool only keeps the books.
#include "memory/allocations.h"
#include "streams.h"

using namespace warpcell;

struct CUmemPoolHandle_st {
    size_t max_size = 0;
    uint64_t used = 0, used_peak = 0, reserved_peak = 0, release_threshold = 0;
    // By `cudaMemPoolAttr`: the three ways to reuse memory.
    int reuses[4] = {0, 1, 1, 1};
};

namespace {

using Pool = CUmemPoolHandle_st;

Pool* default_pool() {
    static Pool* pool = Registry<Pool>::add(std::make_shared<Pool>());
    return pool;
}

Pool* chosen_pool;

Pool* current_pool() { return chosen_pool ? chosen_pool : default_pool(); }
const std::shared_ptr<Pool>& pool_of(cudaMemPool_t handle) { return Registry<Pool>::find(handle, cudaErrorInvalidValue); }

void* allocate_from(std::shared_ptr<Pool> pool, size_t size, Stream& stream, const char* function) {
    if (size == 0) return nullptr;
    if (stream.capturing) return stream.capturing->allocate(size);
    require(pool->max_size == 0 || size <= pool->max_size - pool->used, "the pool's maxSize would be passed", cudaErrorMemoryAllocation);
    Allocation& allocation = allocate(Kind::DEVICE, size, function);
    pool->used += size;
    pool->used_peak = std::max(pool->used_peak, pool->used);
    pool->reserved_peak = std::max(pool->reserved_peak, pool->used);
    allocation.on_free = [pool, size] { return pool->used -= size, false; };
    return allocation.pointer();
}

void require_the_device(cudaMemLocation location) {
    require(location.type == cudaMemLocationTypeDevice, "only pools of device memory are offered", cudaErrorNotSupported);
    require_device(location.id);
}

}  // namespace

cudaError_t cudaMallocAsync(void** pointer, size_t size, cudaStream_t stream) {
    return api([&] { given(pointer), *pointer = allocate_from(pool_of(current_pool()), size, stream_of(stream), "cudaMallocAsync"); });
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t size, cudaMemPool_t pool, cudaStream_t stream) {
    return api([&] { given(pointer), *pointer = allocate_from(pool_of(pool), size, stream_of(stream), "cudaMallocFromPoolAsync"); });
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t handle) {
    return api([&] {
        Stream& stream = stream_of(handle);
        if (!pointer) return;
        if (stream.capturing) return stream.capturing->free(pointer);
        Allocation& allocation = allocation_to_free(pointer);
        require(allocation.kind == Kind::DEVICE, "only device memory is freed in a stream's order");
        free_for_program(allocation);
    });
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
    return api([&] { require_device(device), given(pool) = default_pool(); });
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int device) {
    return api([&] { require_device(device), given(pool) = current_pool(); });
}

cudaError_t cudaDeviceSetMemPool(int device, cudaMemPool_t pool) {
    return api([&] { require_device(device), chosen_pool = pool_of(pool).get(); });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* wanted) {
    return api([&] {
        require_the_device(given(wanted).location);
        require(wanted->allocType == cudaMemAllocationTypePinned && wanted->handleTypes == cudaMemHandleTypeNone,
                "pools of managed memory, and pools for other processes, are not offered", cudaErrorNotSupported);
        given(pool) = Registry<Pool>::add(std::make_shared<Pool>(Pool{wanted->maxSize}));
    });
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
    return api([&] {
        require(pool != default_pool(), "the default pool cannot be destroyed");
        Registry<Pool>::remove(pool, cudaErrorInvalidValue);
        if (chosen_pool == pool) chosen_pool = nullptr;
    });
}

// A pool holds nothing but what is in use, so it is always trim.
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t) {
    return api([&] { pool_of(pool); });
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t handle, cudaMemPoolAttr attribute, void* value) {
    return api([&] {
        const Pool& pool = *pool_of(handle);
        uint64_t& figure = given(static_cast<uint64_t*>(value));
        switch (attribute) {
            case cudaMemPoolReuseFollowEventDependencies ... cudaMemPoolReuseAllowInternalDependencies:
                *static_cast<int*>(value) = pool.reuses[attribute];
                break;
            case cudaMemPoolAttrReleaseThreshold: figure = pool.release_threshold; break;
            case cudaMemPoolAttrReservedMemCurrent:
            case cudaMemPoolAttrUsedMemCurrent: figure = pool.used; break;
            case cudaMemPoolAttrReservedMemHigh: figure = pool.reserved_peak; break;
            case cudaMemPoolAttrUsedMemHigh: figure = pool.used_peak; break;
            default: refuse(cudaErrorInvalidValue, "the attribute is unknown");
        }
    });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t handle, cudaMemPoolAttr attribute, void* value) {
    return api([&] {
        Pool& pool = *pool_of(handle);
        const uint64_t& figure = given(static_cast<uint64_t*>(value));
        switch (attribute) {
            case cudaMemPoolReuseFollowEventDependencies ... cudaMemPoolReuseAllowInternalDependencies:
                pool.reuses[attribute] = *static_cast<int*>(value);
                break;
            case cudaMemPoolAttrReleaseThreshold: pool.release_threshold = figure; break;
            case cudaMemPoolAttrReservedMemHigh:
            case cudaMemPoolAttrUsedMemHigh:
                require(figure == 0, "a peak can only be set to 0");
                (attribute == cudaMemPoolAttrUsedMemHigh ? pool.used_peak : pool.reserved_peak) = pool.used;
                break;
            default: refuse(cudaErrorInvalidValue, "the attribute cannot be set");
        }
    });
}

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const cudaMemAccessDesc* wanted, size_t count) {
    return api([&] {
        pool_of(pool);
        for (size_t index = 0; index < count; index++) {
            require_the_device(given(wanted + index).location);
            require(wanted[index].flags == cudaMemAccessFlagsProtReadWrite, "a pool's own device can always read and write it", cudaErrorInvalidDevice);
        }
    });
}

cudaError_t cudaMemPoolGetAccess(cudaMemAccessFlags* flags, cudaMemPool_t pool, cudaMemLocation* location) {
    return api([&] { pool_of(pool), require_the_device(given(location)), given(flags) = cudaMemAccessFlagsProtReadWrite; });
}
