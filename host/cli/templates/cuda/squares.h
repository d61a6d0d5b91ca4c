#pragma once

// Fills `out`, which is device memory, with the squares of 0 to `count` - 1.
extern "C" void squares(float* out, unsigned count);
