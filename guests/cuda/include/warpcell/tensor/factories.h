// The functions that make a tensor.
#pragma once
#include "tensor.h"

namespace at {

// Its elements are not written, and the sanitizer reports a read of one.
Tensor empty(IntArrayRef sizes, TensorOptions options = {}, optional<MemoryFormat> format = nullopt);
Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, TensorOptions options = {});
// Its dimensions lie in the order of the model's, unless a format is asked for.
Tensor empty_like(const Tensor& model, TensorOptions options = {}, optional<MemoryFormat> format = nullopt);

// A value's own type is the tensor's, if the options name none.
Tensor full(IntArrayRef sizes, const Scalar& value, TensorOptions options = {});
inline Tensor scalar_tensor(const Scalar& value, TensorOptions options = {}) { return empty({}, options).fill_(value); }
inline Tensor zeros(IntArrayRef sizes, TensorOptions options = {}) { return empty(sizes, options).zero_(); }
inline Tensor ones(IntArrayRef sizes, TensorOptions options = {}) { return empty(sizes, options).fill_(1); }

inline Tensor full_like(const Tensor& model, const Scalar& value, TensorOptions options = {}, optional<MemoryFormat> format = nullopt) {
    return empty_like(model, options, format).fill_(value);
}
inline Tensor zeros_like(const Tensor& model, TensorOptions options = {}, optional<MemoryFormat> format = nullopt) {
    return full_like(model, 0, options, format);
}
inline Tensor ones_like(const Tensor& model, TensorOptions options = {}, optional<MemoryFormat> format = nullopt) {
    return full_like(model, 1, options, format);
}

Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step, TensorOptions options = {});
inline Tensor arange(const Scalar& start, const Scalar& end, TensorOptions options = {}) { return arange(start, end, 1, options); }
inline Tensor arange(const Scalar& end, TensorOptions options = {}) { return arange(0, end, options); }

// A view of memory that the caller keeps alive.
Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, TensorOptions options = {});
Tensor from_blob(void* data, IntArrayRef sizes, TensorOptions options = {});

namespace detail {
Tensor tensor_of(const std::vector<Scalar>& values, TensorOptions options);
}

inline Tensor tensor(const Scalar& value, TensorOptions options = {}) { return full({}, value, options); }
inline Tensor tensor(std::initializer_list<Scalar> values, TensorOptions options = {}) { return detail::tensor_of(values, options); }
template <class List, class = typename List::value_type>
Tensor tensor(const List& values, TensorOptions options = {}) {
    return detail::tensor_of({values.begin(), values.end()}, options);
}

}  // namespace at
