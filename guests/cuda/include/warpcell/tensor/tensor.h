// A tensor: a view of some memory, with a type, sizes and strides. `runtime/tensor` has the bodies.
#pragma once
#include <memory>

#include "accessors.h"
#include "checks.h"

namespace at {

struct Storage;

// What the copies of one `Tensor` share. The offset and the strides count elements.
struct TensorImpl {
    std::shared_ptr<Storage> storage;
    ScalarType type;
    int64_t offset;
    std::vector<int64_t> sizes, strides;
    bool requires_grad = false;
};

// What `type()` gives, which older sources dispatch on.
struct TypeProperties {
    ScalarType type;
    Device device;

    operator ScalarType() const { return type; }
    ScalarType scalarType() const { return type; }
    bool is_cuda() const { return device.is_cuda(); }
    bool operator==(const TypeProperties& other) const { return type == other.type && device == other.device; }
};

class Tensor {
  public:
    Tensor() = default;
    Tensor(const Tensor&) = default;
    explicit Tensor(TensorImpl impl) : impl_(std::make_shared<TensorImpl>(std::move(impl))) {}

    // To assign to a variable makes it name another tensor. To assign to a view, as in `x[0] = 1`, changes elements.
    Tensor& operator=(const Tensor&) & = default;
    void operator=(const Tensor& source) && { copy_(source); }
    void operator=(const Scalar& value) && { fill_(value); }

    bool defined() const { return impl_ != nullptr; }
    bool is_same(const Tensor& other) const { return impl_ == other.impl_; }
    // Fails for a tensor that is not defined.
    const TensorImpl& impl() const;

    int64_t dim() const { return impl().sizes.size(); }
    int64_t ndimension() const { return dim(); }
    IntArrayRef sizes() const { return impl().sizes; }
    IntArrayRef strides() const { return impl().strides; }
    int64_t size(int64_t axis) const;
    int64_t stride(int64_t axis) const;
    int64_t numel() const;
    int64_t storage_offset() const { return impl().offset; }
    bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
    bool is_same_size(const Tensor& other) const { return sizes() == other.sizes(); }

    ScalarType scalar_type() const { return impl().type; }
    TypeMeta dtype() const { return TypeMeta(scalar_type()); }
    TypeProperties type() const { return {scalar_type(), device()}; }
    int64_t element_size() const { return elementSize(scalar_type()); }
    size_t itemsize() const { return element_size(); }
    size_t nbytes() const { return numel() * itemsize(); }
    bool is_floating_point() const { return isFloatingType(scalar_type()); }

    Device device() const;
    int64_t get_device() const { return device().index(); }
    bool is_cuda() const { return device().is_cuda(); }
    bool is_cpu() const { return device().is_cpu(); }
    Layout layout() const { return kStrided; }
    bool is_sparse() const { return false; }
    bool requires_grad() const { return impl().requires_grad; }
    TensorOptions options() const { return TensorOptions(scalar_type()).device(device()); }

    void* data_ptr() const;
    void* mutable_data_ptr() const { return data_ptr(); }
    const void* const_data_ptr() const { return data_ptr(); }

    template <class Type>
    Type* data_ptr() const {
        require_type(CppTypeToScalarType<std::remove_const_t<Type>>::value);
        return static_cast<Type*>(data_ptr());
    }
    template <class Type>
    Type* mutable_data_ptr() const {
        return data_ptr<Type>();
    }
    template <class Type>
    const Type* const_data_ptr() const {
        return data_ptr<Type>();
    }
    template <class Type>
    Type* data() const {
        return data_ptr<Type>();
    }

    template <class Type, size_t rank>
    TensorAccessor<Type, rank> accessor() const {
        require_rank(rank, sizeof(int64_t));
        return {data_ptr<Type>(), sizes().data(), strides().data()};
    }
    template <class Type, size_t rank, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
    GenericPackedTensorAccessor<Type, rank, Traits, Index> packed_accessor() const {
        require_rank(rank, sizeof(Index));
        return {data_ptr<Type>(), sizes().data(), strides().data()};
    }
    template <class Type, size_t rank, template <class> class Traits = DefaultPtrTraits>
    PackedTensorAccessor32<Type, rank, Traits> packed_accessor32() const {
        return packed_accessor<Type, rank, Traits, int32_t>();
    }
    template <class Type, size_t rank, template <class> class Traits = DefaultPtrTraits>
    PackedTensorAccessor64<Type, rank, Traits> packed_accessor64() const {
        return packed_accessor<Type, rank, Traits, int64_t>();
    }

