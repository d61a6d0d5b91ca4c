// What the runtime tells the user, each with the line of the source that it concerns.
#pragma once
#include <cstdint>
#include <string>

#include "lowering.h"

namespace warpcell {

// A line of the user's source, as the lowering numbers it.
struct Site {
    uint32_t number = warpcell_site;

    // Such as `main.cu:12`.
    std::string text() const;
};

__attribute__((format(printf, 1, 2))) std::string format(const char* pattern, ...);

// Logs a warning, once for each site and `kind`.
void warn(int kind, const std::string& text, Site site = {});

// Ends the program with one of the host's codes, such as `out-of-bounds`.
[[noreturn]] void end_program(const std::string& code, const std::string& text);

extern bool is_sanitized;

// Lets the sanitizer's findings name this site.
void tell_site(Site site = {});

}  // namespace warpcell
