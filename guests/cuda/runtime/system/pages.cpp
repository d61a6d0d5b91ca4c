// Anonymous `mmap`, from which musl's allocator takes its memory. A Wasm memory never shrinks, so pages are used again.
#include <cerrno>
#include <cstdint>
#include <cstring>

#include "lowering.h"
#include "system/system.h"

namespace warpcell::system {
namespace {

constexpr size_t PAGE = 4096, WASM_PAGE = 64 << 10;

// A run of free pages, described in its own first bytes. The runs are in the order of their addresses.
struct FreeRun {
    size_t size;
    FreeRun* next;

    char* end() { return reinterpret_cast<char*>(this) + size; }

    void join_next() {
        if (end() != reinterpret_cast<char*>(next)) return;
        size += next->size;
        next = next->next;
    }
};

FreeRun* first_free;
// The pages at the memory's end that nothing has used, which are zero.
uintptr_t fresh_start, fresh_end;

size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

}  // namespace

long map_pages(size_t size) {
    if (size >> 32) return -ENOMEM;
    size = round_up(size, PAGE);
    for (FreeRun** link = &first_free; *link; link = &(*link)->next) {
        FreeRun* run = *link;
        if (run->size < size) continue;
        run->size -= size;
        if (run->size == 0) *link = run->next;
        return address_of(std::memset(run->end(), 0, size));
    }
    if (fresh_end == 0) fresh_start = fresh_end = __builtin_wasm_memory_size(0) * WASM_PAGE;
    if (fresh_end - fresh_start < size) {
        size_t growth = round_up(size - (fresh_end - fresh_start), WASM_PAGE);
        if (__builtin_wasm_memory_grow(0, growth / WASM_PAGE) == SIZE_MAX) return -ENOMEM;
        fresh_end += growth;
    }
    fresh_start += size;
    return fresh_start - size;
}

long unmap_pages(char* start, size_t size) {
    auto* freed = reinterpret_cast<FreeRun*>(start);
    FreeRun *before = nullptr, **link = &first_free;
    for (; *link && *link < freed; link = &before->next) before = *link;
    *freed = {round_up(size, PAGE), *link};
    *link = freed;
    freed->join_next();
    if (before) before->join_next();
    return 0;
}

}  // namespace warpcell::system
