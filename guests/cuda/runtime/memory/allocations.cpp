#include "memory/allocations.h"

#include <deque>
#include <map>

#include "streams.h"

namespace warpcell {
namespace {

struct Freed {
    uintptr_t address;
    size_t size;
    std::string label;
    Site site;
};

constexpr size_t MAX_FREED_KEPT = 4096, MAX_LEAKS_LISTED = 20;
// An address this close to an allocation is taken to have run out of it.
constexpr size_t NEARBY = 1 << 20;

std::map<uintptr_t, Allocation>& live() {
    static std::map<uintptr_t, Allocation> allocations;
    return allocations;
}

// The newest comes first.
std::deque<Freed>& freed() {
    static std::deque<Freed> allocations;
    return allocations;
}

const Freed* freed_at(uintptr_t address) {
    for (const Freed& old : freed()) {
        if (address - old.address < old.size) return &old;
    }
    return nullptr;
}

Allocation* last_from(uintptr_t address) {
    auto after = live().upper_bound(address);
    return after == live().begin() ? nullptr : &std::prev(after)->second;
}

}  // namespace

host::Buffer Allocation::view(uintptr_t start, size_t length) const {
    return host::Buffer(host::attempt(host::view, host::Word{buffer}, start - address, length));
}

Allocation& allocate(Kind kind, size_t size, const char* function) {
    auto import = kind == Kind::PINNED ? host::alloc_pinned : kind == Kind::MANAGED ? host::alloc_managed : host::alloc_scratch;
    // With a byte to spare, a pointer to the end of one allocation is not taken for one to the next.
    host::Buffer buffer(host::attempt(import, service_stream(), std::max(size, size + 1)));
    std::string label = format("%s at %s", function, Site{}.text().c_str());
    host::set_label(buffer, host::word(label.data()), label.size());
    host::attempt(host::synchronize_stream, service_stream());
    return adopt(kind, std::move(buffer), size, label);
}

Allocation& adopt(Kind kind, host::Buffer buffer, size_t size, std::string label) {
    host::Buffer exposed(host::attempt(host::view, host::Word{buffer}, uint64_t{0}, size));
    auto address = host::attempt<8>(host::expose, host::Word{exposed}).at<uintptr_t>(8);
    return live()[address] = Allocation{kind, std::move(buffer), address, size, std::move(label)};
}

void release(Allocation& allocation) {
    flush_shared_memory();
    if (allocation.kind == Kind::DEVICE || allocation.kind == Kind::PINNED || allocation.kind == Kind::MANAGED) {
        host::attempt(host::free_buffer, host::Word{allocation.buffer});
    }
    let_go(allocation);
}

void let_go(Allocation& allocation) {
    freed().push_front({allocation.address, allocation.size, allocation.label});
    if (freed().size() > MAX_FREED_KEPT) freed().pop_back();
    live().erase(uintptr_t{allocation.address});
}

void free_for_program(Allocation& allocation) {
    // The books may hold the last claim to the memory, so they must outlive it.
    auto on_free = allocation.on_free;
    if (!on_free || !on_free()) release(allocation);
}

void release_all() {
    while (!live().empty()) release(live().begin()->second);
}

Allocation* allocation_at(uintptr_t address) {
    Allocation* allocation = last_from(address);
    return allocation && address - allocation->address < allocation->size ? allocation : nullptr;
}

Allocation& allocation_holding(const void* start, size_t size) {
    Allocation* allocation = allocation_at(address_of(start));
    if (allocation && size <= allocation->address + allocation->size - address_of(start)) return *allocation;
    refuse(cudaErrorInvalidValue, "no allocation holds %zu bytes at %s", size, whereabouts(address_of(start)).c_str());
}

Allocation& allocation_to_free(const void* start) {
    Allocation* allocation = allocation_at(address_of(start));
    if (allocation && allocation->pointer() == start && !allocation->is_internal) return *allocation;
    refuse(cudaErrorInvalidValue, "no allocation begins at %s", whereabouts(address_of(start)).c_str());
}

std::string whereabouts(uintptr_t address) {
    if (address < NULL_PAGE) return address ? format("offset %lu from a null pointer", address) : "a null pointer";
    if (address >> 32 == 0) return format("%#lx, which is the host's own memory", address);
    const Freed* old = allocation_at(address) ? nullptr : freed_at(address);
    if (old) {
        return format("offset %lu of `%s`, which was freed at %s", address - old->address, old->label.c_str(), old->site.text().c_str());
    }
    const Allocation* nearest = last_from(address);
    size_t distance = nearest ? std::max(address, nearest->address + nearest->size) - (nearest->address + nearest->size) : SIZE_MAX;
    if (auto after = live().upper_bound(address); after != live().end() && after->first - address < distance) {
        nearest = &after->second, distance = after->first - address;
    }
    if (distance > NEARBY) return format("%#lx, which is near no allocation", address);
    return format("offset %ld of `%s` (%zu bytes)", static_cast<long>(address - nearest->address), nearest->label.c_str(), nearest->size);
}

bool was_freed(uintptr_t address) { return !allocation_at(address) && freed_at(address); }

void list_leaks(const char* fate) {
    struct Leak {
        size_t count, bytes;
    };
    std::map<uint32_t, Leak> by_site;
    for (const auto& [address, allocation] : live()) {
        if (allocation.is_internal) continue;
        Leak& leak = by_site[allocation.site.number];
        leak.count++, leak.bytes += allocation.size;
    }
    size_t listed = 0;
    for (const auto& [site, leak] : by_site) {
        std::string text = format("leak: %zu bytes in %zu allocation%s %s", leak.bytes, leak.count, leak.count == 1 ? "" : "s", fate);
        bool is_last = ++listed == MAX_LEAKS_LISTED && listed < by_site.size();
        warn(0, is_last ? text + format(", and more from %zu other lines", by_site.size() - listed) : text, {site});
        if (is_last) break;
    }
}

}  // namespace warpcell
