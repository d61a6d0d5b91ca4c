// What crosses between Python and an extension's function, and how it becomes the function's own types.
#pragma once
#include <tuple>

#include "tensor.h"

namespace warpcell::extension {

struct Value {
    enum Kind { NONE, NUMBER, TEXT, DTYPE, DEVICE, TENSOR, LIST, TUPLE };

    Kind kind = NONE;
    // A dtype and a device have their numbers here too.
    at::Scalar number;
    std::string text;
    at::Tensor tensor;
    std::vector<Value> items;

    Value() = default;
    Value(Kind kind, at::Scalar number = {}) : kind(kind), number(number) {}
    Value(Kind kind, std::vector<Value> items) : kind(kind), items(std::move(items)) {}

    // These throw `Mismatch` for a value that is something else.
    const Value& of_kind(Kind wanted) const;
    at::Scalar as_number() const;
    int64_t as_integer(int64_t least, int64_t most) const;
    const std::vector<Value>& as_items(at::optional<size_t> count = at::nullopt) const;
};

// Says what a parameter takes.
struct Mismatch {
    std::string wanted;
};

template <class Type, class = void>
struct Convert {
    static_assert(sizeof(Type) == 0, "this type is not offered for a parameter or a result of an extension's function");
};

template <class Type>
Value to_value(const Type& given) {
    return Convert<std::decay_t<const Type>>::to(given);
}

template <class Type>
auto from_value(const Value& value) {
    return Convert<std::decay_t<Type>>::from(value);
}

template <class Number>
struct Convert<Number, std::enable_if_t<std::is_arithmetic_v<Number>>> {
    static Value to(Number number) { return {Value::NUMBER, number}; }
    static Number from(const Value& value) {
        using Limits = std::numeric_limits<Number>;
        if constexpr (std::is_floating_point_v<Number> || std::is_same_v<Number, bool>) return value.as_number().to<Number>();
        else return value.as_integer(Limits::min(), std::min<uint64_t>(Limits::max(), INT64_MAX));
    }
};

template <>
struct Convert<at::Scalar> {
    static Value to(at::Scalar number) { return {Value::NUMBER, number}; }
    static at::Scalar from(const Value& value) { return value.as_number(); }
};

template <>
struct Convert<at::ScalarType> {
    static Value to(at::ScalarType type) { return {Value::DTYPE, static_cast<int>(type)}; }
    static at::ScalarType from(const Value& value) { return static_cast<at::ScalarType>(value.of_kind(Value::DTYPE).number.toInt()); }
};

template <>
struct Convert<at::Device> {
    static at::Device from(const Value& value) { return value.of_kind(Value::DEVICE).number.toBool() ? at::kCUDA : at::kCPU; }
};

template <class Text>
struct Convert<Text, std::enable_if_t<std::is_same_v<Text, std::string> || std::is_same_v<Text, const char*>>> {
    static Value to(std::string text) {
        Value value(Value::TEXT);
        value.text = std::move(text);
        return value;
    }
    static Text from(const Value& value) {
        if constexpr (std::is_pointer_v<Text>) return value.of_kind(Value::TEXT).text.c_str();
        else return value.of_kind(Value::TEXT).text;
    }
};

template <>
struct Convert<at::Tensor> {
    static Value to(const at::Tensor& tensor) {
        Value value(tensor.defined() ? Value::TENSOR : Value::NONE);
        value.tensor = tensor;
        return value;
    }
    static at::Tensor from(const Value& value) { return value.of_kind(Value::TENSOR).tensor; }
};

template <class None>
struct Convert<None, std::enable_if_t<std::is_same_v<None, std::nullopt_t> || std::is_null_pointer_v<None>>> {
    static Value to(None) { return {}; }
};

template <class Item>
struct Convert<std::optional<Item>> {
    static Value to(const std::optional<Item>& item) { return item ? to_value(*item) : Value(); }
    static auto from(const Value& value) {
        return value.kind == Value::NONE ? std::nullopt : std::optional(from_value<Item>(value));
    }
};

template <class Item>
struct Convert<std::vector<Item>> {
    static Value to(at::ArrayRef<Item> items) {
        Value list(Value::LIST);
        for (const Item& item : items) list.items.push_back(to_value(item));
        return list;
    }
    static std::vector<Item> from(const Value& value) {
        std::vector<Item> items;
        for (const Value& item : value.as_items()) items.push_back(from_value<Item>(item));
        return items;
    }
};

// A parameter of this type views a vector, which lasts for the call.
template <class Item>
struct Convert<at::ArrayRef<Item>> : Convert<std::vector<Item>> {};

// A tuple, a pair or an array.
template <class Tuple>
struct Convert<Tuple, std::void_t<decltype(std::tuple_size<Tuple>::value)>> {
    static Value to(const Tuple& tuple) {
        return std::apply([](const auto&... items) { return Value(Value::TUPLE, std::vector<Value>{to_value(items)...}); }, tuple);
    }
    static Tuple from(const Value& value) { return from(value, std::make_index_sequence<std::tuple_size_v<Tuple>>()); }

    template <size_t... index>
    static Tuple from(const Value& value, std::index_sequence<index...>) {
        return {from_value<std::tuple_element_t<index, Tuple>>(value.as_items(sizeof...(index))[index])...};
    }
};

}  // namespace warpcell::extension
