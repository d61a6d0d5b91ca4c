// The kernel behind a tensor's copies, casts and fills. Its PTX is kept beside it, and is part of the runtime's library.
#include "transfer.h"

extern "C" __global__ void tensor_transfer(const __grid_constant__ at::detail::Transfer transfer) {
    uint64_t index = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (index < transfer.count) at::detail::transfer_element(transfer, index);
}
