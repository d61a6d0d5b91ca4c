// Executables: a graph's clone, which can be launched and updated.
#include <algorithm>

#include "graph/graph.h"

using namespace warpcell;

struct CUgraphExec_st {
    std::shared_ptr<Graph> graph;
    unsigned long long flags;
    // The nodes, at any depth, by the ids of those that they were cloned from.
    std::unordered_map<uint64_t, Node*> by_original;
    std::vector<std::shared_ptr<GraphMemory>> memories;
    std::vector<std::shared_ptr<Condition>> conditions;
    Queue* last_queue = nullptr;

    // Finds what each launch must look at.
    void survey() {
        by_original.clear(), memories.clear();
        conditions = graph->conditions;
        graph->visit([&](Node& node) {
            by_original[node.original] = &node;
            if (auto* allocate = dynamic_cast<Allocate*>(node.operation.get())) memories.push_back(allocate->memory);
            auto* nest = dynamic_cast<Nest*>(node.operation.get());
            for (size_t index = 0; nest && index < nest->bodies.size(); index++) {
                conditions.insert(conditions.end(), nest->bodies[index]->conditions.begin(), nest->bodies[index]->conditions.end());
            }
        });
    }
};

namespace {

using Executable = CUgraphExec_st;

Executable& executable_of(cudaGraphExec_t handle) { return *Registry<Executable>::find(handle, cudaErrorInvalidValue); }

Executable* instantiate(cudaGraph_t graph, unsigned long long flags) {
    require(!(flags & cudaGraphInstantiateFlagDeviceLaunch), "launching a graph from a kernel is not offered", cudaErrorNotSupported);
    auto executable = std::make_shared<Executable>(Executable{graph_of(graph).clone(), flags});
    executable->survey();
    return Registry<Executable>::add(executable);
}

// Nodes are paired by the order in which they were added.
cudaGraphExecUpdateResultInfo compare(const Graph& old, const Graph& wanted) {
    if (old.nodes.size() != wanted.nodes.size()) return {cudaGraphExecUpdateErrorTopologyChanged};
    for (const auto& node : wanted.nodes) {
        const Node& twin = *old.nodes[node->index];
        if (!std::ranges::equal(node->dependencies, twin.dependencies, {}, &Node::index, &Node::index)) {
            return {cudaGraphExecUpdateErrorTopologyChanged, node.get()};
        }
        if (node->operation->type() != twin.operation->type()) return {cudaGraphExecUpdateErrorNodeTypeChanged, node.get()};
        if (!dynamic_cast<Nest*>(node->operation.get())) continue;
        const auto &bodies = node->as<Nest>().bodies, &old_bodies = twin.as<Nest>().bodies;
        if (bodies.size() != old_bodies.size()) return {cudaGraphExecUpdateErrorParametersChanged, node.get()};
        for (size_t index = 0; index < bodies.size(); index++) {
            if (auto inner = compare(*old_bodies[index], *bodies[index]); inner.result) return inner;
        }
    }
    return {cudaGraphExecUpdateSuccess};
}

Node& switchable_node(cudaGraphExec_t executable, cudaGraphNode_t handle) {
    Node& node = node_in(executable, handle);
    cudaGraphNodeType type = node.operation->type();
    require(type == cudaGraphNodeTypeKernel || type == cudaGraphNodeTypeMemcpy || type == cudaGraphNodeTypeMemset,
            "only a kernel, a copy or a fill can be switched off");
    return node;
}

}  // namespace

Node& warpcell::node_in(cudaGraphExec_t handle, cudaGraphNode_t node) {
    Executable& executable = executable_of(handle);
    auto found = executable.by_original.find(node_of(node).id);
    require(found != executable.by_original.end(), "the executable was not made from this node");
    return *found->second;
}

void warpcell::survey(cudaGraphExec_t executable) { executable_of(executable).survey(); }

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
    return api([&] { given(executable), *executable = instantiate(graph, flags); });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
    return api([&] { given(executable), *executable = instantiate(graph, flags); });
}

cudaError_t cudaGraphInstantiateWithParams(cudaGraphExec_t* executable, cudaGraph_t graph, cudaGraphInstantiateParams* request) {
    return api([&] {
        given(request).result_out = cudaGraphInstantiateError, request->errNode_out = nullptr;
        given(executable), *executable = instantiate(graph, request->flags);
        request->result_out = cudaGraphInstantiateSuccess;
    });
}

cudaError_t cudaGraphExecGetFlags(cudaGraphExec_t executable, unsigned long long* flags) {
    return api([&] { given(flags) = executable_of(executable).flags & ~cudaGraphInstantiateFlagUpload; });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    return api([&] { Registry<Executable>::remove(executable, cudaErrorInvalidValue); });
}

// Nothing of an executable lives on the device.
cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
    return api([&] { executable_of(executable), stream_of(stream); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t handle, cudaStream_t stream_handle) {
    return api([&] {
        Executable& executable = executable_of(handle);
        Stream& stream = stream_of(stream_handle);
        if (stream.capturing) return submit(stream, Nest(*executable.graph));
        for (const auto& memory : executable.memories) {
            require(!memory->is_live() || executable.flags & cudaGraphInstantiateFlagAutoFreeOnLaunch, "memory of its last launch is not freed");
        }
        Queue& queue = ready_queue(stream);
        // Launches of one executable never overlap, on whichever streams they are.
        if (executable.last_queue && executable.last_queue != &queue) make_wait(queue, *executable.last_queue);
        executable.last_queue = &queue;
        for (const auto& condition : executable.conditions) {
            if (condition->is_reset_at_launch) condition->reset(queue);
        }
        executable.graph->run(queue);
    });
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t handle, cudaGraph_t graph, cudaGraphExecUpdateResultInfo* result) {
    return api([&] {
        Executable& executable = executable_of(handle);
        given(result) = compare(*executable.graph, graph_of(graph));
        require(result->result == cudaGraphExecUpdateSuccess, "the graphs differ in shape", cudaErrorGraphExecUpdateFailure);
        // The nodes of the first graph go on naming the executable's, and those that are off stay so.
        std::shared_ptr<Graph> updated = graph->clone();
        Nodes old_nodes;
        executable.graph->visit([&](Node& node) { old_nodes.push_back(&node); });
        auto old = old_nodes.begin();
        updated->visit([&](Node& node) { node.original = (*old)->original, node.is_enabled = (*old++)->is_enabled; });
        executable.graph = updated;
        executable.survey();
    });
}

cudaError_t cudaGraphNodeSetEnabled(cudaGraphExec_t executable, cudaGraphNode_t node, unsigned is_enabled) {
    return api([&] { switchable_node(executable, node).is_enabled = is_enabled; });
}

cudaError_t cudaGraphNodeGetEnabled(cudaGraphExec_t executable, cudaGraphNode_t node, unsigned* is_enabled) {
    return api([&] { given(is_enabled) = switchable_node(executable, node).is_enabled; });
}
