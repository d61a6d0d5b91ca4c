// Where a tensor lies, and what a new one is to be like.
#pragma once
#include <string>

#include "array_ref.h"
#include "elements.h"

namespace at {

enum class DeviceType : int8_t { CPU, CUDA };
constexpr DeviceType kCPU = DeviceType::CPU, kCUDA = DeviceType::CUDA;
using DeviceIndex = int8_t;

// An extension has one GPU, whose number is 0 whichever the caller uses.
class Device {
  public:
    Device(DeviceType type, DeviceIndex = -1) : type_(type) {}
    Device(const std::string& name);
    Device(const char* name) : Device(std::string(name)) {}

    DeviceType type() const { return type_; }
    DeviceIndex index() const { return is_cuda() ? 0 : -1; }
    bool is_cuda() const { return type_ == kCUDA; }
    bool is_cpu() const { return type_ == kCPU; }
    std::string str() const { return is_cuda() ? "cuda:0" : "cpu"; }

    friend bool operator==(Device one, Device other) { return one.type_ == other.type_; }
    friend bool operator!=(Device one, Device other) { return one.type_ != other.type_; }

  private:
    DeviceType type_;
};

enum class Layout : int8_t { Strided };
constexpr Layout kStrided = Layout::Strided;

enum class MemoryFormat : int8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

// What `dtype()` gives.
class TypeMeta {
  public:
    explicit TypeMeta(ScalarType type) : type_(type) {}
    operator ScalarType() const { return type_; }
    ScalarType toScalarType() const { return type_; }
    size_t itemsize() const { return elementSize(type_); }

  private:
    ScalarType type_;
};

// An option that is not set is that of the tensor which the new one is made from, or else PyTorch's default.
class TensorOptions {
  public:
    TensorOptions() = default;
    TensorOptions(ScalarType type) : type_(type) {}
    TensorOptions(TypeMeta type) : type_(type) {}
    TensorOptions(Device device) : device_(device) {}
    TensorOptions(DeviceType type, DeviceIndex = -1) : device_(type) {}
    TensorOptions(const char* device) : device_(device) {}
    TensorOptions(MemoryFormat format) : format_(format) {}
    TensorOptions(Layout) {}

    TypeMeta dtype() const { return TypeMeta(type_.value_or(kFloat)); }
    Device device() const { return device_.value_or(kCPU); }
    optional<MemoryFormat> memory_format_opt() const { return format_; }

    TensorOptions dtype(ScalarType type) const { return merge_in(type); }
    template <class Type>
    TensorOptions dtype() const {
        return dtype(CppTypeToScalarType<Type>::value);
    }
    TensorOptions device(Device device) const { return merge_in(device); }
    TensorOptions device(DeviceType type, DeviceIndex) const { return merge_in(type); }
    TensorOptions memory_format(MemoryFormat format) const { return merge_in(format); }

    // These change nothing. An extension records no gradients, and its CPU tensors lie in its own heap.
    TensorOptions layout(Layout) const { return *this; }
    TensorOptions requires_grad(bool) const { return *this; }
    TensorOptions pinned_memory(bool) const { return *this; }

    // These options, with those that `later` sets in their place.
    TensorOptions merge_in(TensorOptions later) const {
        if (!later.type_) later.type_ = type_;
        if (!later.device_) later.device_ = device_;
        if (!later.format_) later.format_ = format_;
        return later;
    }

  private:
    optional<ScalarType> type_;
    optional<Device> device_;
    optional<MemoryFormat> format_;
};

inline TensorOptions dtype(ScalarType type) { return type; }
template <class Type>
TensorOptions dtype() {
    return CppTypeToScalarType<Type>::value;
}
inline TensorOptions device(Device device) { return device; }
inline TensorOptions requires_grad(bool = true) { return {}; }

struct NoGradGuard {
    NoGradGuard() {}
};

}  // namespace at
