#include "modules.h"

namespace warpcell {

struct Variable {
    void* symbol;
    const char* name;
    size_t size;
    Kind kind;
    uintptr_t address = 0;
};

struct Module {
    const char* texts;
    std::vector<Variable> variables;
    // The one of the texts that is loaded.
    const char* ptx;
    host::Module handle;
};

namespace {

// A block gets more shared memory than this only if the program asks for that.
constexpr int DEFAULT_SHARED_BYTES = 48 << 10;

std::vector<Module*>& modules() {
    static std::vector<Module*> all;
    return all;
}

std::unordered_map<const void*, Kernel>& kernels() {
    static std::unordered_map<const void*, Kernel> by_stub;
    return by_stub;
}

// A source has the PTX of its newest architecture, and perhaps after that of an older one. An empty text ends them.
const char* suitable_ptx(const char* newest) {
    const char* older = newest + std::strlen(newest) + 1;
    if (!*older) return newest;
    uint64_t capability = host::device_figure("compute-capability");
    if (capability <= 90) return capability == 90 ? newest : older;
    // No later GPU loads the PTX of sm_90a, but the fence writes it anew if it has nothing that only Hopper has.
    bool is_for_hopper_alone = std::strstr(newest, "wgmma.") || std::strstr(newest, "setmaxnreg.");
    return is_for_hopper_alone || !host::has("confined-kernels") ? older : newest;
}

// Every variable is given an address at once, since a kernel may hand the host code a pointer to any.
void load(Module& module) {
    if (module.handle) return;
    module.ptx = suitable_ptx(module.texts);
    module.handle = host::Module(host::attempt(host::load_module, host::word(module.ptx), std::strlen(module.ptx)));
    for (Variable& variable : module.variables) {
        host::Reply reply = host::ask(host::find_variable, host::Word{module.handle}, host::word(variable.name), std::strlen(variable.name));
        // The compiler leaves out some variables that nothing uses.
        if (reply.is_second_case()) {
            host::drop_error(reply.at<host::Word>(4));
            continue;
        }
        Allocation& allocation = adopt(variable.kind, host::Buffer(reply), variable.size, variable.name);
        allocation.is_internal = true;
        variable.address = allocation.address;
        if (variable.kind == Kind::MANAGED_VARIABLE) *static_cast<void**>(variable.symbol) = allocation.pointer();
    }
}

void load(Kernel& kernel) {
    load(*kernel.module);
    host::Word module = kernel.module->handle;
    kernel.handle = host::Kernel(host::attempt(host::find_kernel, module, host::word(kernel.name), std::strlen(kernel.name)));
    kernel.key = host::key_of_kernel(kernel.handle);
    kernel.offsets = host::ask(host::parameter_offsets, host::Word{kernel.handle}).take<std::vector<uint32_t>>(0);
    kernel.sizes = host::ask(host::parameter_sizes, host::Word{kernel.handle}).take<std::vector<uint32_t>>(0);
    kernel.max_threads = kernel.figure("max-threads-per-block");
    kernel.max_dynamic_shared = DEFAULT_SHARED_BYTES - kernel.figure("static-shared");
    for (int axis = 0; axis < 3; axis++) kernel.required_cluster[axis] = kernel.figure(std::string("cluster-") + "xyz"[axis]);
}

}  // namespace

const KernelHandle& Kernel::with(const LaunchOptions& options) {
    if (auto known = handles_with_options.find(options); known != handles_with_options.end()) return known->second;
    host::Kernel made;
    if (options.cluster != ClusterSize{}) {
        auto [x, y, z] = options.cluster;
        made = host::Kernel(host::attempt(host::with_cluster, host::Word{handle}, x, y, z));
    }
    if (options.is_cooperative) made = host::Kernel(host::attempt(host::cooperative, host::Word{made ? made : handle}));
    host::Word made_key = host::key_of_kernel(made);
    return handles_with_options[options] = {std::move(made), made_key};
}

Kernel& kernel_of(const void* stub) {
    auto found = kernels().find(stub);
    require(found != kernels().end(), "the function is not a kernel", stub ? cudaErrorInvalidResourceHandle : cudaErrorInvalidDeviceFunction);
    if (!found->second.handle) load(found->second);
    return found->second;
}

const void* register_own_kernel(const char* ptx, const char* name) {
    kernels().try_emplace(name, Kernel{modules().emplace_back(new Module{ptx}), name, name});
    return name;
}

int architecture_of(const Module& module) {
    constexpr std::string_view TARGET = ".target sm_";
    return std::atoi(std::strstr(module.ptx, TARGET.data()) + TARGET.size());
}

Allocation& variable_of(const void* symbol) {
    for (Module* module : modules()) {
        for (const Variable& variable : module->variables) {
            bool is_managed = variable.kind == Kind::MANAGED_VARIABLE;
            if (!symbol || address_of(symbol) != (is_managed ? variable.address : address_of(variable.symbol))) continue;
            load(*module);
            if (Allocation* allocation = allocation_at(variable.address)) return *allocation;
        }
    }
    refuse(cudaErrorInvalidSymbol, "the symbol is no __device__, __constant__ or __managed__ variable");
}

void register_variable(void** module, void* symbol, const char* name, size_t size, Kind kind) {
    reinterpret_cast<Module*>(module)->variables.push_back({symbol, name, size, kind});
}

void unload_modules() {
    for (auto& [stub, kernel] : kernels()) kernel.handle = {}, kernel.handles_with_options.clear();
    for (Module* module : modules()) module->handle = {};
    // Host code reaches a managed variable with no call, so it must have an address at all times.
    for (Module* module : modules()) {
        for (const Variable& variable : module->variables) {
            if (variable.kind == Kind::MANAGED_VARIABLE) load(*module);
        }
    }
}

}  // namespace warpcell

using namespace warpcell;

// NVIDIA's generated code calls these. No header of the runtime declares them.
extern "C" {

void** __cudaRegisterFatBinary(void* texts) {
    return reinterpret_cast<void**>(modules().emplace_back(new Module{static_cast<const char*>(texts)}));
}

void __cudaRegisterFatBinaryEnd(void**) {}

// A module lasts until the program ends, since destructors may still launch its kernels.
void __cudaUnregisterFatBinary(void**) {}

void __cudaRegisterFunction(void** module, const char* stub, char*, const char* name, int, uint3*, uint3*, dim3*, dim3*, int*) {
    kernels().try_emplace(stub, Kernel{reinterpret_cast<Module*>(module), name, stub});
}

void __cudaRegisterVar(void** module, char* symbol, char*, const char* name, int, size_t size, int, int) {
    register_variable(module, symbol, name, size, Kind::VARIABLE);
}

char __cudaInitModule(void** module) {
    return api([&] { load(*reinterpret_cast<Module*>(module)); }) == cudaSuccess;
}
}

cudaError_t cudaGetSymbolAddress(void** pointer, const void* symbol) {
    return api([&] { given(pointer) = variable_of(symbol).pointer(); });
}

cudaError_t cudaGetSymbolSize(size_t* size, const void* symbol) {
    return api([&] { given(size) = variable_of(symbol).size; });
}
