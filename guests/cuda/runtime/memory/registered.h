// Memory of the program's own that it has registered.
//
// The Wasm memory is never given to the GPU. Copies treat a registered range as any other host memory. Once the program
// asks for its address on the device, it gets a pinned twin, and each side's changes are carried to the other.
#pragma once
#include "memory/allocations.h"

namespace warpcell {

struct Registered {
    char* start;
    size_t size;
    // The twin's address, or 0.
    uintptr_t twin = 0;
    // What both sides held when they were last compared.
    std::vector<char> agreed;

    void* on_device(const void* pointer);
};

Registered* registered_at(const void* pointer);

}  // namespace warpcell
