// Architecture: compute_80
#include <assert.h>
#include <cuda_pipeline.h>
#define KERNEL extern "C" __global__ void
#define AT(type) ((type*)((char*)values + offset))

typedef long long i64;

__device__ int counters[4];
__constant__ int factors[4] = {1, 2, 3, 4};

KERNEL address_of(int* values, i64* address) { *address = (i64)values; }

// Each of these goes wrong for some offset, in bytes, from the start of what it reaches.
KERNEL store(int* values, int* other, i64 offset) { *AT(int) = 1; }
KERNEL load(int* values, int* other, i64 offset) { *other = *AT(int); }
KERNEL add(int* values, int* other, i64 offset) { atomicAdd(AT(int), 1); }
KERNEL store_vector(int* values, int* other, i64 offset) { *AT(int4) = make_int4(1, 2, 3, 4); }
KERNEL store_to_variable(int* values, int* other, i64 offset) { counters[offset / 4] = 1; }
KERNEL load_constant(int* values, int* other, i64 offset) { *other = factors[offset / 4]; }

KERNEL store_shared(int* values, int* other, i64 offset) {
    __shared__ volatile int tile[8];
    tile[offset / 4] = 1;
    *other = tile[0];
}

KERNEL store_local(int* values, int* other, i64 offset) {
    int frame[8] = {};
    frame[offset / 4] = 1;
    *other = frame[*values & 7];
}

__noinline__ __device__ void put(int* anywhere) { *anywhere = 1; }

KERNEL store_generic(int* values, int* other, i64 offset) {
    __shared__ int tile[8];
    put(*values ? other : tile + offset / 4);
}

KERNEL copy_async(int* values, int* other, i64 offset) {
    __shared__ int4 row;
    __pipeline_memcpy_async(&row, AT(int4), 16);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    *other = row.x;
}

KERNEL trap(int* values, int* other, i64 offset) { __trap(); }
KERNEL fail(int* values, int* other, i64 offset) { assert(offset != 0); }

// These take an address instead.
KERNEL forge(int* values, int* other, i64 address) { *(int*)address = 1; }
KERNEL reach(int* values, int* other, i64 address) { values[(address - (i64)values) / 4] = 1; }
KERNEL steal(int* values, int* other, i64 address) { *other = *(int*)address; }

KERNEL forge_from_data(int* values, int* other, i64 address) {
    *(volatile i64*)other = address;
    atomicExch(*(int* volatile*)other, 1);
}

KERNEL store_through_table(int* const* table, int* other, i64 offset) { table[0][offset / 4] = 1; }
