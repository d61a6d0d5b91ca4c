// The macros that run a lambda with `scalar_t` set to the type of a tensor's elements.
#pragma once
#include "checks.h"

#define AT_DISPATCH_SWITCH(TYPE, NAME, ...)                                                                       \
    [&] {                                                                                                         \
        const ::at::ScalarType dispatched_type = (TYPE);                                                          \
        switch (dispatched_type) {                                                                                \
            __VA_ARGS__                                                                                           \
            default: AT_ERROR('"', NAME, "\" not implemented for '", dispatched_type, "'");                       \
        }                                                                                                         \
    }()

#define WARPCELL_DISPATCH_CASE(ALIAS, TYPE, ...)                                       \
    case TYPE: {                                                                       \
        using ALIAS [[maybe_unused]] = typename ::at::ScalarTypeToCPPType<TYPE>::type; \
        return __VA_ARGS__();                                                          \
    }
#define AT_DISPATCH_CASE(TYPE, ...) WARPCELL_DISPATCH_CASE(scalar_t, TYPE, __VA_ARGS__)

#define AT_DISPATCH_CASE_FLOATING_TYPES(...) AT_DISPATCH_CASE(::at::kDouble, __VA_ARGS__) AT_DISPATCH_CASE(::at::kFloat, __VA_ARGS__)
#define AT_DISPATCH_CASE_REDUCED_FLOATING_TYPES(...) AT_DISPATCH_CASE(::at::kHalf, __VA_ARGS__) AT_DISPATCH_CASE(::at::kBFloat16, __VA_ARGS__)
#define AT_DISPATCH_CASE_INTEGRAL_TYPES(...)  \
    AT_DISPATCH_CASE(::at::kByte, __VA_ARGS__)  \
    AT_DISPATCH_CASE(::at::kChar, __VA_ARGS__)  \
    AT_DISPATCH_CASE(::at::kShort, __VA_ARGS__) \
    AT_DISPATCH_CASE(::at::kInt, __VA_ARGS__)   \
    AT_DISPATCH_CASE(::at::kLong, __VA_ARGS__)
#define AT_DISPATCH_CASE_ALL_TYPES(...) AT_DISPATCH_CASE_INTEGRAL_TYPES(__VA_ARGS__) AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__)

// The cases of a family of types, with none to three more.
#define WARPCELL_DISPATCH(FAMILY, TYPE, NAME, ...) AT_DISPATCH_SWITCH(TYPE, NAME, AT_DISPATCH_CASE_##FAMILY(__VA_ARGS__))
#define WARPCELL_DISPATCH_AND(FAMILY, FIRST, TYPE, NAME, ...) \
    AT_DISPATCH_SWITCH(TYPE, NAME, AT_DISPATCH_CASE_##FAMILY(__VA_ARGS__) AT_DISPATCH_CASE(FIRST, __VA_ARGS__))
#define WARPCELL_DISPATCH_AND2(FAMILY, FIRST, SECOND, TYPE, NAME, ...)                                          \
    AT_DISPATCH_SWITCH(TYPE, NAME, AT_DISPATCH_CASE_##FAMILY(__VA_ARGS__) AT_DISPATCH_CASE(FIRST, __VA_ARGS__) \
                                       AT_DISPATCH_CASE(SECOND, __VA_ARGS__))
#define WARPCELL_DISPATCH_AND3(FAMILY, FIRST, SECOND, THIRD, TYPE, NAME, ...)                                   \
    AT_DISPATCH_SWITCH(TYPE, NAME, AT_DISPATCH_CASE_##FAMILY(__VA_ARGS__) AT_DISPATCH_CASE(FIRST, __VA_ARGS__) \
                                       AT_DISPATCH_CASE(SECOND, __VA_ARGS__) AT_DISPATCH_CASE(THIRD, __VA_ARGS__))

#define AT_DISPATCH_FLOATING_TYPES(...) WARPCELL_DISPATCH(FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND(...) WARPCELL_DISPATCH_AND(FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND2(...) WARPCELL_DISPATCH_AND2(FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND3(...) WARPCELL_DISPATCH_AND3(FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND_HALF(...) AT_DISPATCH_FLOATING_TYPES_AND(::at::kHalf, __VA_ARGS__)
#define AT_DISPATCH_REDUCED_FLOATING_TYPES(...) WARPCELL_DISPATCH(REDUCED_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES(...) WARPCELL_DISPATCH(INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES_AND(...) WARPCELL_DISPATCH_AND(INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES(...) WARPCELL_DISPATCH(ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND(...) WARPCELL_DISPATCH_AND(ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND2(...) WARPCELL_DISPATCH_AND2(ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND3(...) WARPCELL_DISPATCH_AND3(ALL_TYPES, __VA_ARGS__)

// This one sets `index_t`, so that it can nest in another.
#define AT_DISPATCH_INDEX_TYPES(TYPE, NAME, ...) \
    AT_DISPATCH_SWITCH(TYPE, NAME, WARPCELL_DISPATCH_CASE(index_t, ::at::kInt, __VA_ARGS__) WARPCELL_DISPATCH_CASE(index_t, ::at::kLong, __VA_ARGS__))
