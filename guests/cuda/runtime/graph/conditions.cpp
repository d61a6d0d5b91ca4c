// Child graphs and conditional nodes. The runtime waits for a condition's value each time that it needs it.
#include "graph/graph.h"

using namespace warpcell;

namespace {

unsigned read_condition(uintptr_t address, Queue& queue) {
    unsigned value;
    Copy(&value, reinterpret_cast<void*>(address), sizeof value, cudaMemcpyDeviceToHost).run(queue);
    return value;
}

}  // namespace

Condition::~Condition() {
    Allocation* word = allocation_at(address);
    if (word && word->is_internal) release(*word);
}

void Condition::reset(Queue& queue) const { Fill({reinterpret_cast<void*>(address), 0, first_value, sizeof first_value, 1, 1}).run(queue); }

Nest::Nest(cudaConditionalNodeParams& request) : condition(request.handle), kind(request.type) {
    const Allocation* word = allocation_at(condition);
    require(word && word->is_internal, "the condition's handle was never made");
    unsigned most = kind == cudaGraphCondTypeWhile ? 1 : kind == cudaGraphCondTypeIf ? 2 : kind == cudaGraphCondTypeSwitch ? UINT32_MAX : 0;
    require(request.size > 0 && request.size <= most, "an if has one body or two, a while has one, and a switch at least one");
    while (bodies.size() < request.size) handles.push_back(bodies.emplace_back(std::make_shared<Graph>()).get());
    request.phGraph_out = handles.data();
}

void Nest::run(Queue& queue) const {
    if (!condition) return bodies[0]->run(queue);
    if (kind == cudaGraphCondTypeWhile) {
        while (read_condition(condition, queue)) bodies[0]->run(queue);
        return;
    }
    unsigned value = read_condition(condition, queue);
    size_t chosen = kind == cudaGraphCondTypeSwitch ? value : value == 0;
    if (chosen < bodies.size()) bodies[chosen]->run(queue);
}

cudaError_t cudaGraphConditionalHandleCreate(cudaGraphConditionalHandle* handle, cudaGraph_t graph, unsigned first_value, unsigned flags) {
    return api([&] {
        given(handle), graph_of(graph);
        Allocation& word = allocate(Kind::DEVICE, sizeof first_value, "cudaGraphConditionalHandleCreate");
        word.is_internal = true;
        graph->conditions.emplace_back(new Condition{word.address, first_value, (flags & cudaGraphCondAssignDefault) != 0});
        *handle = word.address;
    });
}
