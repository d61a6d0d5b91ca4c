#include "report.h"

#include <cstdarg>
#include <cstdio>
#include <set>

#include "api.h"

uint32_t warpcell_site;
char warpcell_files[64 << 10];

namespace warpcell {

bool is_sanitized;

namespace {

constexpr uint32_t LINE_BITS = 20;

std::string format_list(const char* pattern, va_list values) {
    char text[4096];
    std::vsnprintf(text, sizeof text, pattern, values);
    return text;
}

}  // namespace

std::string Site::text() const {
    if (number == 0) return "the program's start";
    const char* name = warpcell_files;
    for (uint32_t file = number >> LINE_BITS; file > 0; file--) name += std::strlen(name) + 1;
    return format("%s:%u", name, number & ((1 << LINE_BITS) - 1));
}

std::string format(const char* pattern, ...) {
    va_list values;
    va_start(values, pattern);
    std::string text = format_list(pattern, values);
    va_end(values);
    return text;
}

void refuse(cudaError_t code, const char* pattern, ...) {
    va_list values;
    va_start(values, pattern);
    std::string reason = format_list(pattern, values);
    va_end(values);
    throw Refusal{code, reason};
}

void warn(int kind, const std::string& text, Site site) {
    static std::set<std::pair<uint32_t, int>> given;
    if (!given.insert({site.number, kind}).second) return;
    std::string line = site.text() + ": warning: " + text + "\n";
    host::write_error(host::word(line.data()), line.size());
}

void end_program(const std::string& code, const std::string& text) {
    std::string message = Site{}.text() + ": " + text;
    std::fflush(stdout);
    host::end(host::word(code.data()), code.size(), host::word(message.data()), message.size());
    __builtin_trap();
}

void tell_site(Site site) {
    static uint32_t told;
    if (!is_sanitized || std::exchange(told, site.number) == site.number) return;
    std::string place = site.text();
    host::at(host::word(place.data()), place.size());
}

}  // namespace warpcell
