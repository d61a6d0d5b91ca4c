// What the toolchain's lowering uses of the runtime. It tests the address of each load and store in host code. One in
// the Wasm memory is "near" and is used as it is; a null pointer or a device address is "far", and comes here.
#pragma once
#include <cstddef>
#include <cstdint>

extern "C" {

// The line of the user's source that last made a call or a far access.
extern uint32_t warpcell_site;
// The names of the files that sites refer to, each with a NUL after it.
extern char warpcell_files[64 << 10];

// These two take and give addresses as lowered code holds them: less `NULL_PAGE`.
//
// Gives a near address that stands for a far one until the next such call. `access` is its size, with `IS_STORE`.
uintptr_t warpcell_reach(uintptr_t lowered, uint32_t access);
// Ends the program for a far access that can never be right.
[[noreturn]] void warpcell_stray(uintptr_t lowered, uint32_t access);
// Ends the program, whose stack has overflowed.
[[noreturn]] void warpcell_overflow();
// `memmove` and `memset`, where an address is far.
void warpcell_copy(char* target, const char* source, size_t size);
void warpcell_fill(char* target, int byte, size_t size);
}

namespace warpcell {

constexpr uint32_t IS_STORE = 1 << 8;
constexpr uintptr_t NULL_PAGE = 4096;

inline uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }
inline bool is_near(const void* pointer) { return address_of(pointer) >= NULL_PAGE && address_of(pointer) >> 32 == 0; }

}  // namespace warpcell
