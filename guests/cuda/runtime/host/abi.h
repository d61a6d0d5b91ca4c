// How values cross to the host: the component model's canonical ABI, with its 32-bit pointers.
#pragma once
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace warpcell::host {

// A handle, a pointer into the Wasm memory, a length or a small number.
using Word = uint32_t;

inline Word word(const void* pointer) { return static_cast<Word>(reinterpret_cast<uintptr_t>(pointer)); }

// Where the host leaves a result of more than one word.
struct Reply {
    alignas(8) unsigned char bytes[24];

    // Whether a `result` is an error, or an `option` has a value.
    bool is_second_case() const { return bytes[0] != 0; }

    template <class T>
    T at(size_t offset) const {
        T value;
        std::memcpy(&value, bytes + offset, sizeof value);
        return value;
    }

    // Takes over a list or a string, which the host has put in memory from `malloc`.
    template <class List>
    List take(size_t offset) const {
        auto* first = reinterpret_cast<typename List::value_type*>(uintptr_t{at<Word>(offset)});
        List list(first, first + at<Word>(offset + 4));
        std::free(first);
        return list;
    }
};

template <class Import, class... Arguments>
Reply ask(Import import, Arguments... arguments) {
    Reply reply;
    import(arguments..., word(&reply));
    return reply;
}

// Throws the CUDA error that stands for one of the host's, or ends the program if there is none.
[[noreturn]] void raise(Word error);

// Calls a function that gives a `result`. Its value lies at `offset`, which is 8 for one of 64 bits.
template <size_t offset = 4, class Import, class... Arguments>
Reply attempt(Import import, Arguments... arguments) {
    Reply reply = ask(import, arguments...);
    if (reply.is_second_case()) raise(reply.at<Word>(offset));
    return reply;
}

// While this lives, the next list that the host gives goes straight to `target`, which has room for it.
struct Landing {
    explicit Landing(void* target) { next = target; }
    ~Landing() { next = nullptr; }
    static inline void* next = nullptr;
};

// Owns one of the host's resources.
template <void (*drop)(Word)>
class Owned {
  public:
    Owned() = default;
    explicit Owned(const Reply& reply) : handle_(reply.at<Word>(4)) {}
    Owned(Owned&& other) noexcept : handle_(std::exchange(other.handle_, 0)) {}
    Owned& operator=(Owned other) noexcept {
        std::swap(handle_, other.handle_);
        return *this;
    }
    ~Owned() {
        if (handle_) drop(handle_);
    }
    operator Word() const { return handle_; }

  private:
    Word handle_ = 0;
};

}  // namespace warpcell::host