    // The only element, once the work that is queued has written it.
    Scalar item() const;
    template <class Type>
    Type item() const {
        return item().to<Type>();
    }

    // Views of the same memory. Only `reshape` and `flatten` may copy.
    Tensor as_strided(IntArrayRef sizes, IntArrayRef strides, optional<int64_t> offset = nullopt) const;
    Tensor detach() const { return as_strided(sizes(), strides()); }
    Tensor view(IntArrayRef sizes) const;
    Tensor view(ScalarType type) const;
    Tensor view_as(const Tensor& other) const { return view(other.sizes()); }
    Tensor reshape(IntArrayRef sizes) const;
    Tensor reshape_as(const Tensor& other) const { return reshape(other.sizes()); }
    Tensor flatten(int64_t first = 0, int64_t last = -1) const;
    Tensor squeeze() const;
    Tensor squeeze(int64_t axis) const;
    Tensor unsqueeze(int64_t axis) const;
    Tensor permute(IntArrayRef axes) const;
    Tensor transpose(int64_t one, int64_t other) const;
    Tensor t() const;
    Tensor expand(IntArrayRef sizes) const;
    Tensor expand_as(const Tensor& other) const { return expand(other.sizes()); }
    Tensor slice(int64_t axis = 0, optional<int64_t> start = nullopt, optional<int64_t> end = nullopt, int64_t step = 1) const;
    Tensor narrow(int64_t axis, int64_t start, int64_t length) const;
    Tensor select(int64_t axis, int64_t index) const;
    Tensor operator[](int64_t index) const { return select(0, index); }
    std::vector<Tensor> split(int64_t length, int64_t axis = 0) const;
    std::vector<Tensor> chunk(int64_t count, int64_t axis = 0) const;
    std::vector<Tensor> unbind(int64_t axis = 0) const;

    // Copies, which are queued on the current stream. All but `clone` give the tensor itself if it is as asked already.
    Tensor clone(MemoryFormat format = MemoryFormat::Preserve) const { return to(format, false, true); }
    Tensor contiguous(MemoryFormat format = MemoryFormat::Contiguous) const { return is_contiguous(format) ? *this : clone(format); }
    Tensor to(TensorOptions options, bool non_blocking = false, bool always_copies = false) const;
    Tensor to(Device device, ScalarType type, bool non_blocking = false, bool always_copies = false) const {
        return to(TensorOptions(type).device(device), non_blocking, always_copies);
    }
    Tensor to(const Tensor& other) const { return to(other.options()); }
    Tensor type_as(const Tensor& other) const { return to(other); }
    Tensor toType(ScalarType type) const { return to(type); }
    Tensor cpu() const { return to(kCPU); }
    Tensor cuda() const { return to(kCUDA); }

    Tensor& copy_(const Tensor& source, bool non_blocking = false) const;
    Tensor& fill_(const Scalar& value) const;
    Tensor& zero_() const { return fill_(0); }

    Tensor new_empty(IntArrayRef sizes, TensorOptions options = {}) const;
    Tensor new_full(IntArrayRef sizes, const Scalar& value, TensorOptions options = {}) const { return new_empty(sizes, options).fill_(value); }
    Tensor new_zeros(IntArrayRef sizes, TensorOptions options = {}) const { return new_full(sizes, 0, options); }
    Tensor new_ones(IntArrayRef sizes, TensorOptions options = {}) const { return new_full(sizes, 1, options); }

  private:
    void require_type(ScalarType type) const;
    void require_rank(size_t rank, size_t index_bytes) const;

    std::shared_ptr<TensorImpl> impl_;
};

using TensorList = ArrayRef<Tensor>;

}  // namespace at
