// The current stream and device. A call starts after the work of its caller's stream, and returns when its own is done, so the
// extension's default stream stands for that one.
#pragma once
#include <cuda_runtime.h>

#include "tensor.h"

#define C10_CUDA_CHECK(call)                                                           \
    do {                                                                               \
        const cudaError_t checked_code = (call);                                       \
        TORCH_CHECK(!checked_code, "CUDA error: ", cudaGetErrorString(checked_code));  \
    } while (false)
#define AT_CUDA_CHECK C10_CUDA_CHECK
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())
#define CUDA_KERNEL_ASSERT assert
#define C10_WARP_SIZE 32

namespace at {

inline optional<Device> device_of(const Tensor& tensor) { return tensor.defined() ? optional<Device>(tensor.device()) : nullopt; }

// There is no other device to switch to.
struct DeviceGuard {
    template <class... Choice>
    explicit DeviceGuard(const Choice&...) {}
};
using OptionalDeviceGuard = DeviceGuard;

namespace cuda {

using CUDAGuard = DeviceGuard;
using OptionalCUDAGuard = DeviceGuard;

struct CUDAStream {
    cudaStream_t stream() const { return nullptr; }
    operator cudaStream_t() const { return stream(); }
    void synchronize() const { C10_CUDA_CHECK(cudaStreamSynchronize(stream())); }
};

inline CUDAStream getCurrentCUDAStream(DeviceIndex = -1) { return {}; }
inline CUDAStream getDefaultCUDAStream(DeviceIndex = -1) { return {}; }
inline DeviceIndex current_device() { return 0; }
inline bool is_available() { return true; }
inline void synchronize(int64_t = -1) { C10_CUDA_CHECK(cudaDeviceSynchronize()); }

cudaDeviceProp* getCurrentDeviceProperties();
inline cudaDeviceProp* getDeviceProperties(DeviceIndex) { return getCurrentDeviceProperties(); }

}  // namespace cuda
}  // namespace at

#ifdef __CUDACC__
template <class Cuda>
__device__ at::ShortFloat<Cuda> atomicAdd(at::ShortFloat<Cuda>* target, std::common_type_t<at::ShortFloat<Cuda>> amount) {
    return atomicAdd(reinterpret_cast<Cuda*>(target), amount.operator Cuda());
}

template <class Type>
__device__ Type gpuAtomicAdd(Type* target, std::common_type_t<Type> amount) {
    if constexpr (std::is_same_v<Type, int64_t>) return atomicAdd(reinterpret_cast<unsigned long long*>(target), amount);
    else return atomicAdd(target, amount);
}
#endif
