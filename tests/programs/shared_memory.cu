// Memory that host code and kernels both use: managed, pinned and registered.
#include <algorithm>
#include <cstring>
#include <vector>

#include "expect.h"

__managed__ int tally = 4;

struct Link {
    Link* next;
    int value;
};

struct __attribute__((packed)) Unaligned {
    long value;
};

__global__ void double_all(Link* link) {
    for (; link; link = link->next) link->value *= 2, tally++;
}

__global__ void add_index(int* values) { values[blockIdx.x * blockDim.x + threadIdx.x] += threadIdx.x; }

void host_code_follows_pointers_in_managed_memory() {
    Link* head = nullptr;
    for (int value = 1; value <= 3; value++) {
        Link* link;
        OK(cudaMallocManaged(&link, sizeof *link));
        *link = {head, value};
        head = link;
    }
    tally += 10;
    double_all<<<1, 1>>>(head);
    OK(cudaDeviceSynchronize());
    EQUAL(head->value * 100 + head->next->value * 10 + head->next->next->value, 642);
    EQUAL(tally, 17);
    while (Link* link = head) head = link->next, OK(cudaFree(link));
}

void the_libraries_work_on_pinned_memory() {
    constexpr int COUNT = 4096;
    int *values, *on_device;
    unsigned flags;
    OK(cudaHostAlloc(&values, COUNT * sizeof(int), cudaHostAllocMapped));
    OK(cudaHostGetDevicePointer(&on_device, values, 0));
    OK(cudaHostGetFlags(&flags, values));
    EQUAL(flags, cudaHostAllocMapped);
    std::memset(values, 0, COUNT * sizeof(int));
    add_index<<<COUNT / 256, 256>>>(on_device);
    OK(cudaDeviceSynchronize());
    std::sort(values, values + COUNT);
    std::vector<int> copy(values, values + COUNT);
    EQUAL(copy[15] * 1000 + copy[COUNT - 1], 255);
    std::memmove(values + 1, values, (COUNT - 1) * sizeof(int));
    EQUAL(values[16] * 10 + values[17], 1);

    char* text = reinterpret_cast<char*>(values);
    std::strcpy(text + 4090, "across two pages");
    std::printf("%s: %zu\n", text + 4090, std::strlen(text + 4090));
    reinterpret_cast<volatile Unaligned*>(text + 8189)->value = 0x0807060504030201;
    EQUAL(text[8191] * 10 + text[8192], 34);
    text[8193] = 0;
    EQUAL(reinterpret_cast<volatile Unaligned*>(text + 8189)->value, 0x0807060004030201);

    // Host code writes beside what a kernel writes, before it waits. Neither undoes the other.
    values[0] = values[1] = 1;
    append<<<1, 1>>>(on_device, 2);
    values[1] = 7;
    OK(cudaDeviceSynchronize());
    EQUAL(values[0] * 10 + values[1], 127);
    FAILS(cudaFree(values), cudaErrorInvalidValue);
    OK(cudaFreeHost(values));
}

void registered_memory_reaches_kernels() {
    std::vector<int> values(256, 1);
    int* on_device;
    OK(cudaHostRegister(values.data(), 1024, cudaHostRegisterMapped));
    FAILS(cudaHostRegister(values.data(), 1024, 0), cudaErrorHostMemoryAlreadyRegistered);
    OK(cudaHostGetDevicePointer(&on_device, values.data(), 0));
    values[255] = 1000;
    add_index<<<1, 256>>>(on_device);
    OK(cudaDeviceSynchronize());
    EQUAL(values[1] * 10000 + values[255], 21255);
    OK(cudaHostUnregister(values.data()));
    FAILS(cudaHostUnregister(values.data()), cudaErrorHostMemoryNotRegistered);
}

void advice_and_prefetches() {
    constexpr size_t HALF = 2 << 20;
    char* memory;
    cudaStream_t stream;
    OK(cudaStreamCreate(&stream));
    OK(cudaMallocManaged(&memory, 2 * HALF));
    OK(cudaStreamAttachMemAsync(stream, memory, 0, cudaMemAttachGlobal));
    cudaMemLocation device = {cudaMemLocationTypeDevice, 0}, host = {cudaMemLocationTypeHost, 0};
    auto ask = [&](cudaMemRangeAttribute attribute, size_t offset) {
        int answer = 99;
        OK(cudaMemRangeGetAttribute(&answer, sizeof answer, attribute, memory + offset, HALF));
        return answer;
    };
    EQUAL(ask(cudaMemRangeAttributePreferredLocation, 0), cudaInvalidDeviceId);
    OK(cudaMemAdvise(memory, HALF, cudaMemAdviseSetReadMostly, device));
    OK(cudaMemAdvise(memory + HALF, HALF, cudaMemAdviseSetPreferredLocation, host));
    OK(cudaMemAdvise(memory + HALF, HALF, cudaMemAdviseSetAccessedBy, device));
    EQUAL(ask(cudaMemRangeAttributeReadMostly, 0) * 10 + ask(cudaMemRangeAttributeReadMostly, HALF), 10);
    EQUAL(ask(cudaMemRangeAttributePreferredLocation, HALF), cudaCpuDeviceId);
    EQUAL(ask(cudaMemRangeAttributePreferredLocationType, HALF), cudaMemLocationTypeHost);
    EQUAL(ask(cudaMemRangeAttributeAccessedBy, HALF), 0);

    memory[5] = 5;
    OK(cudaMemPrefetchAsync(memory, HALF, device, 0, stream));
    OK(cudaStreamSynchronize(stream));
    EQUAL(ask(cudaMemRangeAttributeLastPrefetchLocation, 0), 0);
    void* halves[] = {memory, memory + HALF};
    size_t sizes[] = {HALF, HALF}, firsts[] = {0, 1};
    cudaMemLocation targets[] = {host, device};
    OK(cudaMemPrefetchBatchAsync(halves, sizes, 2, targets, firsts, 2, 0, stream));
    OK(cudaMemDiscardBatchAsync(halves + 1, sizes, 1, 0, stream));
    OK(cudaMemDiscardAndPrefetchBatchAsync(halves + 1, sizes, 1, targets + 1, firsts, 1, 0, stream));
    OK(cudaStreamSynchronize(stream));
    int mostly, last;
    void* answers[] = {&mostly, &last};
    size_t answer_sizes[] = {4, 4};
    cudaMemRangeAttribute asked[] = {cudaMemRangeAttributeReadMostly, cudaMemRangeAttributeLastPrefetchLocation};
    OK(cudaMemRangeGetAttributes(answers, answer_sizes, asked, 2, memory, HALF));
    EQUAL(mostly == 1 && last == cudaCpuDeviceId && memory[5] == 5, true);
    OK(cudaFree(memory));
}

int main() {
    host_code_follows_pointers_in_managed_memory();
    the_libraries_work_on_pinned_memory();
    registered_memory_reaches_kernels();
    advice_and_prefetches();
    return conclude();
}
