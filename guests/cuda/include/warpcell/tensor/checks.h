// `TORCH_CHECK` and its kin, and the text of their messages.
#pragma once
#include <sstream>
#include <stdexcept>
#include <string_view>

#include "options.h"

namespace at {

// The caller gets it as a `RuntimeError`.
struct Error : std::runtime_error {
    using std::runtime_error::runtime_error;
};

namespace detail {

inline std::string own_text(ScalarType type) { return toString(type); }
inline std::string own_text(TypeMeta type) { return toString(type); }
inline std::string own_text(Device device) { return device.str(); }
inline std::string own_text(DeviceType type) { return type == kCUDA ? "cuda" : "cpu"; }
std::string own_text(IntArrayRef numbers);
std::string real_text(double number);

template <class Type>
constexpr bool has_own_text = std::is_same_v<Type, ScalarType> || std::is_same_v<Type, TypeMeta> || std::is_same_v<Type, Device> ||
                              std::is_same_v<Type, DeviceType> || std::is_same_v<Type, IntArrayRef> || std::is_same_v<Type, std::vector<int64_t>>;

// A stream is the last resort, since one brings all of the locales into the plugin.
template <class Type>
std::string text_of(const Type& part) {
    if constexpr (has_own_text<Type>) return own_text(part);
    else if constexpr (std::is_same_v<Type, char>) return {part};
    else if constexpr (std::is_integral_v<Type>) return std::to_string(part);
    else if constexpr (std::is_convertible_v<Type, std::string_view>) return std::string(std::string_view(part));
    else if constexpr (std::is_convertible_v<Type, float>) return real_text(static_cast<opmath_type<Type>>(part));
    else {
        std::ostringstream stream;
        stream << part;
        return stream.str();
    }
}

template <class... Parts>
[[noreturn]] void fail(const char* otherwise, const Parts&... parts) {
    throw Error(sizeof...(parts) ? (std::string() + ... + text_of(parts)) : std::string(otherwise));
}

void warn(const std::string& text);

}  // namespace detail

template <class... Parts>
std::string str(const Parts&... parts) {
    return (std::string() + ... + detail::text_of(parts));
}

template <class Type, class = std::enable_if_t<detail::has_own_text<Type> && !std::is_same_v<Type, std::vector<int64_t>>>>
std::ostream& operator<<(std::ostream& stream, const Type& value) {
    return stream << detail::own_text(value);
}

}  // namespace at

// PyTorch's macros are blocks, so sources may leave out the semicolon after one.
#define TORCH_CHECK(condition, ...) \
    if (!(condition)) { ::at::detail::fail("Expected " #condition " to be true", ##__VA_ARGS__); }
#define TORCH_CHECK_VALUE TORCH_CHECK
#define TORCH_CHECK_TYPE TORCH_CHECK
#define TORCH_CHECK_INDEX TORCH_CHECK
#define TORCH_CHECK_NOT_IMPLEMENTED TORCH_CHECK
#define TORCH_INTERNAL_ASSERT TORCH_CHECK
#define AT_ASSERT TORCH_CHECK
#define AT_ASSERTM TORCH_CHECK
#define AT_ERROR(...) ::at::detail::fail("", __VA_ARGS__)
#define TORCH_WARN(...) ::at::detail::warn(::at::str(__VA_ARGS__))
#define TORCH_WARN_ONCE TORCH_WARN

#define WARPCELL_CHECK_THAT(left, op, right) TORCH_CHECK((left) op(right), "Expected " #left " " #op " " #right ", not ", left, " and ", right)
#define TORCH_CHECK_EQ(left, right) WARPCELL_CHECK_THAT(left, ==, right)
#define TORCH_CHECK_NE(left, right) WARPCELL_CHECK_THAT(left, !=, right)
#define TORCH_CHECK_LT(left, right) WARPCELL_CHECK_THAT(left, <, right)
#define TORCH_CHECK_LE(left, right) WARPCELL_CHECK_THAT(left, <=, right)
#define TORCH_CHECK_GT(left, right) WARPCELL_CHECK_THAT(left, >, right)
#define TORCH_CHECK_GE(left, right) WARPCELL_CHECK_THAT(left, >=, right)
