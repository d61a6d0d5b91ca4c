// In a program that can have pinned or managed memory, each access of host code is lowered in another way.
#define USES_PINNED_MEMORY
#include "speed.cu"
