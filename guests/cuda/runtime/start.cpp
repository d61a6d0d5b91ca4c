// The plugin's exports, and the way from them to `main`.
#include <cxxabi.h>

#include <cstdio>
#include <exception>
#include <typeinfo>

#include "api.h"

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

std::vector<char*> read_arguments() {
    std::vector<char*> words;
    for (;;) {
        std::string name = "argv." + std::to_string(words.size());
        host::Reply reply = host::ask(host::param, host::word(name.data()), name.size());
        if (!reply.is_second_case()) break;
        words.push_back(strdup(reply.take<std::string>(4).c_str()));
    }
    if (words.empty()) words.push_back(strdup("program"));
    words.push_back(nullptr);
    return words;
}

[[noreturn]] void end_uncaught(const std::string& detail) {
    const char* type = abi::__cxa_current_exception_type()->name();
    const char* readable = abi::__cxa_demangle(type, nullptr, nullptr, nullptr);
    end_program("trap", format("nothing caught an exception of type %s%s", readable ? readable : type, detail.c_str()));
}

}  // namespace

// The host calls this first, so libc is ready before any other export runs.
extern "C" __attribute__((export_name("warpcell:gpu/entries@1.1.0#names"))) Word warpcell_names() {
    static char* no_environment[1];
    static char program[] = "program";
    warpcell_start_libc(no_environment, program);
    static Word name[2], list[2];
    name[0] = host::word("main"), name[1] = 4;
    list[0] = host::word(name), list[1] = 1;
    return host::word(list);
}

extern "C" __attribute__((export_name("warpcell:gpu/entries@1.1.0#run"))) Word warpcell_run(Word, Word) {
    if (!__main_void && !__main_argc_argv) end_program("not-found", "the program has no `main`");
    is_sanitized = host::has("sanitizer");
    // A kernel's fault ends the program at once, so no whole line may wait in a buffer.
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    std::vector<char*> words = read_arguments();
    try {
        __wasm_call_ctors();
        std::exit(__main_argc_argv ? __main_argc_argv(words.size() - 1, words.data()) : __main_void());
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
