// A kernel's launch, with its arguments as they were when the program asked for it.
#pragma once
#include "modules.h"
#include "streams.h"

namespace warpcell {

// Attributes that only tune speed are let be. One that a kernel relies on is refused.
void check_attribute(const cudaLaunchAttribute& attribute);

struct Launch : Operation {
    Kernel* kernel;
    dim3 grid, block;
    unsigned shared_bytes;
    std::vector<char> parameters;

    explicit Launch(const cudaKernelNodeParams& request);
    cudaGraphNodeType type() const override { return cudaGraphNodeTypeKernel; }
    void run(Queue& queue) const override;

    // What it was made from. The pointers in it last as long as this launch.
    cudaKernelNodeParams describe();

  private:
    std::vector<void*> argument_pointers_;
};

}  // namespace warpcell
