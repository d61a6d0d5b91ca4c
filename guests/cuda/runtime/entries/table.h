// The program's host functions of C linkage. The toolchain writes their table, in C.
#pragma once

enum Passing { SCALAR, STRUCT, POINTER, CONST_POINTER };

struct HostParameter {
    // Such as `const float* x`.
    const char* declaration;
    enum Passing passing;
    // Its dtype, or that of what it points to. Empty if there is none, as for `void*`.
    const char* dtype;
    unsigned long size;
};

struct HostFunction {
    const char* name;
    const char* signature;
    // Takes the address of each argument. Null if no caller can give the function's arguments or take its result.
    void (*call)(void** arguments, void* result);
    // Empty for `void`.
    const char* result_dtype;
    const struct HostParameter* parameters;
    unsigned long parameter_count;
};

// Ends with one that has no name. A program with no such function has no table.
extern const struct HostFunction warpcell_functions[] __attribute__((weak));
