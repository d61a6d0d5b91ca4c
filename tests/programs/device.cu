// The device's properties and settings, errors, launches, and the attributes of kernels.
#include <cuda_profiler_api.h>

#include <cstring>

#include "expect.h"

__device__ int counter = 7;

extern "C" __global__ void share(char tag, int* result) {
    __shared__ int fixed[256];
    extern __shared__ int sized[];
    fixed[threadIdx.x] = tag, sized[threadIdx.x] = counter++;
    __syncthreads();
    *result = fixed[blockIdx.x] + sized[blockIdx.x];
}

void ask_about_the_device() {
    int count, device, value, least, greatest;
    cudaDeviceProp properties;
    OK(cudaGetDeviceCount(&count));
    FAILS(cudaSetDevice(count), cudaErrorInvalidDevice);
    OK(cudaInitDevice(0, 0, 0));
    OK(cudaSetDevice(0));
    OK(cudaGetDevice(&device));
    OK(cudaGetDeviceProperties(&properties, device));
    OK(cudaChooseDevice(&device, &properties));
    EQUAL(device, 0);
    EQUAL(properties.warpSize, 32);
    EQUAL(properties.sharedMemPerBlock, 48 << 10);
    OK(cudaDeviceGetAttribute(&value, cudaDevAttrMultiProcessorCount, 0));
    EQUAL(value, properties.multiProcessorCount);
    OK(cudaDeviceGetAttribute(&value, cudaDevAttrMaxGridDimY, 0));
    EQUAL(value, 65535);
    OK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    EQUAL(least == 0 && greatest < 0, true);
    OK(cudaDeviceCanAccessPeer(&value, 0, 0));
    EQUAL(value, 0);
    FAILS(cudaDeviceEnablePeerAccess(0, 0), cudaErrorPeerAccessUnsupported);
    FAILS(cudaDeviceDisablePeerAccess(count), cudaErrorInvalidDevice);
    OK(cudaDriverGetVersion(&value));
    OK(cudaRuntimeGetVersion(&value));
    EQUAL(value / 1000, 13);
    std::printf("%s, %d.%d, %d multiprocessors of %d blocks and %zu bytes\n", properties.name, properties.major, properties.minor,
                properties.multiProcessorCount, properties.maxBlocksPerMultiProcessor, properties.sharedMemPerMultiprocessor);
}

void change_settings() {
    unsigned flags;
    size_t limit;
    cudaFuncCache cache;
    OK(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
    OK(cudaGetDeviceFlags(&flags));
    EQUAL(flags & cudaDeviceScheduleMask, cudaDeviceScheduleBlockingSync);
    OK(cudaDeviceSetLimit(cudaLimitStackSize, 2048));
    OK(cudaDeviceGetLimit(&limit, cudaLimitStackSize));
    EQUAL(limit, 2048);
    OK(cudaDeviceSetCacheConfig(cudaFuncCachePreferShared));
    OK(cudaDeviceGetCacheConfig(&cache));
    EQUAL(cache, cudaFuncCachePreferShared);
    OK(cudaCtxResetPersistingL2Cache());
    OK(cudaProfilerStart());
    OK(cudaProfilerStop());
}

#pragma nv_diag_suppress 1444
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
void keep_the_width_of_banks() {
    cudaSharedMemConfig banks;
    OK(cudaDeviceSetSharedMemConfig(cudaSharedMemBankSizeFourByte));
    OK(cudaFuncSetSharedMemConfig((void*)share, cudaSharedMemBankSizeFourByte));
    OK(cudaDeviceGetSharedMemConfig(&banks));
    EQUAL(banks, cudaSharedMemBankSizeFourByte);
}

void launch_in_each_way() {
    int *digits = zeroed<int>(), two = 2;
    append<<<1, 1>>>(digits, 1);
    void* arguments[] = {&digits, &two};
    OK(cudaLaunchKernel((void*)append, 1, 1, arguments));
    cudaLaunchConfig_t config = {1, 1};
    OK(cudaLaunchKernelEx(&config, append, digits, 3));
    OK(cudaLaunchKernelExC(&config, (void*)append, arguments));
    EQUAL(fetch(digits), 1232);

    append<<<1, 1025>>>(digits, 9);
    EQUAL(cudaPeekAtLastError(), cudaErrorInvalidValue);
    EQUAL(cudaGetLastError(), cudaErrorInvalidValue);
    append<<<0, 1>>>(digits, 9);
    EQUAL(cudaGetLastError(), cudaErrorInvalidValue);
    EQUAL(fetch(digits), 1232);
    OK(cudaFree(digits));
}

void ask_about_a_kernel() {
    int *result = zeroed<int>(), blocks, threads;
    share<<<1, 1, 50 << 10>>>(1, result);
    EQUAL(cudaGetLastError(), cudaErrorInvalidValue);
    OK(cudaFuncSetAttribute(share, cudaFuncAttributeMaxDynamicSharedMemorySize, 50 << 10));
    OK(cudaFuncSetCacheConfig(share, cudaFuncCachePreferShared));
    share<<<1, 1, 50 << 10>>>(1, result);
    EQUAL(fetch(result), 8);

    cudaFuncAttributes attributes;
    OK(cudaFuncGetAttributes(&attributes, share));
    EQUAL(attributes.sharedSizeBytes, 1024);
    EQUAL(attributes.maxDynamicSharedSizeBytes, 50 << 10);
    const char* name;
    OK(cudaFuncGetName(&name, share));
    EQUAL(std::strcmp(name, "share"), 0);
    size_t offset, size;
    OK(cudaFuncGetParamInfo((void*)share, 1, &offset, &size));
    EQUAL(offset * 10 + size, 88);
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, append, 1024, 0));
    EQUAL(blocks >= 1, true);
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&threads, append, 1024, 0, cudaOccupancyDefault));
    EQUAL(threads, blocks);
    OK(cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, append));
    EQUAL(threads % 32, 0);
    OK(cudaOccupancyAvailableDynamicSMemPerBlock(&size, append, 2, 32));
    EQUAL(size >= 16 << 10, true);

    // A reset frees all memory, and gives variables their first values.
    OK(cudaDeviceReset());
    OK(cudaMemcpyFromSymbol(&blocks, counter, sizeof blocks));
    EQUAL(blocks, 7);
}

int main() {
    change_settings();
    keep_the_width_of_banks();
    ask_about_the_device();
    launch_in_each_way();
    ask_about_a_kernel();
    for (int code : {0, 1, 2, 3, 9, 12, 13, 17, 21, 52, 98, 100, 101, 215, 217, 400, 401, 600, 700, 701, 710, 712, 713, 719, 800, 801, 900, 901, 902,
                     903, 904, 905, 906, 907, 910, 999}) {
        std::printf("%s: %s\n", cudaGetErrorName(cudaError_t(code)), cudaGetErrorString(cudaError_t(code)));
    }
    return conclude();
}
