// The C and C++ that host code relies on.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <iomanip>
#include <iostream>
#include <map>
#include <memory>
#include <random>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <vector>

#include "expect.h"

struct Announcer {
    const char* name;
    explicit Announcer(const char* name) : name(name) { std::printf("made %s\n", name); }
    virtual ~Announcer() { std::printf("destroyed %s\n", name); }
} global("the global");

struct Padded {
    char tag;
    float* pointer;
    long wide;
    double real;
};

__global__ void measure(Padded padded, long* sizes) {
    sizes[0] = sizeof(Padded), sizes[1] = padded.wide;
    printf("the kernel has %c and %.2f\n", padded.tag, padded.real);
}

template <class Body>
__global__ void apply(Body body) {
    body(threadIdx.x);
}

int main(int count, char** words) {
    std::atexit([] { std::puts("at exit"); });
    EQUAL(words[count], nullptr);
    EQUAL(sizeof(void*) + sizeof(long), 16);

    try {
        auto local = std::make_unique<Announcer>("a local");
        (void)std::vector<int>(2).at(2);
    } catch (const std::out_of_range&) {
        std::puts("caught");
    }

    std::map<std::string, double> roots;
    for (int number : {3, 1, 2}) roots[std::to_string(number)] = std::sqrt(number);
    for (const auto& [name, root] : roots) std::cout << name << ' ' << std::setprecision(6) << root << std::endl;
    int parsed = 0;
    std::istringstream("42") >> parsed;
    EQUAL(parsed, 42);
    EQUAL(std::mt19937()(), 3499211612u);

    // Freed memory is used again: this would pass `memory.wasm` otherwise.
    for (int round = 0; round < 40; round++) {
        char* volatile block = static_cast<char*>(std::calloc(32 << 20, 1));
        EQUAL(block[round], 0);
        block[round + 1] = 1;
        std::free(block);
    }

    auto began = std::chrono::steady_clock::now();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    EQUAL(std::chrono::steady_clock::now() - began >= std::chrono::milliseconds(5), true);

    long* sizes = zeroed<long>(4);
    measure<<<1, 1>>>({'x', nullptr, 1L << 40, 2.5}, sizes);
    OK(cudaDeviceSynchronize());
    EQUAL(fetch(sizes), sizeof(Padded));
    apply<<<1, 2>>>([=] __device__(int index) { sizes[2 + index] = sizes[1] + index; });
    EQUAL(fetch(sizes + 3), (1L << 40) + 1);
    OK(cudaFree(sizes));
    return conclude();
}
