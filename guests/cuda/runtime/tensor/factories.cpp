#include <cmath>

#include "tensor/storage.h"

namespace at {

using namespace detail;

namespace {

// The options, with the type that PyTorch gives such a value where they name none.
TensorOptions suiting(ScalarType type_of_value, TensorOptions options) {
    return TensorOptions(type_of_value == kDouble ? kFloat : type_of_value).merge_in(options);
}

}  // namespace

Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, TensorOptions options) {
    auto storage = Storage::allocate(span_of(sizes, strides) * options.dtype().itemsize(), options.device());
    return Tensor({storage, options.dtype(), 0, sizes.vec(), strides.vec()});
}

Tensor empty(IntArrayRef sizes, TensorOptions options, optional<MemoryFormat> format) {
    if (!format) format = options.memory_format_opt();
    return empty_strided(sizes, dense_strides(sizes, format.value_or(MemoryFormat::Contiguous)), options);
}

Tensor empty_like(const Tensor& model, TensorOptions options, optional<MemoryFormat> format) {
    options = model.options().merge_in(options);
    if (!format) format = options.memory_format_opt();
    if (format && format != MemoryFormat::Preserve) return empty(model.sizes(), options, format);
    return empty_strided(model.sizes(), dense_strides(model.sizes(), axes_by_stride(model)), options);
}

Tensor Tensor::new_empty(IntArrayRef sizes, TensorOptions options) const { return empty(sizes, this->options().merge_in(options)); }

Tensor full(IntArrayRef sizes, const Scalar& value, TensorOptions options) { return empty(sizes, suiting(value.type(), options)).fill_(value); }

Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, TensorOptions options) {
    auto storage = Storage::borrow(data, span_of(sizes, strides) * options.dtype().itemsize(), options.device());
    return Tensor({storage, options.dtype(), 0, sizes.vec(), strides.vec()});
}

Tensor from_blob(void* data, IntArrayRef sizes, TensorOptions options) { return from_blob(data, sizes, dense_strides(sizes), options); }

Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step, TensorOptions options) {
    double steps = std::ceil((end.toDouble() - start.toDouble()) / step.toDouble());
    TORCH_CHECK(steps >= 0 && steps <= INT32_MAX, "no range leads from ", start.toDouble(), " to ", end.toDouble(), " in steps of ", step.toDouble());
    auto range = [&](auto first, auto distance) {
        std::vector<decltype(first)> values(steps);
        for (size_t index = 0; index < values.size(); index++) values[index] = first + static_cast<int64_t>(index) * distance;
        ScalarType type = CppTypeToScalarType<decltype(first)>::value;
        return from_blob(values.data(), {static_cast<int64_t>(steps)}, type).to(suiting(type, options), false, true);
    };
    bool is_real = start.isFloatingPoint() || end.isFloatingPoint() || step.isFloatingPoint();
    return is_real ? range(start.toDouble(), step.toDouble()) : range(start.toLong(), step.toLong());
}

Tensor detail::tensor_of(const std::vector<Scalar>& values, TensorOptions options) {
    ScalarType widest = values.empty() ? kDouble : kBool;
    for (const Scalar& value : values) widest = std::max(widest, value.type());
    options = suiting(widest, options);
    Tensor list = empty({static_cast<int64_t>(values.size())}, options.device(kCPU));
    for (size_t index = 0; index < values.size(); index++) list[index] = values[index];
    return list.to(options);
}

}  // namespace at
