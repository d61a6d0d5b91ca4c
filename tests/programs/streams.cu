// Streams, events, host functions, and the order that the default stream imposes.
#include <vector>

#include "expect.h"

void the_default_stream_orders_blocking_streams() {
    int* digits = zeroed<int>();
    cudaStream_t first, second;
    OK(cudaStreamCreate(&first));
    OK(cudaStreamCreate(&second));
    append<<<1, 1, 0, first>>>(digits, 1);
    append<<<1, 1>>>(digits, 2);
    append<<<1, 1, 0, second>>>(digits, 3);
    OK(cudaStreamDestroy(second));
    append<<<1, 1, 0, cudaStreamLegacy>>>(digits, 4);
    append<<<1, 1, 0, cudaStreamPerThread>>>(digits, 5);
    EQUAL(fetch(digits), 12345);
    OK(cudaStreamDestroy(first));
    OK(cudaFree(digits));
}

void events_order_other_streams() {
    int *digits = zeroed<int>(), priority, device;
    unsigned flags;
    unsigned long long first_id, second_id;
    cudaStream_t first, second;
    OK(cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking));
    OK(cudaStreamCreateWithPriority(&second, cudaStreamNonBlocking, -1));
    OK(cudaStreamGetFlags(first, &flags));
    OK(cudaStreamGetPriority(second, &priority));
    OK(cudaStreamGetDevice(second, &device));
    OK(cudaStreamGetId(first, &first_id));
    OK(cudaStreamGetId(second, &second_id));
    EQUAL(flags == cudaStreamNonBlocking && priority == -1 && device == 0 && first_id != second_id, true);

    cudaStreamAttrValue value = {};
    value.syncPolicy = cudaSyncPolicyYield;
    OK(cudaStreamSetAttribute(first, cudaStreamAttributeSynchronizationPolicy, &value));
    OK(cudaStreamCopyAttributes(second, first));
    value = {};
    OK(cudaStreamGetAttribute(second, cudaStreamAttributeSynchronizationPolicy, &value));
    EQUAL(value.syncPolicy, cudaSyncPolicyYield);

    cudaEvent_t start, handover, end;
    float milliseconds = -1;
    OK(cudaEventCreate(&start));
    OK(cudaEventCreateWithFlags(&handover, cudaEventDisableTiming));
    OK(cudaEventCreateWithFlags(&end, cudaEventBlockingSync));
    OK(cudaEventQuery(start));
    FAILS(cudaEventElapsedTime(&milliseconds, start, end), cudaErrorInvalidResourceHandle);
    OK(cudaEventRecord(start, first));
    append<<<1, 1, 0, first>>>(digits, 1);
    OK(cudaEventRecordWithFlags(handover, first));
    OK(cudaStreamWaitEvent(second, handover));
    append<<<1, 1, 0, second>>>(digits, 2);
    OK(cudaEventRecord(end, second));
    OK(cudaEventSynchronize(end));
    OK(cudaEventElapsedTime(&milliseconds, start, end));
    EQUAL(milliseconds >= 0, true);
    FAILS(cudaEventElapsedTime(&milliseconds, start, handover), cudaErrorInvalidResourceHandle);
    append<<<1, 1, 0, second>>>(digits, 3);
    while (cudaStreamQuery(second) == cudaErrorNotReady) {}
    EQUAL(fetch(digits), 123);
    for (cudaEvent_t event : {start, handover, end}) OK(cudaEventDestroy(event));
    OK(cudaFree(digits));
}

void host_functions_run_in_their_turn() {
    int* digits;
    OK(cudaMallocHost(&digits, sizeof *digits));
    *digits = 1;
    cudaStream_t stream;
    OK(cudaStreamCreate(&stream));
    append<<<1, 1, 0, stream>>>(digits, 2);
    OK(cudaLaunchHostFunc(stream, [](void* data) { *(int*)data = *(int*)data * 10 + 3; }, digits));
    append<<<1, 1, 0, stream>>>(digits, 4);
    OK(cudaStreamAddCallback(stream, [](cudaStream_t, cudaError_t, void* data) { *(int*)data = *(int*)data * 10 + 5; }, digits, 0));
    OK(cudaStreamSynchronize(stream));
    EQUAL(*digits, 12345);
    OK(cudaFreeHost(digits));
}

void there_can_be_more_streams_than_the_quota() {
    std::vector<cudaStream_t> streams(40);
    int* digits = zeroed<int>(streams.size());
    for (cudaStream_t& stream : streams) OK(cudaStreamCreate(&stream));
    for (size_t index = 0; index < streams.size(); index++) append<<<1, 1, 0, streams[index]>>>(digits + index, index);
    EQUAL(fetch(digits + 39), 39);
    OK(cudaFree(digits));
}

int main() {
    the_default_stream_orders_blocking_streams();
    events_order_other_streams();
    host_functions_run_in_their_turn();
    there_can_be_more_streams_than_the_quota();
    return conclude();
}
