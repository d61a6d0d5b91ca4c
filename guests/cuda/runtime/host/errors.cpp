// What the host's errors are to a CUDA program.
#include "api.h"

namespace warpcell::host {

void raise(Word error) {
    auto code = ask(error_code, error).take<std::string>(0);
    auto message = ask(error_message, error).take<std::string>(0);
    drop_error(error);
    // A program seldom checks a launch, and must not go on as if a refused kernel had run.
    if (code == "kernel-refused" || code == "bad-ptx" || code == "compile-error") end_program(code, message);
    if (code == "out-of-memory" || code == "quota-exceeded") refuse(cudaErrorMemoryAllocation, "%s", message.c_str());
    if (code == "unsupported") refuse(cudaErrorNotSupported, "%s", message.c_str());
    if (code == "device-error" || code == "device-lost") refuse(cudaErrorUnknown, "%s", message.c_str());
    refuse(cudaErrorInvalidValue, "%s", message.c_str());
}

}  // namespace warpcell::host
