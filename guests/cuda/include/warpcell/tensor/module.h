// `PYBIND11_MODULE`, and the table of an extension's functions that it fills.
#pragma once
#include <functional>

#include "values.h"

namespace pybind11 {

// A parameter's name, and its default if it has one.
struct arg {
    std::string name;
    std::optional<warpcell::extension::Value> fallback;

    explicit arg(const char* name) : name(name) {}
    arg& noconvert(bool = true) { return *this; }
    arg& none(bool = true) { return *this; }

    template <class Type>
    arg& operator=(const Type& value) {
        fallback = warpcell::extension::to_value(value);
        return *this;
    }
};

inline std::nullopt_t none() { return std::nullopt; }

// These change nothing. A call never holds the GIL.
struct kw_only {};
struct gil_scoped_release {
    gil_scoped_release() {}
};
template <class...>
struct call_guard {};

namespace literals {
inline arg operator""_a(const char* name, size_t) { return arg(name); }
}  // namespace literals

}  // namespace pybind11

namespace py = pybind11;

namespace warpcell::extension {

struct Function {
    std::string name, doc;
    size_t parameter_count;
    // Empty if its parameters have no names.
    std::vector<py::arg> parameters;
    // `position` says which argument a `Mismatch` is about.
    std::function<Value(const std::vector<Value>& arguments, size_t& position)> call;

    void describe(const char* text) { doc = text; }
    void describe(const py::arg& parameter) { parameters.push_back(parameter); }
    void describe(py::kw_only) {}
    template <class... Guards>
    void describe(py::call_guard<Guards...>) {}
};

template <class Result, class... Parameters, size_t... index>
Value call_with(const std::function<Result(Parameters...)>& body, const std::vector<Value>& arguments, size_t& position, std::index_sequence<index...>) {
    // Braces convert the arguments in order.
    std::tuple<decltype(from_value<Parameters>(arguments[index]))...> converted{from_value<Parameters>(arguments[position = index])...};
    if constexpr (std::is_void_v<Result>) return body(std::get<index>(converted)...), Value();
    else return to_value(body(std::get<index>(converted)...));
}

template <class Result, class... Parameters>
Function function_of(const char* name, std::function<Result(Parameters...)> body) {
    auto call = [body](const std::vector<Value>& arguments, size_t& position) {
        return call_with(body, arguments, position, std::index_sequence_for<Parameters...>());
    };
    return {name, "", sizeof...(Parameters), {}, call};
}

struct Module {
    std::string text;
    // Several may have one name. The first that takes the arguments is called.
    std::vector<Function> functions;

    std::string& doc() { return text; }

    template <class Body, class... Descriptions>
    Module& def(const char* name, Body body, const Descriptions&... descriptions) {
        functions.push_back(function_of(name, std::function(body)));
        (functions.back().describe(descriptions), ...);
        return *this;
    }
};

// Answers the running call. The first one has `define` fill the module.
void serve(void (*define)(Module&));

}  // namespace warpcell::extension

namespace pybind11 {
using module_ = warpcell::extension::Module;
using module = module_;
}  // namespace pybind11

namespace at {
template <class Body>
Body wrap_pybind_function(Body body) {
    return body;
}
}  // namespace at

#define PYBIND11_MODULE(name, variable)                                                           \
    static void warpcell_define_module(::pybind11::module_&);                                     \
    extern "C" void warpcell_extension() { ::warpcell::extension::serve(warpcell_define_module); } \
    static void warpcell_define_module([[maybe_unused]] ::pybind11::module_& variable)
