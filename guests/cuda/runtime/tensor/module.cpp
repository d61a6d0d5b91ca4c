// Answers a call of an extension: finds the function, binds its arguments, and gives back what it returns or throws.
#include <warpcell/tensor/module.h>

#include "tensor/words.h"

namespace warpcell::extension {
namespace {

// The caller gets it as a `TypeError`.
struct BadCall {
    std::string reason;
};

// The caller's arguments. Those that have names come last.
struct Call {
    std::vector<Value> arguments;
    std::vector<std::string> names;
};

std::vector<Value> bind(const Function& function, const Call& call) {
    size_t unnamed = call.arguments.size() - call.names.size(), count = function.parameter_count, names_used = 0;
    if (unnamed > count) throw BadCall{at::str("it takes ", count, " arguments, not ", call.arguments.size())};
    std::vector<Value> bound(call.arguments.begin(), call.arguments.begin() + unnamed);
    for (size_t position = unnamed; position < count; position++) {
        const py::arg* parameter = position < function.parameters.size() ? &function.parameters[position] : nullptr;
        auto name = parameter ? std::ranges::find(call.names, parameter->name) : call.names.end();
        if (name != call.names.end()) bound.push_back(call.arguments[unnamed + (name - call.names.begin())]), names_used++;
        else if (parameter && parameter->fallback) bound.push_back(*parameter->fallback);
        else throw BadCall{at::str("argument ", position + 1, " of ", count, " is missing")};
    }
    if (names_used < call.names.size()) throw BadCall{"a keyword names no parameter, or one that has an argument already"};
    return bound;
}

Value call_function(const Module& module, const std::string& name, const Call& call) {
    std::string reasons;
    for (const Function& function : module.functions) {
        if (function.name != name) continue;
        size_t position = 0;
        try {
            return function.call(bind(function, call), position);
        } catch (const Mismatch& mismatch) {
            reasons += at::str(reasons.empty() ? "" : "; or ", "argument ", position + 1, " must be ", mismatch.wanted);
        } catch (const BadCall& bad) {
            reasons += at::str(reasons.empty() ? "" : "; or ", bad.reason);
        }
    }
    throw BadCall{at::str(name, "(): ", reasons)};
}

Value describe(const Module& module) {
    std::vector<std::pair<std::string, std::string>> functions;
    for (const Function& function : module.functions) functions.emplace_back(function.name, function.doc);
    return to_value(std::pair(module.text, functions));
}

std::string answer(void (*define)(Module&)) {
    static std::optional<Module> module;
    if (!module) define(module.emplace());
    std::string text = host::param_text("call").value_or("none");
    Inputs inputs;
    Value request = Reader(text, inputs).value(), result;
    if (request.kind == Value::NONE) result = describe(*module);
    else {
        const std::vector<Value>& parts = request.as_items(3);
        result = call_function(*module, parts[0].text, {parts[1].items, from_value<std::vector<std::string>>(parts[2])});
    }
    inputs.write_back();
    Writer writer(host::param_text("packs").has_value());
    writer.value(result);
    return "returned " + writer.text;
}

std::string failure(const char* kind, const std::string& message) {
    // The exception says more than the error of a launch that may have led to it.
    cudaGetLastError();
    Writer writer;
    writer.value(to_value(message));
    return at::str(kind, ' ', writer.text);
}

}  // namespace

void serve(void (*define)(Module&)) {
    std::string text;
    try {
        text = answer(define);
    } catch (const BadCall& bad) {
        text = failure("bad-call", bad.reason);
    } catch (const std::exception& error) {
        text = failure("threw", error.what());
    }
    host::set_text("answer", text);
}

const Value& Value::of_kind(Kind wanted) const {
    constexpr std::array NAMES{"None", "a number", "a string", "a dtype", "a device", "a tensor", "a list", "a tuple"};
    if (kind != wanted) throw Mismatch{at::str(NAMES[wanted], ", not ", NAMES[kind])};
    return *this;
}

at::Scalar Value::as_number() const { return kind == TENSOR && tensor.numel() == 1 ? tensor.item() : of_kind(NUMBER).number; }

int64_t Value::as_integer(int64_t least, int64_t most) const {
    at::Scalar given = as_number();
    if (given.isFloatingPoint() || given.toLong() < least || given.toLong() > most) throw Mismatch{at::str("an integer from ", least, " to ", most)};
    return given.toLong();
}

const std::vector<Value>& Value::as_items(at::optional<size_t> count) const {
    of_kind(kind == TUPLE ? TUPLE : LIST);
    if (count && items.size() != count) throw Mismatch{at::str("a sequence of ", *count, " items, not ", items.size())};
    return items;
}

}  // namespace warpcell::extension
