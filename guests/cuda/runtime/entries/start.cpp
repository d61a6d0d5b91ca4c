// The plugin's exports, and the way from them to `main` or to another host function.
#include <cxxabi.h>

#include <bit>
#include <cstdio>
#include <exception>
#include <typeinfo>

#include "entries/arguments.h"
#include "streams.h"
#include "system/system.h"

using namespace warpcell;
using host::Word;

extern "C" {
void warpcell_start_libc(char** environment, char* program);
void __wasm_call_ctors();
// clang gives `main` one of these names, by its parameters.
__attribute__((weak)) int __main_void();
__attribute__((weak)) int __main_argc_argv(int count, char** words);
}

namespace {

std::vector<char*> read_argv() {
    std::vector<char*> words;
    while (auto word = host::param_text("argv." + std::to_string(words.size()))) words.push_back(strdup(word->c_str()));
    if (words.empty()) words.push_back(strdup("program"));
    words.push_back(nullptr);
    return words;
}

[[noreturn]] void end_uncaught(const std::string& detail) {
    const char* type = abi::__cxa_current_exception_type()->name();
    const char* readable = abi::__cxa_demangle(type, nullptr, nullptr, nullptr);
    end_program("trap", format("nothing caught an exception of type %s%s", readable ? readable : type, detail.c_str()));
}

// An instance may be called again, and its variables then keep their values.
void construct_variables() {
    static bool are_constructed;
    if (std::exchange(are_constructed, true)) return;
    is_sanitized = host::has("sanitizer");
    // A kernel's fault ends the program at once, so no whole line may wait in a buffer.
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    __wasm_call_ctors();
}

[[noreturn]] void run_main() {
    if (!__main_void && !__main_argc_argv) {
        end_program("not-found", warpcell_functions ? format("there is no `main`; `warpcell call` runs a function, such as `%s`", warpcell_functions->name)
                                                    : "there is no `main`");
    }
    std::vector<char*> words = read_argv();
    construct_variables();
    std::exit(__main_argc_argv ? __main_argc_argv(words.size() - 1, words.data()) : __main_void());
}

void give_result(std::string_view dtype, const void* bytes) {
    constexpr std::string_view NAME = "result";
    using enum host::ValueCase;
    auto give = [&](host::ValueCase which, uint64_t bits) { host::attempt(host::set_value, host::word(NAME.data()), NAME.size(), which, bits, 0); };
    if (dtype == "f32") return give(NUMBER, std::bit_cast<uint64_t, double>(*static_cast<const float*>(bytes)));
    if (dtype == "f64") return give(NUMBER, *static_cast<const uint64_t*>(bytes));
    __int128 value = integer_of(dtype, bytes);
    if (value <= INT64_MAX) return give(dtype == "bool" ? BOOLEAN : INTEGER, value);
    // No integer among the WIT's values holds it.
    host::set_text(NAME, std::to_string(static_cast<uint64_t>(value)));
}

// Gives one of the host's errors, or 0.
Word run_function(const HostFunction& function) {
    auto error = [&](Word (*make)(Word, Word), const std::string& reason) {
        std::string message = format("`%s`: %s", function.signature, reason.c_str());
        return make(host::word(message.data()), message.size());
    };
    if (!function.call) return error(host::bad_input_error, "a caller can pass scalars, pointers and structs, and take only a scalar");
    construct_variables();
    try {
        Arguments arguments;
        arguments.take(function);
        uint64_t result = 0;
        function.call(arguments.addresses(), &result);
        std::fflush(nullptr);
        flush_shared_memory();
        if (*function.result_dtype) give_result(function.result_dtype, &result);
    } catch (const BadArguments& bad) {
        return error(host::bad_input_error, bad.reason);
    } catch (const Refusal& refusal) {
        return error(host::bad_input_error, refusal.reason);
    }
    list_leaks("still held when the function returned");
    // A function seldom checks its launches, and its outputs are then not what it meant them to be.
    cudaError_t unread = cudaGetLastError();
    return unread ? error(host::failed_error, format("it returned with the error %s unread", cudaGetErrorName(unread))) : 0;
}

const HostFunction* find_function(std::string_view name) {
    for (const HostFunction* function = warpcell_functions; function && function->name; function++) {
        if (function->name == name) return function;
    }
    return nullptr;
}

}  // namespace

// The host calls this first, so libc is ready before any other export runs.
extern "C" __attribute__((export_name("warpcell:gpu/entries@1.1.0#names"))) Word warpcell_names() {
    static char* no_environment[1];
    static char program[] = "program";
    warpcell_start_libc(no_environment, program);
    static std::vector<Word> names = {host::word("main"), 4};
    for (const HostFunction* function = warpcell_functions; function && function->name; function++) {
        names.insert(names.end(), {host::word(function->name), static_cast<Word>(std::strlen(function->name))});
    }
    static Word list[2];
    list[0] = host::word(names.data()), list[1] = names.size() / 2;
    return host::word(list);
}

extern "C" __attribute__((export_name("warpcell:gpu/entries@1.1.0#run"))) Word warpcell_run(Word name, Word length) {
    char* letters = reinterpret_cast<char*>(uintptr_t{name});
    const HostFunction* function = find_function({letters, length});
    std::free(letters);
    try {
        warpcell::system::is_in_function = function != nullptr;
        if (!function) run_main();
        static Word result[2];
        result[1] = run_function(*function), result[0] = result[1] != 0;
        return host::word(result);
    } catch (const std::exception& error) {
        end_uncaught(std::string(": ") + error.what());
    } catch (...) {
        end_uncaught("");
    }
}

extern "C" __attribute__((export_name("cabi_realloc"))) Word warpcell_allocate(Word old, Word, Word, Word size) {
    if (void* target = std::exchange(host::Landing::next, nullptr)) return host::word(target);
    return host::word(std::realloc(reinterpret_cast<void*>(uintptr_t{old}), size));
}
