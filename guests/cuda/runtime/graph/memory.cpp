// The memory of allocation nodes. Each node has its own, where the driver lets graphs that never run together share.
#include "graph/graph.h"

using namespace warpcell;

namespace {

struct Figure {
    uint64_t now = 0, peak = 0;

    void add(int64_t bytes) { now += bytes, peak = std::max(peak, now); }
} used, reserved;

std::unordered_map<uintptr_t, GraphMemory*>& by_address() {
    static std::unordered_map<uintptr_t, GraphMemory*> memories;
    return memories;
}

}  // namespace

GraphMemory::~GraphMemory() {
    reserved.add(-size);
    by_address().erase(address);
    // `cudaDeviceReset` may have freed it, and another allocation may have its address.
    Allocation* allocation = allocation_at(address);
    if (allocation && allocation->is_internal) release(*allocation);
}

void GraphMemory::set_live(bool wanted) {
    if (wanted == is_live()) return;
    allocation_holding(reinterpret_cast<void*>(address), size).is_internal = !wanted;
    used.add(wanted ? size : -size);
    // Letting go may destroy this object, so it comes last.
    auto last_hold = std::exchange(hold_while_live, wanted ? shared_from_this() : nullptr);
}

Allocate::Allocate(size_t size) {
    require(size > 0, "the size is 0");
    Allocation& allocation = allocate(Kind::DEVICE, size, "a graph's allocation");
    memory = std::make_shared<GraphMemory>();
    memory->address = allocation.address, memory->size = size;
    by_address()[allocation.address] = memory.get();
    reserved.add(size);
    allocation.is_internal = true;
    allocation.on_free = [memory = memory.get()] { return memory->set_live(false), true; };
}

Free::Free(void* pointer) {
    auto found = by_address().find(address_of(pointer));
    require(found != by_address().end(), "a graph frees only what a graph allocates");
    memory = found->second->shared_from_this();
}

void Free::run(Queue&) const {
    require(memory->is_live(), "the graph frees memory that is not allocated");
    memory->set_live(false);
}

cudaError_t cudaDeviceGetGraphMemAttribute(int device, cudaGraphMemAttributeType attribute, void* value) {
    return api([&] {
        require_device(device);
        uint64_t& answer = given(static_cast<uint64_t*>(value));
        switch (attribute) {
            case cudaGraphMemAttrUsedMemCurrent: answer = used.now; break;
            case cudaGraphMemAttrUsedMemHigh: answer = used.peak; break;
            case cudaGraphMemAttrReservedMemCurrent: answer = reserved.now; break;
            case cudaGraphMemAttrReservedMemHigh: answer = reserved.peak; break;
            default: refuse(cudaErrorInvalidValue, "the attribute is unknown");
        }
    });
}

cudaError_t cudaDeviceSetGraphMemAttribute(int device, cudaGraphMemAttributeType attribute, void* value) {
    return api([&] {
        require_device(device);
        bool is_peak = attribute == cudaGraphMemAttrUsedMemHigh || attribute == cudaGraphMemAttrReservedMemHigh;
        require(is_peak && given(static_cast<uint64_t*>(value)) == 0, "only a peak can be set, and only to 0");
        Figure& figure = attribute == cudaGraphMemAttrUsedMemHigh ? used : reserved;
        figure.peak = figure.now;
    });
}

// A node's memory is given back with the last graph that has the node, so none is left to trim.
cudaError_t cudaDeviceGraphMemTrim(int device) {
    return api([&] { require_device(device); });
}
