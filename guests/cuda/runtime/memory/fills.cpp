#include "memory/transfers.h"

namespace warpcell {
namespace {

bool is_empty(const cudaMemsetParams& fill) { return fill.width == 0 || fill.height == 0; }
size_t row_bytes(const cudaMemsetParams& fill) { return span_of(fill.width, fill.elementSize, fill.elementSize); }
size_t span(const cudaMemsetParams& fill) { return span_of(fill.height, fill.pitch, row_bytes(fill)); }

// Fills bytes. With no stream, as the functions without `Async` do: those wait only for memory that host code can see.
void fill_bytes(cudaPitchedPtr target, int value, cudaExtent extent, const cudaStream_t* handle) {
    Stream& stream = stream_of(handle ? *handle : nullptr);
    std::vector<Fill> slices;
    for (size_t slice = 0; slice < extent.depth; slice++) {
        char* start = static_cast<char*>(target.ptr) + slice * target.pitch * target.ysize;
        slices.emplace_back(cudaMemsetParams{start, target.pitch, value & 0xffu, 1, extent.width, extent.height});
    }
    for (Fill& slice : slices) submit(stream, slice);
    const Allocation* allocation = allocation_at(address_of(target.ptr));
    if (!handle && allocation && allocation->is_shared_with_host()) wait_for(*stream.queue);
}

}  // namespace

Fill::Fill(const cudaMemsetParams& request) : request(request) {
    require(request.elementSize == 1 || request.elementSize == 2 || request.elementSize == 4, "an element has 1, 2 or 4 bytes");
    if (is_empty(request)) return;
    require(request.height == 1 || row_bytes(request) <= request.pitch, "a row is wider than its pitch");
    allocation_holding(request.dst, span(request));
}

void Fill::run(Queue& queue) const {
    if (is_empty(request)) return;
    host::Buffer view = allocation_holding(request.dst, span(request)).view(address_of(request.dst), span(request));
    host::Word stream = queue.stream, pattern = host::word(&request.value);
    if (request.height == 1) {
        host::attempt(host::fill, stream, host::Word{view}, pattern, request.elementSize);
    } else {
        host::attempt(host::fill2d, stream, host::Word{view}, request.pitch, row_bytes(request), request.height, pattern, request.elementSize);
    }
}

}  // namespace warpcell

using namespace warpcell;

cudaError_t cudaMemset(void* target, int value, size_t size) {
    return api([&] { fill_bytes({target}, value, {size, 1, 1}, nullptr); });
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t size, cudaStream_t stream) {
    return api([&] { fill_bytes({target}, value, {size, 1, 1}, &stream); });
}

cudaError_t cudaMemset2D(void* target, size_t pitch, int value, size_t width, size_t height) {
    return api([&] { fill_bytes({target, pitch}, value, {width, height, 1}, nullptr); });
}

cudaError_t cudaMemset2DAsync(void* target, size_t pitch, int value, size_t width, size_t height, cudaStream_t stream) {
    return api([&] { fill_bytes({target, pitch}, value, {width, height, 1}, &stream); });
}

cudaError_t cudaMemset3D(cudaPitchedPtr target, int value, cudaExtent extent) {
    return api([&] { fill_bytes(target, value, extent, nullptr); });
}

cudaError_t cudaMemset3DAsync(cudaPitchedPtr target, int value, cudaExtent extent, cudaStream_t stream) {
    return api([&] { fill_bytes(target, value, extent, &stream); });
}
