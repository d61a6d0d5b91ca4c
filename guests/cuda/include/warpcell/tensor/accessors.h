// Indexing of a tensor by `[row][column]`, in host code and in kernels.
#pragma once
#include "elements.h"

namespace at {

template <class Type>
struct DefaultPtrTraits {
    using PtrType = Type*;
};

template <class Type>
struct RestrictPtrTraits {
    using PtrType = Type* __restrict__;
};

// Points to sizes and strides that something else holds.
template <class Type, size_t rank, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
class TensorAccessor {
  public:
    using PtrType = typename Traits<Type>::PtrType;

    C10_HOST_DEVICE TensorAccessor(PtrType data, const Index* sizes, const Index* strides) : data_(data), sizes_(sizes), strides_(strides) {}

    C10_HOST_DEVICE Type* data() const { return data_; }
    C10_HOST_DEVICE Index size(Index axis) const { return sizes_[axis]; }
    C10_HOST_DEVICE Index stride(Index axis) const { return strides_[axis]; }

    // An element, or an accessor of one dimension less.
    C10_HOST_DEVICE decltype(auto) operator[](Index index) const {
        if constexpr (rank == 1) return data_[index * strides_[0]];
        else return TensorAccessor<Type, rank - 1, Traits, Index>(data_ + index * strides_[0], sizes_ + 1, strides_ + 1);
    }

  private:
    PtrType data_;
    const Index *sizes_, *strides_;
};

// Holds its own sizes and strides, so it can be a kernel's parameter.
template <class Type, size_t rank, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
class GenericPackedTensorAccessor {
  public:
    using PtrType = typename Traits<Type>::PtrType;

    template <class Given>
    GenericPackedTensorAccessor(PtrType data, const Given* sizes, const Given* strides) : data_(data) {
        for (size_t axis = 0; axis < rank; axis++) sizes_[axis] = sizes[axis], strides_[axis] = strides[axis];
    }

    C10_HOST_DEVICE Type* data() const { return data_; }
    C10_HOST_DEVICE Index size(Index axis) const { return sizes_[axis]; }
    C10_HOST_DEVICE Index stride(Index axis) const { return strides_[axis]; }
    C10_HOST_DEVICE decltype(auto) operator[](Index index) const { return TensorAccessor<Type, rank, Traits, Index>(data_, sizes_, strides_)[index]; }

  private:
    PtrType data_;
    Index sizes_[rank], strides_[rank];
};

template <class Type, size_t rank, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
using PackedTensorAccessor = GenericPackedTensorAccessor<Type, rank, Traits, Index>;
template <class Type, size_t rank, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<Type, rank, Traits, int32_t>;
template <class Type, size_t rank, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<Type, rank, Traits, int64_t>;

}  // namespace at
