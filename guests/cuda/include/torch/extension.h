// What a PyTorch extension needs around its kernels: tensors, checks, dispatch and a module's functions. It is Warpcell's own, and
// has no operator that computes. PyTorch's other headers of common use lead here too.
#pragma once

// PyTorch's header brings these along, and many sources count on that.
#include <algorithm>
#include <cassert>
#include <cfloat>
#include <cmath>
#include <cstdio>
#include <iostream>

#include <warpcell/tensor/accessors.h>
#include <warpcell/tensor/cuda.h>
#include <warpcell/tensor/dispatch.h>
#include <warpcell/tensor/factories.h>
#include <warpcell/tensor/module.h>

// PyTorch spreads its names over three namespaces. Here each has them all.
namespace c10 {
using namespace at;
}

namespace torch {
using namespace at;
// These are empty. Since they exist, the build can name what a source wants of them.
namespace autograd {}
namespace fft {}
namespace indexing {}
namespace linalg {}
namespace nn::functional {}
namespace special {}
}  // namespace torch

#define WARPCELL_NO_LIBRARY static_assert(false, "TORCH_LIBRARY is not offered; use PYBIND11_MODULE")
#define TORCH_LIBRARY(...) WARPCELL_NO_LIBRARY;
#define TORCH_LIBRARY_IMPL(...) WARPCELL_NO_LIBRARY;
#define TORCH_LIBRARY_FRAGMENT(...) WARPCELL_NO_LIBRARY;
