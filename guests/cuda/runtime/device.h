// The one device that a program has.
#pragma once
#include "api.h"

namespace warpcell {

const cudaDeviceProp& properties();

}  // namespace warpcell
