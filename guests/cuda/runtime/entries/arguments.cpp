// `wit/process.wit` says how a caller writes arguments.
#include "entries/arguments.h"

#include <cmath>

namespace warpcell {
namespace {

bool is_integer(std::string_view dtype) { return dtype.starts_with('i') || dtype.starts_with('u'); }

size_t integer_size(std::string_view dtype) { return dtype == "bool" ? 1 : std::atoi(dtype.data() + 1) / 8; }

// C lets a signed integer and an unsigned one of the same width stand for each other.
bool is_alike(std::string_view one, std::string_view other) {
    return one == other || (is_integer(one) && is_integer(other) && one.substr(1) == other.substr(1));
}

template <class T>
std::string bytes_of(T value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string wanted(const HostParameter& parameter) {
    if (parameter.passing == STRUCT) return format("%zu bytes", parameter.size);
    if (parameter.passing == SCALAR) return parameter.dtype;
    return *parameter.dtype ? format("an array of %s", parameter.dtype) : "an array";
}

[[noreturn]] void reject(const HostParameter& parameter, const std::string& given) {
    throw BadArguments{format("is %s, and `%s` takes %s", given.c_str(), parameter.declaration, wanted(parameter).c_str())};
}

std::string fit_integer(const HostParameter& parameter, __int128 value) {
    std::string bytes = bytes_of(value).substr(0, parameter.size);
    bool is_bool = parameter.dtype == std::string_view("bool");
    if (integer_of(parameter.dtype, bytes.data()) == value && (!is_bool || value <= 1)) return bytes;
    throw BadArguments{format("is outside the range of `%s`", parameter.declaration)};
}

std::string fit_float(const HostParameter& parameter, double value) {
    if (parameter.size == sizeof(double)) return bytes_of(value);
    if (std::isinf(static_cast<float>(value)) == std::isinf(value)) return bytes_of<float>(value);
    throw BadArguments{format("is outside the range of `%s`", parameter.declaration)};
}

// A number with no type of its own takes its parameter's.
std::string convert_number(const HostParameter& parameter, const std::string& dtype, const std::string& bytes) {
    bool wants_float = parameter.dtype[0] == 'f';
    if (parameter.passing != SCALAR || (dtype == "f64" && !wants_float)) reject(parameter, dtype == "f64" ? "a fraction" : "a number");
    if (dtype != "f64") {
        __int128 value = integer_of(dtype, bytes.data());
        return wants_float ? fit_float(parameter, value) : fit_integer(parameter, value);
    }
    double value;
    std::memcpy(&value, bytes.data(), sizeof value);
    return fit_float(parameter, value);
}

std::string convert_value(const HostParameter& parameter, const std::string& kind, const std::string& bytes) {
    constexpr std::string_view UNTYPED = "any-";
    bool is_pointer = parameter.passing == POINTER || parameter.passing == CONST_POINTER;
    if (kind == "null") return is_pointer ? bytes_of<uintptr_t>(0) : (reject(parameter, "null"), "");
    if (kind.starts_with(UNTYPED)) return convert_number(parameter, kind.substr(UNTYPED.size()), bytes);
    if (kind == "bytes") {
        if (is_pointer || bytes.size() != parameter.size) reject(parameter, format("%zu bytes", bytes.size()));
        return bytes;
    }
    // The command line has no `bool`.
    bool is_flag = parameter.dtype == std::string_view("bool") && is_alike(kind, "u8");
    if (is_pointer || !(is_flag || is_alike(kind, parameter.dtype))) reject(parameter, kind);
    return is_integer(kind) ? fit_integer(parameter, integer_of(kind, bytes.data())) : bytes;
}

std::vector<std::string> read_arguments() {
    std::vector<std::string> texts;
    while (auto text = host::param_text("argument." + std::to_string(texts.size()))) texts.push_back(*text);
    return texts;
}

}  // namespace

std::string from_hex(std::string_view digits) {
    std::string bytes;
    for (; digits.size() >= 2; digits.remove_prefix(2)) bytes += std::stoi(std::string(digits.substr(0, 2)), nullptr, 16);
    return bytes;
}

__int128 integer_of(std::string_view dtype, const void* bytes) {
    __int128 value = 0;
    size_t size = integer_size(dtype), unused_bits = 128 - 8 * size;
    std::memcpy(&value, bytes, size);
    return dtype.starts_with('i') ? value << unused_bits >> unused_bits : value;
}

void Arguments::take(const HostFunction& function) {
    std::vector<std::string> texts = read_arguments();
    if (texts.size() != function.parameter_count) {
        throw BadArguments{format("it has %zu parameters and was given %zu arguments", function.parameter_count, texts.size())};
    }
    for (size_t index = 0; index < texts.size(); index++) {
        const HostParameter& parameter = function.parameters[index];
        size_t space = texts[index].find(' ');
        std::string kind = texts[index].substr(0, space), rest = texts[index].substr(space + 1), bytes;
        try {
            bool is_array = kind == "in" || kind == "inout" || kind == "out";
            bytes = is_array ? bytes_of(borrow_array(parameter, "argument." + std::to_string(index), kind, rest))
                             : convert_value(parameter, kind, from_hex(rest));
        } catch (const BadArguments& bad) {
            throw BadArguments{format("argument %zu %s", index + 1, bad.reason.c_str())};
        }
        auto& value = values_.emplace_back(std::make_unique<std::max_align_t[]>(bytes.size() / sizeof(std::max_align_t) + 1));
        addresses_.push_back(std::memcpy(value.get(), bytes.data(), bytes.size()));
    }
}

uintptr_t Arguments::borrow_array(const HostParameter& parameter, const std::string& key, const std::string& right, const std::string& label) {
    host::Reply reply = host::attempt(host::input, host::word(key.data()), key.size());
    host::Buffer buffer(reply);
    auto dtype = reply.take<std::string>(8);
    reply.take<std::vector<uint64_t>>(16);
    // A raw file is an array of `u8`, and `char*` points to any bytes.
    bool is_untyped = dtype == "u8" || !*parameter.dtype || is_alike(parameter.dtype, "u8");
    bool is_pointer = parameter.passing == POINTER || parameter.passing == CONST_POINTER;
    if (!is_pointer || !(is_untyped || is_alike(dtype, parameter.dtype))) reject(parameter, "an array of " + dtype);
    if (right == "out" && parameter.passing == CONST_POINTER) {
        throw BadArguments{format("is an output, and `%s` is only read", parameter.declaration)};
    }

    size_t size = host::buffer_size(buffer);
    auto address = host::attempt<8>(host::expose, host::Word{buffer}).at<uintptr_t>(8);
    // One array may be lent twice, or with a part of itself.
    const Allocation* known = allocation_at(address);
    if (size > 0 && !(known && address + size <= known->address + known->size)) {
        Allocation& allocation = adopt(Kind::ARGUMENT, std::move(buffer), size, label);
        allocation.is_internal = true;
        borrowed_.push_back(address);
    }
    return address;
}

Arguments::~Arguments() {
    for (uintptr_t address : borrowed_) {
        Allocation* allocation = allocation_at(address);
        if (allocation && allocation->kind == Kind::ARGUMENT) release(*allocation);
    }
}

}  // namespace warpcell
