#include "tensor/storage.h"

#include <numeric>

#include "memory/allocations.h"

namespace at {

std::shared_ptr<Storage> Storage::allocate(size_t bytes, Device device) {
    if (bytes == 0) return borrow(nullptr, 0, device);
    if (device.is_cpu()) {
        void* data = std::calloc(bytes, 1);
        TORCH_CHECK(data, "out of memory: the heap has no room for a tensor of ", bytes, " bytes (`memory.wasm`)");
        return std::make_shared<Storage>(data, bytes, device, HEAP);
    }
    try {
        warpcell::Allocation& allocation = warpcell::allocate(warpcell::Kind::DEVICE, bytes, "a tensor made");
        allocation.is_internal = true;
        return std::make_shared<Storage>(allocation.pointer(), bytes, device, DEVICE);
    } catch (const warpcell::Refusal& refusal) {
        AT_ERROR("CUDA out of memory: ", refusal.reason);
    }
}

std::shared_ptr<Storage> Storage::borrow(void* data, size_t bytes, Device device) { return std::make_shared<Storage>(data, bytes, device, BORROWED); }

Storage::~Storage() {
    if (owner == HEAP) std::free(data);
    // `cudaDeviceReset` may have freed it.
    warpcell::Allocation* allocation = owner == DEVICE ? warpcell::allocation_at(warpcell::address_of(data)) : nullptr;
    if (allocation) is_result ? warpcell::let_go(*allocation) : warpcell::release(*allocation);
}

namespace detail {

size_t wrap_axis(int64_t axis, int64_t rank) {
    TORCH_CHECK(-rank <= axis && axis < rank, "Dimension out of range: ", axis, " is not one of ", rank);
    return axis < 0 ? axis + rank : axis;
}

int64_t count_of(IntArrayRef sizes) {
    int64_t count = 1;
    for (int64_t size : sizes) TORCH_CHECK(size >= 0 && !__builtin_mul_overflow(count, size, &count), "no tensor can have the sizes ", sizes);
    return count;
}

int64_t span_of(IntArrayRef sizes, IntArrayRef strides) {
    TORCH_CHECK(sizes.size() == strides.size(), "the sizes ", sizes, " do not match the strides ", strides);
    if (count_of(sizes) == 0) return 0;
    int64_t span = 1, reach;
    for (size_t axis = 0; axis < sizes.size(); axis++) {
        bool overflows = __builtin_mul_overflow(sizes[axis] - 1, strides[axis], &reach) || __builtin_add_overflow(span, reach, &span);
        TORCH_CHECK(strides[axis] >= 0 && !overflows && span <= INT64_MAX / 16, "no tensor of ", sizes, " can have the strides ", strides);
    }
    return span;
}

Numbers dense_strides(IntArrayRef sizes, const std::vector<size_t>& axes) {
    Numbers strides(sizes.size());
    int64_t inner = 1;
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
        strides[*axis] = inner;
        inner *= std::max<int64_t>(sizes[*axis], 1);
    }
    return strides;
}

Numbers dense_strides(IntArrayRef sizes, MemoryFormat format) {
    std::vector<size_t> axes(sizes.size());
    std::iota(axes.begin(), axes.end(), 0);
    if (format == MemoryFormat::ChannelsLast || format == MemoryFormat::ChannelsLast3d) {
        size_t rank = format == MemoryFormat::ChannelsLast ? 4 : 5;
        TORCH_CHECK(sizes.size() == rank, "this format needs a tensor of ", rank, " dimensions, not ", sizes.size());
        std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
    }
    return dense_strides(sizes, axes);
}

std::vector<size_t> axes_by_stride(const Tensor& tensor) {
    std::vector<size_t> axes(tensor.dim()), moving;
    std::iota(axes.begin(), axes.end(), 0);
    auto moves = [&](size_t axis) { return tensor.stride(axis) != 0; };
    std::copy_if(axes.begin(), axes.end(), std::back_inserter(moving), moves);
    auto rank = [&](size_t axis) { return std::pair(tensor.stride(axis), tensor.size(axis)); };
    std::stable_sort(moving.begin(), moving.end(), [&](size_t one, size_t other) { return rank(one) > rank(other); });
    auto next = moving.begin();
    for (size_t& axis : axes) axis = moves(axis) ? *next++ : axis;
    return axes;
}

void check_cuda(int code) { TORCH_CHECK(code == cudaSuccess, "CUDA error: ", cudaGetErrorString(cudaGetLastError())); }

}  // namespace detail
}  // namespace at
