// The kernels of the extension that the tests load, with the host functions that launch them.
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

template <class scalar_t>
__global__ void scale_kernel(const scalar_t* x, scalar_t* y, float factor, int64_t count) {
    int64_t index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) y[index] = x[index] * static_cast<scalar_t>(factor) + 1;
}

// `x * factor + 1`, for each type of float.
torch::Tensor scale(torch::Tensor x, double factor) {
    TORCH_CHECK(x.is_cuda() && x.dim() < 3, "a tensor of ", x.sizes(), " and ", x.dtype(), " on ", x.device(), " is too deep");
    const at::cuda::OptionalCUDAGuard guard(device_of(x));
    x = x.contiguous();
    torch::Tensor y = torch::empty_like(x);
    AT_DISPATCH_FLOATING_TYPES_AND2(at::ScalarType::Half, at::kBFloat16, x.scalar_type(), "scale", [&] {
        scale_kernel<<<(x.numel() + 63) / 64, 64, 0, at::cuda::getCurrentCUDAStream()>>>(x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), factor, x.numel());
    });
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return y;
}

__global__ void number_kernel(torch::PackedTensorAccessor32<float, 2, torch::RestrictPtrTraits> matrix) {
    matrix[blockIdx.x][threadIdx.x] += 10 * blockIdx.x + threadIdx.x;
}

// Adds to each element ten times its row, and its column.
torch::Tensor number(torch::Tensor matrix) {
    number_kernel<<<matrix.size(0), matrix.size(1)>>>(matrix.packed_accessor32<float, 2, torch::RestrictPtrTraits>());
    return matrix;
}

__global__ void poke_kernel(float* x, int offset) { x[offset] = -1; }

void poke(torch::Tensor x, int offset) { poke_kernel<<<1, 1>>>(x.data_ptr<float>(), offset); }

template <class scalar_t>
__global__ void total_kernel(const scalar_t* x, scalar_t* total) {
    atomicAdd(total, x[threadIdx.x]);
}

// The sum of the elements, added to a tensor that nothing has written unless it `clears`.
torch::Tensor total(torch::Tensor x, bool clears) {
    torch::Tensor total = clears ? x.new_zeros({}) : x.new_empty({});
    AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.type(), "total", ([&] { total_kernel<<<1, x.numel()>>>(x.data_ptr<scalar_t>(), total.data_ptr<scalar_t>()); }));
    return total;
}
