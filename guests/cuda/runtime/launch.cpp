#include "launch.h"

#include "device.h"

namespace warpcell {
namespace {

// What is between `<<<` and `>>>`. An argument of a launch may itself launch, so these nest.
struct Configuration {
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;
    Site site;
};

std::vector<Configuration>& configurations() {
    static std::vector<Configuration> stack;
    return stack;
}

// The site of the `<<<` whose stub is running. The stub's own line is the kernel's.
Site stub_site{0};

// The storage of the last launch's parameters, which the next one takes over.
std::vector<char>& spare_parameters() {
    static std::vector<char> bytes;
    return bytes;
}

bool fits(dim3 size, const int (&most)[3]) {
    return size.x - 1 < unsigned(most[0]) && size.y - 1 < unsigned(most[1]) && size.z - 1 < unsigned(most[2]);
}

void check_geometry(const Kernel& kernel, dim3 grid, dim3 block, size_t shared_bytes) {
    const cudaDeviceProp& device = properties();
    if (!fits(grid, device.maxGridSize) || !fits(block, device.maxThreadsDim) || block.x * block.y * block.z > kernel.max_threads) {
        refuse(cudaErrorInvalidValue, "no grid of %u,%u,%u blocks of %u,%u,%u threads can run; this kernel's blocks have from 1 to %u",
               grid.x, grid.y, grid.z, block.x, block.y, block.z, kernel.max_threads);
    }
    if (shared_bytes > size_t(kernel.max_dynamic_shared)) {
        refuse(cudaErrorInvalidValue, "%zu bytes of dynamic shared memory pass the kernel's %d; cudaFuncSetAttribute raises that",
               shared_bytes, kernel.max_dynamic_shared);
    }
}

void launch(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared_bytes, cudaStream_t handle) {
    Stream& stream = stream_of(handle);
    require(shared_bytes <= UINT32_MAX, "the shared memory passes 4 GiB");
    Launch launch({const_cast<void*>(stub), grid, block, static_cast<unsigned>(shared_bytes), arguments});
    if (stream.capturing) return submit(stream, std::move(launch));
    launch.run(ready_queue(stream));
    spare_parameters() = std::move(launch.parameters);
}

}  // namespace

void check_attribute(const cudaLaunchAttribute& attribute) {
    const auto& cluster = attribute.val.clusterDim;
    bool is_cooperative = attribute.id == cudaLaunchAttributeCooperative && attribute.val.cooperative;
    bool has_clusters = attribute.id == cudaLaunchAttributeClusterDimension && cluster.x * cluster.y * cluster.z > 1;
    bool signals = attribute.id == cudaLaunchAttributeProgrammaticEvent || attribute.id == cudaLaunchAttributeLaunchCompletionEvent;
    require(!is_cooperative && !has_clusters && !signals, "cooperative launches, clusters and a launch's own events are not offered",
            cudaErrorNotSupported);
}

Launch::Launch(const cudaKernelNodeParams& request)
    : kernel(&kernel_of(request.func)),
      grid(request.gridDim),
      block(request.blockDim),
      shared_bytes(request.sharedMemBytes),
      parameters(std::move(spare_parameters())) {
    check_geometry(*kernel, grid, block, shared_bytes);
    require(!request.extra, "arguments in `extra` are not offered", cudaErrorNotSupported);
    size_t count = kernel->sizes.size();
    parameters.assign(count ? kernel->offsets.back() + kernel->sizes.back() : 0, 0);
    require(count == 0 || request.kernelParams, "the kernel has parameters, and no arguments are given");
    for (size_t index = 0; index < count; index++) {
        char* place = parameters.data() + kernel->offsets[index];
        const void* argument = request.kernelParams[index];
        // A copy of unknown size is a call to the engine, and most arguments have one of these.
        switch (size_t size = kernel->sizes[index]) {
            case 4: std::memcpy(place, argument, 4); break;
            case 8: std::memcpy(place, argument, 8); break;
            default: std::memcpy(place, argument, size);
        }
    }
}

void Launch::run(Queue& queue) const {
    host::attempt(host::launch, queue.key, kernel->key, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared_bytes,
                  host::word(parameters.data()), parameters.size());
}

cudaKernelNodeParams Launch::describe() {
    argument_pointers_.clear();
    for (uint32_t offset : kernel->offsets) argument_pointers_.push_back(parameters.data() + offset);
    return {const_cast<void*>(kernel->stub), grid, block, shared_bytes, argument_pointers_.data(), nullptr};
}

}  // namespace warpcell

using namespace warpcell;

extern "C" unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, CUstream_st* stream) {
    configurations().push_back({grid, block, shared_bytes, stream});
    return 0;
}

extern "C" cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, void* stream) {
    if (configurations().empty()) return note_refusal("a kernel's stub", {cudaErrorMissingConfiguration, "it was called with no <<<>>>"}, {});
    const Configuration& last = configurations().back();
    *grid = last.grid, *block = last.block, *shared_bytes = last.shared_bytes, *static_cast<cudaStream_t*>(stream) = last.stream;
    stub_site = last.site;
    configurations().pop_back();
    return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes, cudaStream_t stream) {
    if (stub_site.number) warpcell_site = std::exchange(stub_site.number, 0);
    return api([&] { launch(kernel, grid, block, arguments, shared_bytes, stream); });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {
    return api([&] {
        for (unsigned index = 0; index < given(config).numAttrs; index++) check_attribute(config->attrs[index]);
        launch(kernel, config->gridDim, config->blockDim, arguments, config->dynamicSmemBytes, config->stream);
    });
}

cudaError_t cudaLaunchCooperativeKernel(const void*, dim3, dim3, void**, size_t, cudaStream_t) {
    return not_supported("cooperative launches are not offered");
}
