#include "memory/registered.h"
#include "memory/transfers.h"
#include "modules.h"

namespace warpcell {
namespace {

// One end of a copy.
struct Side {
    char* start;
    size_t pitch, slice_pitch;
    // Null for the program's own memory.
    const Allocation* allocation;

    Side(const cudaPitchedPtr& memory, cudaPos position, cudaExtent extent, bool is_said_to_be_on_device)
        : pitch(memory.pitch), slice_pitch(memory.pitch * memory.ysize) {
        require(extent.width <= pitch, "a row is wider than its pitch", cudaErrorInvalidPitchValue);
        require(extent.depth == 1 || position.y + extent.height <= memory.ysize, "a slice is higher than its memory");
        start = static_cast<char*>(memory.ptr) + position.z * slice_pitch + position.y * pitch + position.x;
        size_t span = span_of(extent.depth, slice_pitch, span_of(extent.height, pitch, extent.width));
        bool is_own = is_near(start) && (!is_said_to_be_on_device || registered_at(start));
        allocation = is_own ? nullptr : &allocation_holding(start, span);
        require(!is_own || span <= __builtin_wasm_memory_size(0) * 65536 - address_of(start), "the copy passes the end of the host's memory");
    }

    host::Buffer view(size_t span) const { return allocation->view(address_of(start), span); }
    size_t offset() const { return address_of(start) - allocation->address; }
};

struct Sides {
    Side target, source;

    explicit Sides(const cudaMemcpy3DParms& copy)
        : target(copy.dstPtr, copy.dstPos, copy.extent, copy.kind == cudaMemcpyHostToDevice || copy.kind == cudaMemcpyDeviceToDevice),
          source(copy.srcPtr, copy.srcPos, copy.extent, copy.kind == cudaMemcpyDeviceToHost || copy.kind == cudaMemcpyDeviceToDevice) {}
};

bool is_empty(cudaExtent extent) { return extent.width == 0 || extent.height == 0 || extent.depth == 0; }

void upload(Queue& queue, host::Word target, size_t offset, const char* source, size_t size) {
    for (size_t done = 0; done < size; done += host::MAX_TRANSFER) {
        size_t length = std::min(size - done, host::MAX_TRANSFER);
        host::attempt(host::upload, host::Word{queue.stream}, target, offset + done, host::word(source + done), length);
    }
}

void download(Queue& queue, char* target, host::Word source, size_t offset, size_t size) {
    for (size_t done = 0; done < size; done += host::DOWNLOAD_PIECE) {
        host::Landing landing(target + done);
        host::attempt(host::download, host::Word{queue.stream}, source, offset + done, std::min(size - done, host::DOWNLOAD_PIECE));
    }
    see_finished_work();
}

void copy_run(Queue& queue, const Side& target, const Side& source, size_t size) {
    if (!source.allocation) return upload(queue, target.allocation->buffer, target.offset(), source.start, size);
    if (!target.allocation) return download(queue, target.start, source.allocation->buffer, source.offset(), size);
    host::attempt(host::copy, host::Word{queue.stream}, host::Word{target.view(size)}, host::Word{source.view(size)});
}

void copy_own_rows(char* target, size_t target_pitch, const char* source, size_t source_pitch, size_t width, size_t height) {
    for (size_t row = 0; row < height; row++) std::memmove(target + row * target_pitch, source + row * source_pitch, width);
}

// The host moves only whole runs to and from the Wasm memory, so such rows pass through packed copies on both sides.
void copy_rows(Queue& queue, const Side& target, const Side& source, size_t width, size_t height) {
    auto copy2d = [&](host::Word to, size_t to_pitch, host::Word from, size_t from_pitch) {
        host::attempt(host::copy2d, host::Word{queue.stream}, to, to_pitch, from, from_pitch, width, height);
    };
    auto view = [&](const Side& side) { return side.view(span_of(height, side.pitch, width)); };
    if (target.allocation && source.allocation) return copy2d(view(target), target.pitch, view(source), source.pitch);
    size_t size = width * height;
    auto packed = std::make_unique_for_overwrite<char[]>(size);
    host::Buffer packed_on_device(host::attempt(host::alloc_scratch, host::Word{queue.stream}, size));
    if (target.allocation) {
        copy_own_rows(packed.get(), width, source.start, source.pitch, width, height);
        upload(queue, packed_on_device, 0, packed.get(), size);
        copy2d(view(target), target.pitch, packed_on_device, width);
    } else {
        copy2d(packed_on_device, width, view(source), source.pitch);
        download(queue, packed.get(), packed_on_device, 0, size);
        copy_own_rows(target.start, target.pitch, packed.get(), width, width, height);
    }
}

char* within_variable(const void* symbol, size_t offset, size_t size) {
    const Allocation& variable = variable_of(symbol);
    if (offset > variable.size || size > variable.size - offset) {
        refuse(cudaErrorInvalidValue, "%zu bytes at offset %zu pass the end of `%s` (%zu bytes)", size, offset, variable.label.c_str(), variable.size);
    }
    return static_cast<char*>(variable.pointer()) + offset;
}

// A copy on the default stream, which returns once it is done unless it stays on the device.
void copy_now(const Copy& copy) {
    Queue& queue = ready_queue(stream_of(nullptr));
    copy.run(queue);
    if (is_empty(copy.request.extent)) return;
    Sides sides(copy.request);
    auto is_on_device = [](const Side& side) { return side.allocation && !side.allocation->is_shared_with_host(); };
    if (!is_on_device(sides.target) || !is_on_device(sides.source)) wait_for(queue);
}

}  // namespace

Copy::Copy(const cudaMemcpy3DParms& request) : request(request) {
    require(unsigned(request.kind) <= cudaMemcpyDefault, "the direction is unknown", cudaErrorInvalidMemcpyDirection);
    require(!request.srcArray && !request.dstArray, "CUDA arrays are not offered", cudaErrorNotSupported);
    if (!is_empty(request.extent)) Sides{request};
}

Copy::Copy(void* target, size_t target_pitch, const void* source, size_t source_pitch, size_t width, size_t height, cudaMemcpyKind kind)
    : Copy(cudaMemcpy3DParms{
          .srcPtr = {const_cast<void*>(source), source_pitch, width, height},
          .dstPtr = {target, target_pitch, width, height},
          .extent = {width, height, 1},
          .kind = kind,
      }) {}

Copy Copy::to_symbol(const void* symbol, const void* source, size_t size, size_t offset, cudaMemcpyKind kind) {
    require(kind != cudaMemcpyHostToHost && kind != cudaMemcpyDeviceToHost, "a symbol is on the device", cudaErrorInvalidMemcpyDirection);
    return {within_variable(symbol, offset, size), source, size, kind};
}

Copy Copy::from_symbol(void* target, const void* symbol, size_t size, size_t offset, cudaMemcpyKind kind) {
    require(kind != cudaMemcpyHostToHost && kind != cudaMemcpyHostToDevice, "a symbol is on the device", cudaErrorInvalidMemcpyDirection);
    return {target, within_variable(symbol, offset, size), size, kind};
}

void Copy::run(Queue& queue) const {
    if (is_empty(request.extent)) return;
    auto [width, height, depth] = request.extent;
    auto [target, source] = Sides(request);
    if (target.start == source.start && target.pitch == source.pitch) return;
    // Earlier work on the stream may still be writing a registered range, through its twin.
    if (!source.allocation && (!target.allocation || (after_wait && registered_at(source.start)))) wait_for(queue);
    for (size_t slice = 0; slice < depth; slice++, target.start += target.slice_pitch, source.start += source.slice_pitch) {
        if (!target.allocation && !source.allocation) {
            copy_own_rows(target.start, target.pitch, source.start, source.pitch, width, height);
        } else if (height == 1 || (target.pitch == width && source.pitch == width)) {
            copy_run(queue, target, source, width * height);
        } else {
            copy_rows(queue, target, source, width, height);
        }
    }
}

}  // namespace warpcell

