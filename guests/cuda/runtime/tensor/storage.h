// The memory that tensors view, and the shapes that can lie in it.
#pragma once
#include <warpcell/tensor/factories.h>

namespace at {

struct Storage {
    // `BORROWED` memory is that of `from_blob`, or of an argument on the device.
    enum Owner { HEAP, DEVICE, BORROWED };

    char* data;
    size_t bytes;
    Device device;
    Owner owner;
    // Its number among the running call's inputs, if it is one.
    optional<size_t> input;
    // Whether the caller has been given it, so that it must not be freed.
    bool is_result = false;

    static std::shared_ptr<Storage> allocate(size_t bytes, Device device);
    static std::shared_ptr<Storage> borrow(void* data, size_t bytes, Device device);

    Storage(void* data, size_t bytes, Device device, Owner owner) : data(static_cast<char*>(data)), bytes(bytes), device(device), owner(owner) {}
    Storage(const Storage&) = delete;
    ~Storage();
};

namespace detail {

using Numbers = std::vector<int64_t>;

// Gives a dimension's number from the front, where a negative one counts from the back.
size_t wrap_axis(int64_t axis, int64_t rank);

int64_t count_of(IntArrayRef sizes);

// The elements from a tensor's first to just past its last.
int64_t span_of(IntArrayRef sizes, IntArrayRef strides);

// The strides of a tensor with no gaps. `axes` are its dimensions, from the outermost in memory.
Numbers dense_strides(IntArrayRef sizes, const std::vector<size_t>& axes);
Numbers dense_strides(IntArrayRef sizes, MemoryFormat format = MemoryFormat::Contiguous);

// The tensor's dimensions, from the outermost in memory. Those that repeat one element keep their places.
std::vector<size_t> axes_by_stride(const Tensor& tensor);

// Throws an `Error` with the reason for which the CUDA runtime has just refused a call, if it has.
void check_cuda(int code);

}  // namespace detail
}  // namespace at
