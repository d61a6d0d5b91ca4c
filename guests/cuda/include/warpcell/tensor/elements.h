// The types of a tensor's elements, and a number of any of them.
#pragma once
#include "half.h"

// Each type with its name in C++. `warpcell/_words.py` numbers them in the same order.
#define WARPCELL_NUMBER_TYPES(each) \
    each(Bool, bool)                \
    each(Byte, uint8_t)             \
    each(Char, int8_t)              \
    each(Short, int16_t)            \
    each(Int, int32_t)              \
    each(Long, int64_t)             \
    each(UInt16, uint16_t)          \
    each(UInt32, uint32_t)          \
    each(UInt64, uint64_t)          \
    each(Half, ::at::Half)          \
    each(BFloat16, ::at::BFloat16)  \
    each(Float, float)              \
    each(Double, double)
#define WARPCELL_ELEMENT_TYPES(each)           \
    WARPCELL_NUMBER_TYPES(each)                \
    each(Float8_e4m3fn, ::at::Float8_e4m3fn)   \
    each(Float8_e5m2, ::at::Float8_e5m2)

namespace at {

#define WARPCELL_EACH(name, Type) name,
enum class ScalarType : int8_t { WARPCELL_ELEMENT_TYPES(WARPCELL_EACH) };
#undef WARPCELL_EACH

template <class Type>
struct CppTypeToScalarType;

template <ScalarType type>
struct ScalarTypeToCPPType;

#define WARPCELL_EACH(name, Type)                                                           \
    constexpr ScalarType k##name = ScalarType::name;                                        \
    template <>                                                                             \
    struct CppTypeToScalarType<Type> : std::integral_constant<ScalarType, k##name> {};      \
    template <>                                                                             \
    struct ScalarTypeToCPPType<k##name> {                                                   \
        using type = Type;                                                                  \
    };
WARPCELL_ELEMENT_TYPES(WARPCELL_EACH)
#undef WARPCELL_EACH

constexpr ScalarType kUInt8 = kByte, kInt8 = kChar, kInt16 = kShort, kInt32 = kInt, kInt64 = kLong;
constexpr ScalarType kFloat16 = kHalf, kFloat32 = kFloat, kFloat64 = kDouble;
constexpr ScalarType kU8 = kByte, kI8 = kChar, kI16 = kShort, kI32 = kInt, kI64 = kLong, kF16 = kHalf, kF32 = kFloat, kF64 = kDouble;
using Dtype = ScalarType;

const char* toString(ScalarType type);
constexpr bool isFloatingType(ScalarType type) { return type >= kHalf; }
constexpr bool isIntegralType(ScalarType type, bool with_bool) { return !isFloatingType(type) && (with_bool || type != kBool); }

C10_HOST_DEVICE constexpr size_t elementSize(ScalarType type) {
#define WARPCELL_EACH(name, Type) \
    if (type == ScalarType::name) return sizeof(Type);
    WARPCELL_ELEMENT_TYPES(WARPCELL_EACH)
#undef WARPCELL_EACH
    return 0;
}

// The type in which sums of another are kept.
template <class Type>
using opmath_type = std::conditional_t<std::is_class_v<Type>, float, Type>;
template <class Type, bool is_cuda>
using acc_type = std::conditional_t<std::is_integral_v<Type>, int64_t, std::conditional_t<is_cuda || std::is_class_v<Type>, opmath_type<Type>, double>>;

class Scalar {
  public:
    Scalar() = default;
    template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
    C10_HOST_DEVICE Scalar(Number value) {
        if constexpr (std::is_same_v<Number, bool>) type_ = ScalarType::Bool;
        if constexpr (std::is_integral_v<Number>) integer_ = value;
        else type_ = ScalarType::Double, real_ = value;
    }
    template <class Cuda>
    C10_HOST_DEVICE Scalar(ShortFloat<Cuda> value) : Scalar(static_cast<float>(value)) {}

    template <class Number>
    C10_HOST_DEVICE Number to() const {
        // A short float is made of a `float`, and a byte of a wide integer, so that it wraps around.
        using Step = std::conditional_t<std::is_same_v<Number, uint8_t> || std::is_same_v<Number, int8_t>, int64_t, opmath_type<Number>>;
        return static_cast<Number>(isFloatingPoint() ? static_cast<Step>(real_) : static_cast<Step>(integer_));
    }
    float toFloat() const { return to<float>(); }
    double toDouble() const { return to<double>(); }
    int toInt() const { return to<int>(); }
    int64_t toLong() const { return to<int64_t>(); }
    bool toBool() const { return to<bool>(); }

    C10_HOST_DEVICE bool isFloatingPoint() const { return type_ == ScalarType::Double; }
    // `Bool`, `Long` or `Double`.
    ScalarType type() const { return type_; }

  private:
    ScalarType type_ = ScalarType::Long;
    int64_t integer_ = 0;
    double real_ = 0;
};

}  // namespace at
