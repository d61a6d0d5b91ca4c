// Comes before every CUDA C++ source, where nvcc puts `cuda_runtime.h` alone.

// NVIDIA's front end cannot parse the vector types of these algorithms.
#define _LIBCPP___ALGORITHM_SIMD_UTILS_H

// Nor does it know clang's built-in `common_type`, so libc++ is told that there is none while it defines that.
#include <__type_traits/decay.h>
#include <__type_traits/is_same.h>
#include <__type_traits/remove_cvref.h>
#pragma push_macro("__has_builtin")
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wbuiltin-macro-redefined"
#define __has_builtin(name) 0
#pragma clang diagnostic pop
#include <__type_traits/common_type.h>
#pragma pop_macro("__has_builtin")

// This is the one platform with musl and libc++ that NVIDIA's headers know, so they declare libc's functions as musl does.
#define __HORIZON__ 1
#include <cuda_runtime.h>
#undef __HORIZON__

// glibc's <stdlib.h> brings this along, so many sources use `uint` and `ushort` with no header.
#include <sys/types.h>

// A condition's handle is the address of its word, which the runtime reads when it reaches the node.
static inline __device__ void warpcell_set_conditional(cudaGraphConditionalHandle handle, unsigned value) {
    *reinterpret_cast<volatile unsigned*>(handle) = value;
}
#define cudaGraphSetConditional warpcell_set_conditional

// Before CUDA 13, these named a device by its number, and most programs still do. As templates, they yield to a program's own.
template <class = void>
cudaMemLocation warpcell_location(int device) {
    return {device == cudaCpuDeviceId ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice, device == cudaCpuDeviceId ? 0 : device};
}
template <class = void>
cudaError_t cudaMemAdvise(const void* start, size_t size, cudaMemoryAdvise advice, int device) {
    return cudaMemAdvise(start, size, advice, warpcell_location(device));
}
template <class = void>
cudaError_t cudaMemPrefetchAsync(const void* start, size_t size, int device, cudaStream_t stream = 0) {
    return cudaMemPrefetchAsync(start, size, warpcell_location(device), 0, stream);
}
