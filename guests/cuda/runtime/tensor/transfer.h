// Moves elements between two layouts, and converts their type. Host code and a kernel both do that with this one function.
#pragma once
#include "../../include/warpcell/tensor/elements.h"

namespace at::detail {

struct Transfer {
    static constexpr int MAX_RANK = 12;

    char* target;
    // Null if every element is to be `value`.
    const char* source;
    Scalar value;
    ScalarType target_type, source_type;
    int rank;
    uint64_t count;
    // From the innermost dimension. The strides count bytes.
    uint64_t sizes[MAX_RANK], target_strides[MAX_RANK], source_strides[MAX_RANK];
};

C10_HOST_DEVICE inline Scalar load_element(ScalarType type, const char* place) {
#define LOAD(name, Type) \
    if (type == ScalarType::name) return *reinterpret_cast<const Type*>(place);
    WARPCELL_NUMBER_TYPES(LOAD)
#undef LOAD
    return {};
}

C10_HOST_DEVICE inline void store_element(ScalarType type, char* place, Scalar value) {
#define STORE(name, Type) \
    if (type == ScalarType::name) *reinterpret_cast<Type*>(place) = value.to<Type>();
    WARPCELL_NUMBER_TYPES(STORE)
#undef STORE
}

C10_HOST_DEVICE inline void transfer_element(const Transfer& transfer, uint64_t index) {
    uint64_t to = 0, from = 0;
    for (int axis = 0; axis < transfer.rank; axis++) {
        uint64_t outer = axis + 1 < transfer.rank ? index / transfer.sizes[axis] : 0, position = index - outer * transfer.sizes[axis];
        to += position * transfer.target_strides[axis], from += position * transfer.source_strides[axis];
        index = outer;
    }
    Scalar value = transfer.source ? load_element(transfer.source_type, transfer.source + from) : transfer.value;
    store_element(transfer.target_type, transfer.target + to, value);
}

}  // namespace at::detail
