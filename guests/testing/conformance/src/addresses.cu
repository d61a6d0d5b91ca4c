#include <stdio.h>

#define KERNEL extern "C" __global__ void

__device__ unsigned totals[4] = {1, 2, 3, 4};
__constant__ unsigned factors[2] = {10, 20};
__managed__ unsigned tally = 7;
__device__ unsigned* target;

KERNEL add_previous(unsigned* to, const unsigned* from) { to[threadIdx.x] += from[int(threadIdx.x) - 1]; }

struct Span { unsigned long long tag; const unsigned* from; unsigned* to; };

KERNEL copy_tagged(unsigned long long* tag, Span span) {
    *tag = span.tag;
    span.to[threadIdx.x] = span.from[threadIdx.x];
}

struct Link { const Link* next; unsigned long long value; };

KERNEL sum_list(unsigned long long* total, const Link* link) {
    for (; link; link = link->next) *total += link->value;
}

KERNEL add_through(unsigned* const* table) { atomicAdd(table[threadIdx.x], 1); }

KERNEL store_if(unsigned* maybe, unsigned long long is_wanted) { if (is_wanted) *maybe = 1; }

KERNEL use_variables() { *target = totals[1] * factors[1] + tally++; }

KERNEL locate_variables(const void** out) { out[0] = totals, out[1] = factors, out[2] = &tally; }

KERNEL print_text(const char* text) { printf("%s\n", text); }
