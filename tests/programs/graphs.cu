// Graphs: capture, explicit nodes, updates, memory and conditions.
#include <cstdint>

#include "expect.h"

__device__ int mailbox;

__global__ void count_down(cudaGraphConditionalHandle goes_on, int* digits) {
    *digits = *digits * 10 + 1;
    cudaGraphSetConditional(goes_on, *digits < 100);
}

cudaStream_t stream;
int* digits;

// Launches from a zero, and gives the digits.
int digits_after(cudaGraphExec_t executable) {
    OK(cudaMemsetAsync(digits, 0, sizeof *digits, stream));
    OK(cudaGraphLaunch(executable, stream));
    return fetch(digits);
}

cudaGraphExec_t instantiate(cudaGraph_t graph) {
    cudaGraphExec_t executable;
    OK(cudaGraphInstantiate(&executable, graph));
    return executable;
}

// The parameters of a node that appends a digit.
struct Appending : cudaKernelNodeParams {
    int digit;
    void* arguments[2] = {&digits, &digit};

    explicit Appending(int digit) : cudaKernelNodeParams{(void*)append, 1, 1, 0, arguments, nullptr}, digit(digit) {}
};

cudaGraphNode_t add_digit(cudaGraph_t graph, int digit, cudaGraphNode_t after = nullptr) {
    Appending request(digit);
    cudaGraphNode_t node;
    OK(cudaGraphAddKernelNode(&node, graph, after ? &after : nullptr, after != nullptr, &request));
    return node;
}

cudaGraph_t new_graph() {
    cudaGraph_t graph;
    OK(cudaGraphCreate(&graph, 0));
    return graph;
}

void capture_forks_and_joins() {
    cudaStream_t side;
    cudaEvent_t fork, join;
    cudaGraph_t graph;
    cudaStreamCaptureStatus status;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    OK(cudaThreadExchangeStreamCaptureMode(&mode));
    OK(cudaStreamCreate(&side));
    OK(cudaEventCreate(&fork));
    OK(cudaEventCreate(&join));
    OK(cudaStreamBeginCapture(stream, mode));
    append<<<1, 1, 0, stream>>>(digits, 1);
    OK(cudaEventRecord(fork, stream));
    OK(cudaStreamWaitEvent(side, fork));
    OK(cudaStreamIsCapturing(side, &status));
    EQUAL(status, cudaStreamCaptureStatusActive);
    append<<<1, 1, 0, side>>>(digits, 2);
    OK(cudaMemsetAsync(digits + 1, 0, 4, stream));
    OK(cudaEventRecord(join, side));
    OK(cudaStreamWaitEvent(stream, join));
    const cudaGraphNode_t* last;
    size_t count;
    OK(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph, &last, nullptr, &count));
    EQUAL(count, 2);
    cudaGraphNode_t both;
    OK(cudaGraphAddEmptyNode(&both, graph, last, count));
    OK(cudaStreamUpdateCaptureDependencies(stream, &both, nullptr, 1, cudaStreamSetCaptureDependencies));
    append<<<1, 1, 0, stream>>>(digits, 3);
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &count));
    EQUAL(count, 5);
    OK(cudaGraphNodeGetDependencies(both, nullptr, nullptr, &count));
    EQUAL(count, 2);
    OK(cudaGraphNodeGetDependentNodes(both, nullptr, nullptr, &count));
    EQUAL(count, 1);
    EQUAL(digits_after(instantiate(graph)), 123);
    OK(cudaGraphDestroy(graph));

    OK(cudaStreamBeginCapture(stream, mode));
    OK(cudaEventRecord(fork, stream));
    OK(cudaStreamWaitEvent(side, fork));
    append<<<1, 1, 0, side>>>(digits, 2);
    FAILS(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureUnjoined);
    OK(cudaStreamBeginCapture(stream, mode));
    FAILS(cudaStreamSynchronize(stream), cudaErrorStreamCaptureUnsupported);
    FAILS(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
    FAILS(cudaStreamEndCapture(stream, &graph), cudaErrorIllegalState);
}