using namespace warpcell;

cudaError_t cudaMemcpy(void* target, const void* source, size_t size, cudaMemcpyKind kind) {
    return api([&] { copy_now({target, source, size, kind}); });
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t size, cudaMemcpyKind kind, cudaStream_t stream) {
    return api([&] { submit(stream_of(stream), Copy(target, source, size, kind)); });
}

cudaError_t cudaMemcpy2D(void* target, size_t target_pitch, const void* source, size_t source_pitch, size_t width, size_t height, cudaMemcpyKind kind) {
    return api([&] { copy_now({target, target_pitch, source, source_pitch, width, height, kind}); });
}

cudaError_t cudaMemcpy2DAsync(void* target, size_t target_pitch, const void* source, size_t source_pitch, size_t width, size_t height,
                              cudaMemcpyKind kind, cudaStream_t stream) {
    return api([&] { submit(stream_of(stream), Copy(target, target_pitch, source, source_pitch, width, height, kind)); });
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* request) {
    return api([&] { copy_now(Copy(given(request))); });
}

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* request, cudaStream_t stream) {
    return api([&] { submit(stream_of(stream), Copy(given(request))); });
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* source, size_t size, size_t offset, cudaMemcpyKind kind) {
    return api([&] { copy_now(Copy::to_symbol(symbol, source, size, offset, kind)); });
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* source, size_t size, size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
    return api([&] { submit(stream_of(stream), Copy::to_symbol(symbol, source, size, offset, kind)); });
}

cudaError_t cudaMemcpyFromSymbol(void* target, const void* symbol, size_t size, size_t offset, cudaMemcpyKind kind) {
    return api([&] { copy_now(Copy::from_symbol(target, symbol, size, offset, kind)); });
}

cudaError_t cudaMemcpyFromSymbolAsync(void* target, const void* symbol, size_t size, size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
    return api([&] { submit(stream_of(stream), Copy::from_symbol(target, symbol, size, offset, kind)); });
}

cudaError_t cudaMemcpyPeer(void* target, int target_device, const void* source, int source_device, size_t size) {
    return api([&] { require_device(target_device), require_device(source_device), copy_now({target, source, size, cudaMemcpyDeviceToDevice}); });
}

cudaError_t cudaMemcpyPeerAsync(void* target, int target_device, const void* source, int source_device, size_t size, cudaStream_t stream) {
    return api([&] {
        require_device(target_device), require_device(source_device);
        submit(stream_of(stream), Copy(target, source, size, cudaMemcpyDeviceToDevice));
    });
}

// Reading each source in the stream's order, or during the call, is right whatever order the attributes allow.
cudaError_t cudaMemcpyBatchAsync(void* const* targets, const void* const* sources, const size_t* sizes, size_t count, cudaMemcpyAttributes*,
                                 size_t*, size_t, cudaStream_t stream) {
    return api([&] {
        require(targets && sources && sizes && stream, "a batch needs its three lists, and a stream other than the default");
        std::vector<Copy> copies;
        for (size_t index = 0; index < count; index++) copies.emplace_back(targets[index], sources[index], sizes[index], cudaMemcpyDefault);
        for (Copy& copy : copies) submit(stream_of(stream), copy);
    });
}
