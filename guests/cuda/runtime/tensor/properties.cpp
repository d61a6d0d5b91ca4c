// What a tensor says of itself, and the words for that.
#include <warpcell/tensor/cuda.h>

#include "report.h"
#include "tensor/storage.h"

namespace at {

using namespace detail;

const char* toString(ScalarType type) {
#define NAME_OF(name, Type) #name,
    constexpr std::array NAMES{WARPCELL_ELEMENT_TYPES(NAME_OF)};
    return NAMES.at(static_cast<size_t>(type));
}

std::string detail::own_text(IntArrayRef numbers) {
    std::string text;
    for (int64_t number : numbers) text += (text.empty() ? "" : ", ") + std::to_string(number);
    return "[" + text + "]";
}

std::string detail::real_text(double number) { return warpcell::format("%g", number); }

void detail::warn(const std::string& text) { warpcell::warn(0, text); }

void index_out_of_range(size_t index, size_t size) { AT_ERROR("the index ", static_cast<int64_t>(index), " is outside a list of ", size); }

Device::Device(const std::string& name) : type_(name.starts_with("cuda") ? kCUDA : kCPU) {
    TORCH_CHECK(is_cuda() || name == "cpu", "there is no device `", name, "`");
}

cudaDeviceProp* cuda::getCurrentDeviceProperties() {
    static cudaDeviceProp properties;
    if (!properties.warpSize) check_cuda(cudaGetDeviceProperties(&properties, 0));
    return &properties;
}

const TensorImpl& Tensor::impl() const {
    TORCH_CHECK(defined(), "the tensor is not defined");
    return *impl_;
}

int64_t Tensor::size(int64_t axis) const { return sizes()[wrap_axis(axis, dim())]; }
int64_t Tensor::stride(int64_t axis) const { return strides()[wrap_axis(axis, dim())]; }
int64_t Tensor::numel() const { return defined() ? count_of(sizes()) : 0; }
Device Tensor::device() const { return impl().storage->device; }
void* Tensor::data_ptr() const { return count_of(sizes()) ? impl().storage->data + storage_offset() * element_size() : nullptr; }

bool Tensor::is_contiguous(MemoryFormat format) const {
    if ((format == MemoryFormat::ChannelsLast && dim() != 4) || (format == MemoryFormat::ChannelsLast3d && dim() != 5)) return false;
    Numbers dense = dense_strides(sizes(), format);
    for (int64_t axis = 0; axis < dim(); axis++) {
        if (size(axis) != 1 && stride(axis) != dense[axis]) return numel() == 0;
    }
    return true;
}

void Tensor::require_type(ScalarType type) const { TORCH_CHECK(type == scalar_type(), "expected scalar type ", type, " but found ", scalar_type()); }

void Tensor::require_rank(size_t rank, size_t index_bytes) const {
    TORCH_CHECK(rank == sizes().size(), "an accessor of ", rank, " dimensions cannot index a tensor of ", dim());
    TORCH_CHECK(index_bytes == sizeof(int64_t) || span_of(sizes(), strides()) <= INT32_MAX, "the tensor is too large for an accessor of 32 bits");
}

}  // namespace at
