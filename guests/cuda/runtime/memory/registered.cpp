#include "memory/registered.h"

#include <algorithm>
#include <list>

#include "streams.h"

namespace warpcell {
namespace {

std::list<Registered>& ranges() {
    static std::list<Registered> all;
    return all;
}

// Carries to `target` each run of bytes in which `source` differs from what was agreed.
void carry_changes(Registered& range, const char* source, char* target) {
    const char* end = source + range.size;
    for (size_t done = 0; done < range.size;) {
        size_t first = std::mismatch(source + done, end, range.agreed.data() + done).first - source;
        done = std::mismatch(source + first, end, range.agreed.data() + first, std::not_equal_to()).first - source;
        std::memcpy(range.agreed.data() + first, source + first, done - first);
        warpcell_copy(target + first, source + first, done - first);
    }
}

// `cudaDeviceReset` frees a twin.
bool has_twin(const Registered& range) { return range.twin && allocation_at(range.twin); }

void carry_to_twins() {
    for (Registered& range : ranges()) {
        if (has_twin(range)) carry_changes(range, range.start, reinterpret_cast<char*>(range.twin));
    }
    flush_shared_memory();
}

void carry_from_twins() {
    for (Registered& range : ranges()) {
        if (!has_twin(range)) continue;
        std::vector<char> now(range.size);
        warpcell_copy(now.data(), reinterpret_cast<char*>(range.twin), range.size);
        carry_changes(range, now.data(), range.start);
    }
    flush_shared_memory();
}

}  // namespace

void* Registered::on_device(const void* pointer) {
    if (!has_twin(*this)) {
        Allocation& allocation = allocate(Kind::PINNED, size, "cudaHostRegister");
        allocation.is_internal = true;
        twin = allocation.address;
        agreed.assign(start, start + size);
        warpcell_copy(reinterpret_cast<char*>(twin), start, size);
        before_work = carry_to_twins, after_wait = carry_from_twins;
    }
    return reinterpret_cast<char*>(twin) + (static_cast<const char*>(pointer) - start);
}

Registered* registered_at(const void* pointer) {
    for (Registered& range : ranges()) {
        if (address_of(pointer) - address_of(range.start) < range.size) return &range;
    }
    return nullptr;
}

}  // namespace warpcell

using namespace warpcell;

cudaError_t cudaHostRegister(void* pointer, size_t size, unsigned flags) {
    return api([&] {
        char* start = static_cast<char*>(pointer);
        require(size > 0 && is_near(start) && is_near(start + size - 1), "the range is not the host's own memory");
        require(!(flags & cudaHostRegisterIoMemory), "a program has no memory of other devices", cudaErrorNotSupported);
        for (const Registered& range : ranges()) {
            bool is_apart = start + size <= range.start || range.start + range.size <= start;
            require(is_apart, "part of the range is registered", cudaErrorHostMemoryAlreadyRegistered);
        }
        ranges().push_back({start, size});
    });
}

cudaError_t cudaHostUnregister(void* pointer) {
    return api([&] {
        Registered* range = registered_at(pointer);
        require(range, "the memory is not registered", cudaErrorHostMemoryNotRegistered);
        require(range->start == pointer, "the pointer is not the range's start");
        wait_for_device();
        if (has_twin(*range)) release(*allocation_at(range->twin));
        ranges().remove_if([&](const Registered& other) { return &other == range; });
    });
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* pointer, unsigned flags) {
    return api([&] {
        require(flags == 0, "the flags are not 0");
        Registered* range = registered_at(pointer);
        require(range || allocation_holding(pointer, 1).is_shared_with_host(), "the memory is not the host's");
        given(on_device) = range ? range->on_device(pointer) : pointer;
    });
}