void edges_decide_the_order_and_executables_can_change() {
    cudaGraph_t graph = new_graph(), clone;
    cudaGraphNode_t one = add_digit(graph, 1), two = add_digit(graph, 2, one), spare = add_digit(graph, 9), twin, root;
    OK(cudaGraphDestroyNode(spare));
    OK(cudaGraphRemoveDependencies(graph, &one, &two, nullptr, 1));
    OK(cudaGraphAddDependencies(graph, &two, &one, nullptr, 1));
    size_t count = 1;
    OK(cudaGraphGetRootNodes(graph, &root, &count));
    EQUAL(root, two);
    OK(cudaGraphGetNodes(graph, nullptr, &count));
    EQUAL(count, 2);
    cudaGraphExec_t executable;
    cudaGraphInstantiateParams request = {};
    OK(cudaGraphInstantiateWithParams(&executable, graph, &request));
    OK(cudaGraphUpload(executable, stream));
    EQUAL(digits_after(executable), 21);

    Appending three(3), four(4);
    OK(cudaGraphExecKernelNodeSetParams(executable, one, &three));
    EQUAL(digits_after(executable), 23);
    OK(cudaGraphClone(&clone, graph));
    OK(cudaGraphNodeFindInClone(&twin, two, clone));
    OK(cudaGraphKernelNodeSetParams(twin, &four));
    cudaKernelNodeParams read;
    OK(cudaGraphKernelNodeGetParams(two, &read));
    EQUAL(*(int*)read.kernelParams[1], 2);
    cudaKernelNodeAttrValue priority = {};
    OK(cudaGraphKernelNodeSetAttribute(two, cudaKernelNodeAttributePriority, &priority));
    OK(cudaGraphKernelNodeGetAttribute(two, cudaKernelNodeAttributePriority, &priority));
    cudaGraphExecUpdateResultInfo result;
    OK(cudaGraphExecUpdate(executable, clone, &result));
    EQUAL(digits_after(executable), 41);
    unsigned is_enabled;
    OK(cudaGraphNodeSetEnabled(executable, one, 0));
    OK(cudaGraphNodeGetEnabled(executable, one, &is_enabled));
    EQUAL(digits_after(executable) * 10 + is_enabled, 40);
    add_digit(clone, 5, twin);
    FAILS(cudaGraphExecUpdate(executable, clone, &result), cudaErrorGraphExecUpdateFailure);
    EQUAL(result.result, cudaGraphExecUpdateErrorTopologyChanged);
    OK(cudaGraphExecDestroy(executable));
}

void nodes_of_every_type() {
    cudaGraph_t graph = new_graph(), child = new_graph(), other_child = new_graph(), inner;
    add_digit(child, 2), add_digit(other_child, 3);
    cudaEvent_t event, read_event;
    OK(cudaEventCreate(&event));
    static int result, other_result;
    cudaGraphNode_t fill, nest, post, collect, copy, call, record, wait;
    cudaMemsetParams filling = {digits, 0, 1, 4, 1, 1};
    cudaHostNodeParams calling = {[](void* data) { *(int*)data += 1000; }, &result};
    OK(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &filling));
    OK(cudaGraphAddChildGraphNode(&nest, graph, &fill, 1, child));
    OK(cudaGraphAddMemcpyNodeToSymbol(&post, graph, &nest, 1, mailbox, digits, 4, 0, cudaMemcpyDeviceToDevice));
    OK(cudaGraphAddMemcpyNodeFromSymbol(&collect, graph, &post, 1, digits + 1, mailbox, 4, 0, cudaMemcpyDeviceToDevice));
    OK(cudaGraphAddMemcpyNode1D(&copy, graph, &collect, 1, &result, digits + 1, 4, cudaMemcpyDeviceToHost));
    OK(cudaGraphAddHostNode(&call, graph, &copy, 1, &calling));
    OK(cudaGraphAddEventRecordNode(&record, graph, &call, 1, event));
    OK(cudaGraphAddEventWaitNode(&wait, graph, &record, 1, event));
    cudaGraphExec_t executable = instantiate(graph);
    digits_after(executable);
    EQUAL(result, 1012);

    cudaGraphNodeType type;
    OK(cudaGraphNodeGetType(nest, &type));
    EQUAL(type, cudaGraphNodeTypeGraph);
    OK(cudaGraphChildGraphNodeGetGraph(nest, &inner));
    EQUAL(inner != child, true);
    OK(cudaGraphEventRecordNodeGetEvent(record, &read_event));
    OK(cudaGraphEventWaitNodeSetEvent(wait, read_event));
    OK(cudaGraphEventWaitNodeGetEvent(wait, &read_event));
    OK(cudaGraphEventRecordNodeSetEvent(record, read_event));
    EQUAL(read_event, event);
    OK(cudaGraphExecEventRecordNodeSetEvent(executable, record, event));
    OK(cudaGraphExecEventWaitNodeSetEvent(executable, wait, event));
    OK(cudaGraphMemsetNodeGetParams(fill, &filling));
    filling.value = 5;
    OK(cudaGraphExecMemsetNodeSetParams(executable, fill, &filling));
    OK(cudaGraphExecChildGraphNodeSetParams(executable, nest, other_child));
    OK(cudaGraphExecMemcpyNodeSetParams1D(executable, copy, &other_result, digits + 1, 4, cudaMemcpyDeviceToHost));
    OK(cudaGraphHostNodeGetParams(call, &calling));
    calling.userData = &other_result;
    OK(cudaGraphExecHostNodeSetParams(executable, call, &calling));
    digits_after(executable);
    EQUAL(other_result, 1053);

    cudaMemcpy3DParms copying;
    OK(cudaGraphMemsetNodeSetParams(fill, &filling));
    OK(cudaGraphHostNodeSetParams(call, &calling));
    OK(cudaGraphMemcpyNodeSetParams1D(copy, &other_result, digits, 4, cudaMemcpyDeviceToHost));
    OK(cudaGraphMemcpyNodeGetParams(collect, &copying));
    OK(cudaGraphMemcpyNodeSetParams(collect, &copying));
    OK(cudaGraphExecMemcpyNodeSetParams(executable, collect, &copying));
    OK(cudaGraphAddMemcpyNode(&copy, graph, &wait, 1, &copying));
    digits_after(instantiate(graph));
    EQUAL(other_result, 1052);

    cudaGraphNodeParams general = {cudaGraphNodeTypeMemset};
    general.memset = {digits, 0, 7, 4, 1, 1};
    OK(cudaGraphNodeSetParams(fill, &general));
    OK(cudaGraphExecNodeSetParams(executable, fill, &general));
    EQUAL(digits_after(executable), 73);
}

