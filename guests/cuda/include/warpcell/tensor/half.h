// The floats of 16 and 8 bits that a tensor can hold.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <limits>
#include <type_traits>

#define C10_HOST_DEVICE __host__ __device__
#define C10_DEVICE __device__

namespace at {

// A float of 16 bits, which computes as a `float`. `Cuda` is CUDA's own type of the same format.
template <class Cuda>
struct alignas(2) ShortFloat {
    static constexpr bool IS_HALF = std::is_same_v<Cuda, __half>;
    using Raw = std::conditional_t<IS_HALF, __half_raw, __nv_bfloat16_raw>;

    unsigned short x;

    struct from_bits_t {};
    C10_HOST_DEVICE static constexpr from_bits_t from_bits() { return {}; }

    ShortFloat() = default;
    C10_HOST_DEVICE constexpr ShortFloat(unsigned short bits, from_bits_t) : x(bits) {}
    C10_HOST_DEVICE ShortFloat(const Cuda& value) : x(Raw(value).x) {}
    C10_HOST_DEVICE ShortFloat(float value) {
        if constexpr (IS_HALF) x = Raw(__float2half(value)).x;
        else x = Raw(__float2bfloat16(value)).x;
    }

    C10_HOST_DEVICE operator Cuda() const { return as_cuda(); }
    C10_HOST_DEVICE operator float() const {
        if constexpr (IS_HALF) return __half2float(as_cuda());
        else return __bfloat162float(as_cuda());
    }

    C10_HOST_DEVICE friend ShortFloat operator-(ShortFloat value) { return -static_cast<float>(value); }

  private:
    C10_HOST_DEVICE Cuda as_cuda() const {
        Raw raw;
        raw.x = x;
        return raw;
    }
};

using Half = ShortFloat<__half>;
using BFloat16 = ShortFloat<__nv_bfloat16>;

// As in PyTorch, a result is short if the other operand is short too or an integer, and otherwise of that operand's type.
template <class Cuda, class Number>
using Mixed = std::enable_if_t<std::is_arithmetic_v<Number>, std::conditional_t<std::is_integral_v<Number>, ShortFloat<Cuda>, Number>>;

#define WARPCELL_ARITHMETIC(op)                                                                    \
    template <class Cuda>                                                                          \
    C10_HOST_DEVICE ShortFloat<Cuda> operator op(ShortFloat<Cuda> left, ShortFloat<Cuda> right) {  \
        return static_cast<float>(left) op static_cast<float>(right);                              \
    }                                                                                              \
    template <class Cuda, class Number>                                                            \
    C10_HOST_DEVICE Mixed<Cuda, Number> operator op(ShortFloat<Cuda> left, Number right) {         \
        return static_cast<Mixed<Cuda, Number>>(left) op static_cast<Mixed<Cuda, Number>>(right);  \
    }                                                                                              \
    template <class Cuda, class Number>                                                            \
    C10_HOST_DEVICE Mixed<Cuda, Number> operator op(Number left, ShortFloat<Cuda> right) {         \
        return static_cast<Mixed<Cuda, Number>>(left) op static_cast<Mixed<Cuda, Number>>(right);  \
    }                                                                                              \
    template <class Cuda, class Number>                                                            \
    C10_HOST_DEVICE ShortFloat<Cuda>& operator op##=(ShortFloat<Cuda>& left, const Number& right) { \
        return left = left op ShortFloat<Cuda>(right);                                             \
    }
WARPCELL_ARITHMETIC(+)
WARPCELL_ARITHMETIC(-)
WARPCELL_ARITHMETIC(*)
WARPCELL_ARITHMETIC(/)
#undef WARPCELL_ARITHMETIC

// These two are only bytes. A kernel converts them with CUDA's own types.
struct Float8_e4m3fn {
    uint8_t x;
};

struct Float8_e5m2 {
    uint8_t x;
};

}  // namespace at

template <class Cuda>
class std::numeric_limits<at::ShortFloat<Cuda>> {
    using Short = at::ShortFloat<Cuda>;
    static constexpr Short of_bits(unsigned short half, unsigned short bfloat16) { return {Short::IS_HALF ? half : bfloat16, Short::from_bits()}; }

  public:
    static constexpr bool is_specialized = true, is_signed = true, is_integer = false, has_infinity = true, has_quiet_NaN = true;
    static constexpr Short min() { return of_bits(0x0400, 0x0080); }
    static constexpr Short max() { return of_bits(0x7bff, 0x7f7f); }
    static constexpr Short lowest() { return of_bits(0xfbff, 0xff7f); }
    static constexpr Short epsilon() { return of_bits(0x1400, 0x3c00); }
    static constexpr Short infinity() { return of_bits(0x7c00, 0x7f80); }
    static constexpr Short quiet_NaN() { return of_bits(0x7e00, 0x7fc0); }
};
