// Choosing the device, and its settings.
#include "device.h"

#include <cuda_profiler_api.h>

#include "modules.h"
#include "streams.h"

using namespace warpcell;

namespace {

// These are preferences, which the driver too is free to ignore. They are kept, and change nothing.
struct Settings {
    unsigned flags = 0;
    cudaFuncCache cache = cudaFuncCachePreferNone;
    // By `cudaLimit`. The fence sizes each kernel's stack by itself, and refuses a kernel that needs a heap.
    size_t limits[cudaLimitPersistingL2CacheSize + 1] = {1024, 1 << 20, 8 << 20, 0, 2048, 64, 0};
} settings;

size_t& limit(cudaLimit name) {
    require(unsigned(name) < std::size(settings.limits), "the limit is unknown");
    return settings.limits[name];
}

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) {
    return api([&] { given(count) = 1; });
}

cudaError_t cudaGetDevice(int* device) {
    return api([&] { given(device) = 0; });
}

cudaError_t cudaSetDevice(int device) {
    return api([&] { require_device(device); });
}

cudaError_t cudaChooseDevice(int* device, const cudaDeviceProp* wanted) {
    return api([&] { given(wanted), given(device) = 0; });
}

cudaError_t cudaInitDevice(int device, unsigned device_flags, unsigned flags) {
    return api([&] {
        require_device(device);
        if (flags & cudaInitDeviceFlagsAreValid) settings.flags = device_flags;
    });
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
    return api([&] { require(!(flags & ~cudaDeviceMask), "the flags are unknown"), settings.flags = flags; });
}

cudaError_t cudaGetDeviceFlags(unsigned* flags) {
    return api([&] { given(flags) = settings.flags | cudaDeviceMapHost; });
}

cudaError_t cudaDeviceSetLimit(cudaLimit name, size_t value) {
    return api([&] { limit(name) = value; });
}

cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit name) {
    return api([&] { given(value) = limit(name); });
}

cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache preference) {
    return api([&] { settings.cache = preference; });
}

cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* preference) {
    return api([&] { given(preference) = settings.cache; });
}

// Banks have had four bytes on every GPU since Kepler, whatever is asked for.
cudaError_t cudaDeviceSetSharedMemConfig(cudaSharedMemConfig) { return cudaSuccess; }

cudaError_t cudaDeviceGetSharedMemConfig(cudaSharedMemConfig* banks) {
    return api([&] { given(banks) = cudaSharedMemBankSizeFourByte; });
}

// No line of the cache is ever made to persist.
cudaError_t cudaCtxResetPersistingL2Cache() { return cudaSuccess; }

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
    return api([&] { require_device(device), require_device(peer), given(can) = 0; });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned) {
    return api([&] { require_device(peer), refuse(cudaErrorPeerAccessUnsupported, "a device is not its own peer"); });
}

cudaError_t cudaDeviceDisablePeerAccess(int) {
    return api([] { refuse(cudaErrorInvalidDevice, "a program has one device"); });
}

cudaError_t cudaDeviceGetPCIBusId(char*, int, int) { return not_supported("a program is not told where its device is"); }

cudaError_t cudaDeviceReset() {
    return api([] {
        wait_for_device();
        Registry<Stream>::all().clear();
        Registry<Event>::all().clear();
        release_all();
        unload_modules();
        settings = {};
    });
}

// As with NVIDIA's runtime when no profiler is attached, there is nothing to do.
cudaError_t cudaProfilerStart() { return cudaSuccess; }
cudaError_t cudaProfilerStop() { return cudaSuccess; }
