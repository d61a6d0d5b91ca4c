// Copies, casts and fills. Those on the device are queued on the default stream.
#include "modules.h"
#include "tensor/storage.h"
#include "tensor/transfer.h"

namespace at {

using namespace detail;

namespace {

constexpr unsigned THREADS = 256;

#pragma clang diagnostic ignored "-Wc23-extensions"
constexpr char TRANSFER_PTX[] = {
#embed "transfer.ptx"
    , 0, 0};

bool is_number(ScalarType type) { return type <= kDouble; }

// The integer type that moves the bits of another unchanged.
ScalarType bits_of(ScalarType type) {
    size_t size = elementSize(type);
    return size == 1 ? kByte : size == 2 ? kShort : size == 4 ? kInt : kLong;
}

// The source has the target's sizes. Dimensions that are evenly spaced in both become one.
Transfer plan(const Tensor& target, const Tensor& source) {
    Transfer transfer{static_cast<char*>(target.data_ptr()), static_cast<const char*>(source.data_ptr()), {}, target.scalar_type(), source.scalar_type()};
    transfer.count = target.numel();
    std::vector<size_t> axes = axes_by_stride(target);
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
        uint64_t size = target.size(*axis), to = target.stride(*axis) * target.itemsize(), from = source.stride(*axis) * source.itemsize();
        if (size == 1) continue;
        TORCH_CHECK(to != 0, "several elements of the tensor that is written lie in one place");
        int last = transfer.rank - 1;
        if (last >= 0 && to == transfer.sizes[last] * transfer.target_strides[last] && from == transfer.sizes[last] * transfer.source_strides[last]) {
            transfer.sizes[last] *= size;
            continue;
        }
        TORCH_CHECK(transfer.rank < Transfer::MAX_RANK, "a copy of more than ", Transfer::MAX_RANK, " dimensions is not offered");
        transfer.sizes[transfer.rank] = size, transfer.target_strides[transfer.rank] = to, transfer.source_strides[transfer.rank] = from;
        transfer.rank++;
    }
    return transfer;
}

// Whether both ends are one piece of memory each, with their elements in the same order.
bool is_linear(const Transfer& transfer) {
    bool are_close = transfer.target_strides[0] == elementSize(transfer.target_type) && transfer.source_strides[0] == elementSize(transfer.source_type);
    return transfer.rank == 0 || (transfer.rank == 1 && are_close);
}

void run(Transfer transfer, Device device) {
    if (device.is_cpu()) {
        for (uint64_t index = 0; index < transfer.count; index++) transfer_element(transfer, index);
        return;
    }
    static const void* kernel = warpcell::register_own_kernel(TRANSFER_PTX, "tensor_transfer");
    void* arguments[] = {&transfer};
    check_cuda(cudaLaunchKernel(kernel, (transfer.count + THREADS - 1) / THREADS, THREADS, arguments, 0, nullptr));
}

// Between the heap and the device, only the bytes of two tensors with no gaps can be copied.
void copy_across(const Tensor& target, const Tensor& source) {
    Tensor packed = source.to(TensorOptions(target.scalar_type())).contiguous();
    Tensor landing = target.is_contiguous() ? target : target.new_empty(target.sizes());
    check_cuda(cudaMemcpy(landing.data_ptr(), packed.data_ptr(), packed.nbytes(), cudaMemcpyDefault));
    if (!landing.is_same(target)) target.copy_(landing);
}

}  // namespace

Tensor& Tensor::copy_(const Tensor& given, bool) const {
    Tensor &self = const_cast<Tensor&>(*this), source = given.expand(sizes());
    if (numel() == 0) return self;
    if (source.device() != device()) return copy_across(self, source), self;
    Transfer transfer = plan(self, source);
    if (scalar_type() != source.scalar_type()) {
        TORCH_CHECK(is_number(scalar_type()) && is_number(source.scalar_type()), "a cast of ", source.scalar_type(), " to ", scalar_type(), " is not offered");
    } else if (is_cuda() && is_linear(transfer)) {
        return check_cuda(cudaMemcpyAsync(data_ptr(), source.data_ptr(), nbytes(), cudaMemcpyDeviceToDevice)), self;
    } else {
        transfer.target_type = transfer.source_type = bits_of(scalar_type());
    }
    return run(transfer, device()), self;
}

Tensor& Tensor::fill_(const Scalar& value) const {
    Tensor& self = const_cast<Tensor&>(*this);
    if (count_of(sizes()) == 0) return self;
    TORCH_CHECK(is_number(scalar_type()) || value.toDouble() == 0, "a tensor of ", scalar_type(), " can be filled only with 0");
    uint64_t bits = 0;
    store_element(scalar_type(), reinterpret_cast<char*>(&bits), value);
    Transfer transfer = plan(self, self);
    if (is_cuda() && bits == 0 && is_linear(transfer)) return check_cuda(cudaMemsetAsync(data_ptr(), 0, nbytes())), self;
    transfer.source = nullptr, transfer.value = bits, transfer.target_type = bits_of(scalar_type());
    return run(transfer, device()), self;
}

Tensor Tensor::to(TensorOptions asked, bool, bool always_copies) const {
    TensorOptions wanted = options().merge_in(asked);
    MemoryFormat format = wanted.memory_format_opt().value_or(MemoryFormat::Preserve);
    bool is_as_asked = wanted.dtype() == scalar_type() && wanted.device() == device() && (format == MemoryFormat::Preserve || is_contiguous(format));
    return is_as_asked && !always_copies ? *this : empty_like(*this, wanted).copy_(*this);
}

Scalar Tensor::item() const {
    TORCH_CHECK(numel() == 1 && is_number(scalar_type()), "a tensor of ", numel(), " elements of ", scalar_type(), " cannot be converted to a number");
    return load_element(scalar_type(), static_cast<const char*>(cpu().data_ptr()));
}

}  // namespace at