void memory_has_its_address_before_the_launch() {
    cudaGraph_t graph = new_graph();
    cudaMemAllocNodeParams request = {{cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {cudaMemLocationTypeDevice, 0}}}, read;
    request.bytesize = 4;
    cudaGraphNode_t allocate, fill, free;
    OK(cudaGraphAddMemAllocNode(&allocate, graph, nullptr, 0, &request));
    cudaMemsetParams filling = {request.dptr, 0, 8, 4, 1, 1};
    OK(cudaGraphAddMemsetNode(&fill, graph, &allocate, 1, &filling));
    OK(cudaGraphMemAllocNodeGetParams(allocate, &read));
    EQUAL(read.dptr, request.dptr);
    cudaGraphExec_t executable;
    unsigned long long flags;
    OK(cudaGraphInstantiateWithFlags(&executable, graph));
    OK(cudaGraphExecGetFlags(executable, &flags));
    OK(cudaGraphLaunch(executable, stream));
    EQUAL(fetch((int*)request.dptr) + flags, 8);
    uint64_t used;
    OK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &used));
    EQUAL(used >= 4, true);
    FAILS(cudaGraphLaunch(executable, stream), cudaErrorInvalidValue);
    OK(cudaFreeAsync(request.dptr, stream));
    OK(cudaGraphLaunch(executable, stream));
    cudaGraph_t freeing = new_graph();
    OK(cudaGraphAddMemFreeNode(&free, freeing, nullptr, 0, request.dptr));
    OK(cudaGraphMemFreeNodeGetParams(free, &read.dptr));
    OK(cudaGraphLaunch(instantiate(freeing), stream));

    int* temporary;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    OK(cudaMallocAsync(&temporary, 4, stream));
    OK(cudaMemsetAsync(temporary, 0, 4, stream));
    append<<<1, 1, 0, stream>>>(temporary, 6);
    OK(cudaMemcpyAsync(digits, temporary, 4, cudaMemcpyDeviceToDevice, stream));
    OK(cudaFreeAsync(temporary, stream));
    OK(cudaStreamEndCapture(stream, &graph));
    executable = instantiate(graph);
    EQUAL(digits_after(executable) + digits_after(executable), 12);
    used = 0;
    OK(cudaDeviceSetGraphMemAttribute(0, cudaGraphMemAttrUsedMemHigh, &used));
    OK(cudaDeviceGraphMemTrim(0));
}

int digits_of_conditional(cudaGraphConditionalNodeType type, unsigned bodies, unsigned first_value) {
    cudaGraph_t graph = new_graph();
    cudaGraphNodeParams request = {cudaGraphNodeTypeConditional};
    OK(cudaGraphConditionalHandleCreate(&request.conditional.handle, graph, first_value, cudaGraphCondAssignDefault));
    request.conditional.type = type, request.conditional.size = bodies;
    cudaGraphNode_t node;
    OK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &request));
    for (unsigned body = 0; body < bodies; body++) {
        OK(cudaStreamBeginCaptureToGraph(stream, request.conditional.phGraph_out[body], nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
        if (type == cudaGraphCondTypeWhile) {
            count_down<<<1, 1, 0, stream>>>(request.conditional.handle, digits);
        } else {
            append<<<1, 1, 0, stream>>>(digits, body + 1);
        }
        OK(cudaStreamEndCapture(stream, nullptr));
    }
    cudaGraphExec_t executable = instantiate(graph);
    EQUAL(digits_after(executable), digits_after(executable));
    return fetch(digits);
}

int main() {
    OK(cudaStreamCreate(&stream));
    digits = zeroed<int>(2);
    capture_forks_and_joins();
    edges_decide_the_order_and_executables_can_change();
    nodes_of_every_type();
    memory_has_its_address_before_the_launch();
    EQUAL(digits_of_conditional(cudaGraphCondTypeIf, 1, 0), 0);
    EQUAL(digits_of_conditional(cudaGraphCondTypeIf, 2, 0), 2);
    EQUAL(digits_of_conditional(cudaGraphCondTypeIf, 2, 5), 1);
    EQUAL(digits_of_conditional(cudaGraphCondTypeSwitch, 3, 2), 3);
    EQUAL(digits_of_conditional(cudaGraphCondTypeSwitch, 3, 3), 0);
    EQUAL(digits_of_conditional(cudaGraphCondTypeWhile, 1, 1), 111);
    OK(cudaFree(digits));
    return conclude();
}
