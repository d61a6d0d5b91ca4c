#include "tensor/words.h"

#include <bit>
#include <charconv>

#include "entries/arguments.h"

namespace warpcell::extension {

using at::detail::check_cuda;

std::shared_ptr<at::Storage> Inputs::storage(size_t number, bool is_cuda) {
    if (number < inputs_.size()) return inputs_[number].storage;
    std::string name = host::param_text(at::str("input.", number)).value_or("");
    host::Reply reply = host::attempt(host::input, host::word(name.data()), name.size());
    host::Buffer buffer(reply);
    reply.take<std::string>(8), reply.take<std::vector<uint64_t>>(16);
    size_t bytes = host::buffer_size(buffer);
    Input& input = inputs_.emplace_back();
    if (bytes > 0) {
        Allocation& allocation = adopt(Kind::ARGUMENT, std::move(buffer), bytes, name);
        allocation.is_internal = true;
        input.on_device = allocation.pointer();
    }
    input.storage = is_cuda ? at::Storage::borrow(input.on_device, bytes, at::kCUDA) : at::Storage::allocate(bytes, at::kCPU);
    input.storage->input = number;
    if (!is_cuda && bytes > 0) {
        check_cuda(cudaMemcpy(input.storage->data, input.on_device, bytes, cudaMemcpyDeviceToHost));
        input.before.assign(input.storage->data, bytes);
    }
    return input.storage;
}

void Inputs::write_back() {
    for (const auto& [storage, on_device, before] : inputs_) {
        if (storage->device.is_cuda() || before == std::string_view(storage->data, storage->bytes)) continue;
        check_cuda(cudaMemcpy(on_device, storage->data, storage->bytes, cudaMemcpyHostToDevice));
    }
}

Inputs::~Inputs() {
    for (Input& input : inputs_) {
        if (Allocation* allocation = allocation_at(address_of(input.on_device))) release(*allocation);
        if (!input.storage) continue;
        input.storage->input.reset();
        // A tensor that the extension has kept must not reach whatever is lent at this address next.
        if (input.storage->device.is_cuda()) input.storage->data = nullptr;
    }
}

std::string_view Reader::word() {
    std::string_view first = rest_.substr(0, rest_.find(' '));
    rest_.remove_prefix(std::min(first.size() + 1, rest_.size()));
    return first;
}

int64_t Reader::integer() {
    std::string_view digits = word();
    int64_t number;
    TORCH_CHECK(std::from_chars(digits.begin(), digits.end(), number).ec == std::errc(), "the call has `", digits, "` in place of a number");
    return number;
}

at::Tensor Reader::tensor() {
    int64_t number = integer(), is_cuda = integer();
    at::TensorImpl impl{inputs_.storage(number, is_cuda), static_cast<at::ScalarType>(integer()), integer()};
    for (int64_t rank = integer(); rank > 0; rank--) impl.sizes.push_back(integer()), impl.strides.push_back(integer());
    impl.requires_grad = integer();
    return at::Tensor(impl);
}

Value Reader::value() {
    std::string_view kind = word();
    if (kind == "none") return {};
    if (kind == "bool") return to_value(integer() != 0);
    if (kind == "int") return to_value(integer());
    if (kind == "float") return to_value(std::bit_cast<double>(integer()));
    if (kind == "text") return to_value(from_hex(word().substr(1)));
    if (kind == "dtype") return {Value::DTYPE, integer()};
    if (kind == "device") return {Value::DEVICE, integer()};
    if (kind == "tensor") return to_value(tensor());
    TORCH_CHECK(kind == "list", "the call has `", kind, "` in place of a value");
    Value list(Value::LIST);
    for (int64_t count = integer(); count > 0; count--) list.items.push_back(value());
    return list;
}

void Writer::value(const Value& value) {
    const at::Scalar& number = value.number;
    switch (value.kind) {
        case Value::NONE: return words("none");
        case Value::DTYPE: return words("dtype", number.toLong());
        case Value::DEVICE: return words("device", number.toLong());
        case Value::TENSOR: return tensor(value.tensor);
        case Value::NUMBER:
            if (number.isFloatingPoint()) return words("float", std::bit_cast<int64_t>(number.toDouble()));
            return words(number.type() == at::kBool ? "bool" : "int", number.toLong());
        case Value::TEXT:
            text += "text x";
            for (unsigned char byte : value.text) text += format("%02x", byte);
            return words("");
        case Value::LIST:
        case Value::TUPLE:
            words(value.kind == Value::LIST ? "list" : "tuple", value.items.size());
            for (const Value& item : value.items) this->value(item);
    }
}

void Writer::tensor(const at::Tensor& tensor) {
    const auto& storage = tensor.impl().storage;
    if (packs_ && !tensor.is_contiguous()) return this->tensor(tensor.contiguous());
    // The caller can be given only memory that the extension owns.
    if (!storage->input && storage->owner == at::Storage::BORROWED && tensor.numel() > 0) return this->tensor(tensor.clone());
    if (tensor.numel() == 0) words("empty", 0);
    else if (storage->input) words("view", *storage->input);
    else words("tensor", output_of(storage));
    words(tensor.is_cuda(), static_cast<int>(tensor.scalar_type()), tensor.storage_offset(), tensor.dim());
    for (int64_t axis = 0; axis < tensor.dim(); axis++) words(tensor.size(axis), tensor.stride(axis));
}

size_t Writer::output_of(const std::shared_ptr<at::Storage>& storage) {
    size_t number = std::find(outputs_.begin(), outputs_.end(), storage) - outputs_.begin();
    if (number < outputs_.size()) return number;
    outputs_.push_back(storage);
    std::shared_ptr<at::Storage> on_device = storage;
    if (storage->device.is_cpu()) {
        on_device = at::Storage::allocate(storage->bytes, at::kCUDA);
        check_cuda(cudaMemcpy(on_device->data, storage->data, storage->bytes, cudaMemcpyHostToDevice));
    }
    on_device->is_result = true;
    uint64_t bytes = storage->bytes;
    host::Buffer view = allocation_holding(on_device->data, bytes).view(address_of(on_device->data), bytes);
    std::string name = std::to_string(number);
    host::attempt(host::set_output, host::word(name.data()), name.size(), host::Word{view}, host::word("u8"), 2, host::word(&bytes), 1);
    return number;
}

}  // namespace warpcell::extension
