// Device memory, its copies and fills, variables, and pools.
#include <cstdint>
#include <numeric>
#include <vector>

#include "expect.h"

__constant__ int weights[4] = {1, 2, 3, 4};
__device__ int total;

struct Link {
    Link* next;
    int value;
};

__global__ void weigh(const Link* link) {
    for (int index = 0; link; link = link->next) total += weights[index++] * link->value;
}

__global__ void look_behind(int* middle) { middle[1] = middle[-1]; }

void pointers_are_real_addresses() {
    Link *first = zeroed<Link>(), *second = zeroed<Link>();
    Link links[] = {{second, 10}, {nullptr, 100}};
    OK(cudaMemcpy(first, &links[0], sizeof(Link), cudaMemcpyDefault));
    OK(cudaMemcpyAsync(second, &links[1], sizeof(Link), cudaMemcpyHostToDevice));
    int five = 5, sum, *address;
    size_t size;
    OK(cudaMemcpyToSymbol(weights, &five, sizeof five, sizeof(int)));
    OK(cudaMemcpyToSymbolAsync(total, &five, sizeof five));
    weigh<<<1, 1>>>(first);
    OK(cudaMemcpyFromSymbolAsync(&sum, total, sizeof sum));
    OK(cudaDeviceSynchronize());
    EQUAL(sum, 515);
    OK(cudaGetSymbolAddress((void**)&address, total));
    append<<<1, 1>>>(address, 6);
    EQUAL(fetch(address), 5156);
    OK(cudaGetSymbolSize(&size, weights));
    EQUAL(size, 16);
    FAILS(cudaMemcpyToSymbol(weights, &five, sizeof five, 16), cudaErrorInvalidValue);
    FAILS(cudaMemcpyToSymbol(five, &five, sizeof five), cudaErrorInvalidSymbol);

    int* row = zeroed<int>(3);
    OK(cudaMemset(row, 1, sizeof(int)));
    look_behind<<<1, 1>>>(row + 1);
    EQUAL(fetch(row + 2), 0x01010101);
    OK(cudaMemcpyPeer(row + 1, 0, row + 2, 0, sizeof(int)));
    OK(cudaMemsetAsync(row + 2, 0, 2));
    OK(cudaMemcpyPeerAsync(row, 0, row + 2, 0, sizeof(int)));
    EQUAL(fetch(row), 0x01010000);
    EQUAL(fetch(row + 1), 0x01010101);

    cudaPointerAttributes attributes;
    OK(cudaPointerGetAttributes(&attributes, row + 1));
    EQUAL(attributes.type == cudaMemoryTypeDevice && attributes.devicePointer == row + 1 && !attributes.hostPointer, true);
    OK(cudaPointerGetAttributes(&attributes, &five));
    EQUAL(attributes.type, cudaMemoryTypeUnregistered);
    for (void* memory : {(void*)first, (void*)second, (void*)row, (void*)nullptr}) OK(cudaFree(memory));
}

