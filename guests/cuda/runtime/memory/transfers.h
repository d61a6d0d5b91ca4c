// Copies and fills, in up to three dimensions.
#pragma once
#include "memory/allocations.h"
#include "streams.h"

namespace warpcell {

struct Copy : Operation {
    cudaMemcpy3DParms request;

    // Refuses a copy that could not run now.
    explicit Copy(const cudaMemcpy3DParms& request);
    Copy(void* target, size_t target_pitch, const void* source, size_t source_pitch, size_t width, size_t height, cudaMemcpyKind kind);
    Copy(void* target, const void* source, size_t size, cudaMemcpyKind kind) : Copy(target, size, source, size, size, 1, kind) {}
    static Copy to_symbol(const void* symbol, const void* source, size_t size, size_t offset, cudaMemcpyKind kind);
    static Copy from_symbol(void* target, const void* symbol, size_t size, size_t offset, cudaMemcpyKind kind);

    cudaGraphNodeType type() const override { return cudaGraphNodeTypeMemcpy; }
    void run(Queue& queue) const override;
};

struct Fill : Operation {
    cudaMemsetParams request;

    // Refuses a fill that could not run now.
    explicit Fill(const cudaMemsetParams& request);
    cudaGraphNodeType type() const override { return cudaGraphNodeTypeMemset; }
    void run(Queue& queue) const override;
};

// The bytes from the start of the first of `count` pieces to the end of the last.
inline size_t span_of(size_t count, size_t stride, size_t piece) {
    size_t span;
    require(!__builtin_mul_overflow(count - 1, stride, &span) && !__builtin_add_overflow(span, piece, &span), "the size overflows");
    return span;
}

}  // namespace warpcell
