// The arguments of a call of a host function, checked against its C signature.
#pragma once
#include "entries/table.h"
#include "memory/allocations.h"

namespace warpcell {

// Says what is wrong with a call's arguments.
struct BadArguments {
    std::string reason;
};

// While this lives, the caller's arrays are allocations of the program's.
class Arguments {
  public:
    // Throws `BadArguments`, or a `Refusal`.
    void take(const HostFunction& function);
    ~Arguments();

    // The address of each argument's bytes.
    void** addresses() { return addresses_.data(); }

  private:
    uintptr_t borrow_array(const HostParameter& parameter, const std::string& key, const std::string& right, const std::string& label);

    std::vector<std::unique_ptr<std::max_align_t[]>> values_;
    std::vector<void*> addresses_;
    std::vector<uintptr_t> borrowed_;
};

std::string from_hex(std::string_view digits);

// The value of a scalar of an integer's dtype, or `bool`.
__int128 integer_of(std::string_view dtype, const void* bytes);

}  // namespace warpcell