void mistakes_get_codes() {
    std::vector<char> bytes(8 << 20);
    char *memory = zeroed<char>(1024), *none;
    FAILS(cudaMemcpy(memory, bytes.data(), bytes.size(), cudaMemcpyHostToDevice), cudaErrorInvalidValue);
    FAILS(cudaMemcpy(bytes.data(), memory, 4, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
    FAILS(cudaMemcpy(bytes.data(), memory, 4, cudaMemcpyKind(9)), cudaErrorInvalidMemcpyDirection);
    FAILS(cudaMemcpy2D(memory, 4, bytes.data(), 8, 8, 2, cudaMemcpyHostToDevice), cudaErrorInvalidPitchValue);
    FAILS(cudaMemset(memory, 0, bytes.size()), cudaErrorInvalidValue);
    FAILS(cudaFree(memory + 8), cudaErrorInvalidValue);
    OK(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
    OK(cudaFree(memory));
    FAILS(cudaFree(memory), cudaErrorInvalidValue);
    FAILS(cudaMalloc(&none, size_t(1) << 50), cudaErrorMemoryAllocation);
    OK(cudaMalloc(&none, 0));
    EQUAL(none, nullptr);
    size_t free, all;
    OK(cudaMemGetInfo(&free, &all));
    EQUAL(free > 0 && free <= all, true);
}

void rows_and_slices() {
    unsigned char grid[2][3][8], back[2][3][8] = {};
    std::iota(&grid[0][0][0], &grid[0][0][0] + sizeof grid, 0);
    unsigned char* rows;
    size_t pitch;
    OK(cudaMallocPitch(&rows, &pitch, 5, 3));
    EQUAL(pitch, 512);
    OK(cudaMemset2D(rows, pitch, 77, 5, 3));
    OK(cudaMemcpy2D(rows + 1, pitch, grid, 8, 3, 3, cudaMemcpyHostToDevice));
    OK(cudaMemset2DAsync(rows + pitch + 1, pitch, 88, 1, 2));
    OK(cudaMemcpy2DAsync(back, 8, rows, pitch, 5, 3, cudaMemcpyDeviceToHost));
    OK(cudaDeviceSynchronize());
    for (auto& row : back[0]) std::printf("%d %d %d %d %d %d\n", row[0], row[1], row[2], row[3], row[4], row[5]);
    EQUAL(back[0][2][0] == 77 && back[0][2][1] == 88 && back[0][2][3] == 18 && back[0][2][5] == 0, true);

    cudaPitchedPtr block;
    OK(cudaMalloc3D(&block, {8, 3, 2}));
    OK(cudaMemset3D(block, 99, {8, 3, 2}));
    OK(cudaMemset3DAsync(block, 66, {1, 1, 2}));
    cudaMemcpy3DParms in = {}, out = {};
    in.srcPtr = make_cudaPitchedPtr(grid, 8, 8, 3), in.srcPos = {2, 1, 0}, in.dstPtr = block, in.dstPos = {1, 0, 0};
    in.extent = {4, 2, 2}, in.kind = cudaMemcpyHostToDevice;
    OK(cudaMemcpy3DAsync(&in));
    out.srcPtr = block, out.dstPtr = make_cudaPitchedPtr(back, 8, 8, 3), out.extent = {8, 3, 2}, out.kind = cudaMemcpyDeviceToHost;
    OK(cudaMemcpy3D(&out));
    EQUAL(back[1][1][4], grid[1][2][5]);
    EQUAL(back[1][0][0] * 100 + back[1][2][1], 6699);
    OK(cudaFree(rows));
    OK(cudaFree(block.ptr));
}

void pools() {
    cudaStream_t stream;
    cudaMemPool_t standard, own, current;
    OK(cudaStreamCreate(&stream));
    OK(cudaDeviceGetDefaultMemPool(&standard, 0));
    cudaMemPoolProps wanted = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {cudaMemLocationTypeDevice, 0}};
    OK(cudaMemPoolCreate(&own, &wanted));
    OK(cudaDeviceSetMemPool(0, own));
    OK(cudaDeviceGetMemPool(&current, 0));
    EQUAL(current, own);
    uint64_t figure = 1 << 20;
    OK(cudaMemPoolSetAttribute(own, cudaMemPoolAttrReleaseThreshold, &figure));
    cudaMemAccessDesc access = {wanted.location, cudaMemAccessFlagsProtReadWrite};
    OK(cudaMemPoolSetAccess(own, &access, 1));
    OK(cudaMemPoolGetAccess(&access.flags, own, &wanted.location));
    EQUAL(access.flags, cudaMemAccessFlagsProtReadWrite);

    int *first, *second, values[] = {1, 2};
    OK(cudaMallocAsync(&first, 1024, stream));
    OK(cudaMallocFromPoolAsync(&second, 1024, standard, stream));
    void* targets[] = {first, second};
    const void* sources[] = {&values[0], &values[1]};
    size_t sizes[] = {4, 4}, from_the_first = 0;
    cudaMemcpyAttributes order = {cudaMemcpySrcAccessOrderDuringApiCall};
    OK(cudaMemcpyBatchAsync(targets, sources, sizes, 2, &order, &from_the_first, 1, stream));
    append<<<1, 1, 0, stream>>>(second, 3);
    EQUAL(fetch(first) * 100 + fetch(second), 123);
    OK(cudaMemPoolGetAttribute(own, cudaMemPoolAttrUsedMemCurrent, &figure));
    EQUAL(figure, 1024);
    OK(cudaFreeAsync(first, stream));
    OK(cudaFree(second));
    OK(cudaStreamSynchronize(stream));
    OK(cudaMemPoolTrimTo(own, 0));
    OK(cudaMemPoolGetAttribute(own, cudaMemPoolAttrUsedMemCurrent, &figure));
    EQUAL(figure, 0);
    OK(cudaMemPoolDestroy(own));
    OK(cudaDeviceGetMemPool(&current, 0));
    EQUAL(current, standard);
}

int main() {
    pointers_are_real_addresses();
    mistakes_get_codes();
    rows_and_slices();
    pools();
    return conclude();
}
