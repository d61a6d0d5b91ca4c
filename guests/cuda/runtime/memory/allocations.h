// The program's allocations, by their real addresses on the device.
#pragma once
#include <functional>

#include "api.h"

namespace warpcell {

// An `ARGUMENT` is an array that a host function's caller gives it.
enum class Kind { DEVICE, PINNED, MANAGED, VARIABLE, MANAGED_VARIABLE, ARGUMENT };

struct Allocation {
    Kind kind;
    host::Buffer buffer;
    uintptr_t address;
    size_t size;
    // How reports name it, such as `cudaMalloc at main.cu:12`.
    std::string label;
    Site site;
    unsigned flags = 0;
    // Whether the runtime made it for itself, so that the program can neither free it nor leak it.
    bool is_internal = false;
    // For a pool's memory or a graph's: does its books when the program frees it, and says whether the memory stays.
    std::function<bool()> on_free;

    bool is_shared_with_host() const { return kind == Kind::PINNED || kind == Kind::MANAGED || kind == Kind::MANAGED_VARIABLE; }
    void* pointer() const { return reinterpret_cast<void*>(address); }
    host::Buffer view(uintptr_t start, size_t length) const;
};

// The memory is ready on every stream when this returns. `size` is not 0.
Allocation& allocate(Kind kind, size_t size, const char* function = __builtin_FUNCTION());
Allocation& adopt(Kind kind, host::Buffer buffer, size_t size, std::string label);

// Frees it once the work that is queued has finished.
void release(Allocation& allocation);
void release_all();

// Forgets it, and leaves its memory to the caller, who has been given a view of it as an output.
void let_go(Allocation& allocation);

// Does what the program asks by `cudaFree` or `cudaFreeAsync`.
void free_for_program(Allocation& allocation);

// The allocation that holds this byte, or null.
Allocation* allocation_at(uintptr_t address);

// The allocation that holds all of this range. Any other range is refused.
Allocation& allocation_holding(const void* start, size_t size);

// The allocation that begins here, for a call that frees it.
Allocation& allocation_to_free(const void* start);

// Where an address lies, in words: in or near an allocation, in one that was freed, or nowhere.
std::string whereabouts(uintptr_t address);
bool was_freed(uintptr_t address);

// `fate` says what became of them, such as "never freed".
void list_leaks(const char* fate);

}  // namespace warpcell
