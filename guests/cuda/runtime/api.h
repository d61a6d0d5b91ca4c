// What every function of the CUDA runtime shares. Inside the runtime an error is an exception, and `api` makes it a code.
#pragma once
#include <cuda_runtime_api.h>

#include <memory>
#include <unordered_map>

#include "host/imports.h"
#include "report.h"

namespace warpcell {

struct Refusal {
    cudaError_t code;
    std::string reason;
};

[[noreturn]] __attribute__((format(printf, 2, 3))) void refuse(cudaError_t code, const char* pattern, ...);

inline void require(bool condition, const char* otherwise, cudaError_t code = cudaErrorInvalidValue) {
    if (!condition) refuse(code, "%s", otherwise);
}

// What a pointer from the program points to.
template <class T>
T& given(T* pointer) {
    require(pointer != nullptr, "a pointer is null");
    return *pointer;
}

// Writes a result that the program may leave unasked.
template <class T, class Value>
void give_if_asked(T* place, const Value& value) {
    if (place) *place = value;
}

inline void require_device(int device) { require(device == 0, "a program has one device, whose number is 0", cudaErrorInvalidDevice); }

// Writes back the host code's changes to pinned and managed memory, and forgets its copies of them.
void flush_shared_memory();

// Makes a refusal the last error, and warns of it.
cudaError_t note_refusal(const char* function, const Refusal& refusal, Site site);

// Runs the body of an API function.
template <class Body>
cudaError_t api(Body body, const char* function = __builtin_FUNCTION()) {
    Site site;
    cudaError_t code = cudaSuccess;
    try {
        flush_shared_memory();
        tell_site(site);
        body();
    } catch (const Refusal& refusal) {
        code = note_refusal(function, refusal, site);
    }
    flush_shared_memory();
    return code;
}

// For a function that cannot work here.
inline cudaError_t not_supported(const char* reason, const char* function = __builtin_FUNCTION()) {
    return note_refusal(function, {cudaErrorNotSupported, reason}, {});
}

// The objects of one kind that the program holds, so that a handle which was destroyed or never made gets an error code.
template <class Object>
class Registry {
  public:
    using Objects = std::unordered_map<const void*, std::shared_ptr<Object>>;

    static Objects& all() {
        static Objects objects;
        return objects;
    }

    static Object* add(std::shared_ptr<Object> object) { return all().emplace(object.get(), object).first->second.get(); }

    static const std::shared_ptr<Object>& find(const void* handle, cudaError_t otherwise = cudaErrorInvalidResourceHandle) {
        auto found = all().find(handle);
        require(found != all().end(), "a handle was never made, or is destroyed", otherwise);
        return found->second;
    }

    static void remove(const void* handle, cudaError_t otherwise = cudaErrorInvalidResourceHandle) {
        auto last_hold = find(handle, otherwise);
        all().erase(handle);
    }
};

}  // namespace warpcell
