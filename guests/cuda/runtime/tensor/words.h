// The text of a call and of its answer. `warpcell/_words.py` describes it, and has its other end.
#pragma once
#include <warpcell/tensor/values.h>

#include "memory/allocations.h"
#include "tensor/storage.h"

namespace warpcell::extension {

// The arrays that the running call has been lent. While this lives, they are the memory of tensors.
class Inputs {
  public:
    ~Inputs();
    std::shared_ptr<at::Storage> storage(size_t number, bool is_cuda);

    // Gives the caller what host code has changed in CPU tensors, which are copies in the heap.
    void write_back();

  private:
    struct Input {
        std::shared_ptr<at::Storage> storage;
        void* on_device;
        // For a CPU tensor, its bytes as they came.
        std::string before;
    };
    std::vector<Input> inputs_;
};

class Reader {
  public:
    Reader(std::string_view text, Inputs& inputs) : rest_(text), inputs_(inputs) {}
    Value value();

  private:
    std::string_view word();
    int64_t integer();
    at::Tensor tensor();

    std::string_view rest_;
    Inputs& inputs_;
};

class Writer {
  public:
    // A caller whose arrays have no strides has each tensor packed into C order.
    explicit Writer(bool packs = false) : packs_(packs) {}

    // Each new storage of a tensor becomes an output of the call.
    void value(const Value& value);

    std::string text;

  private:
    template <class... Words>
    void words(const Words&... each) {
        ((text += at::str(each, ' ')), ...);
    }
    void tensor(const at::Tensor& tensor);
    size_t output_of(const std::shared_ptr<at::Storage>& storage);

    bool packs_;
    std::vector<std::shared_ptr<at::Storage>> outputs_;
};

}  // namespace warpcell::extension
