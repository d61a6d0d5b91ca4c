// The benchmark's program. Each line that it prints is the seconds of one piece of work, a checksum, and the work's name.
// With the argument `host` it does only the work of host code.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <random>
#include <unordered_map>
#include <vector>

constexpr int ROUNDS = 7, LAUNCHES = 32, BATCHES = 200;

__global__ void axpy(float* y, const float* x, float a, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] += a * x[i];
}

// Prints the median of the rounds after the first. `work` gives its checksum.
template <class Work>
void measure(const char* name, int repeats, Work work) {
    std::vector<double> seconds;
    double checksum = 0;
    for (int round = 0; round <= ROUNDS; round++) {
        auto start = std::chrono::steady_clock::now();
        checksum = work();
        seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    std::sort(seconds.begin() + 1, seconds.end());
    std::printf("%.9g %.5g %s\n", seconds[1 + ROUNDS / 2] / repeats, checksum, name);
}

std::vector<float> noise(size_t count) {
    std::mt19937 generator;
    std::vector<float> values(count);
    for (float& value : values) value = generator() % 1024 / 1024.0f;
    return values;
}

__attribute__((noinline)) void multiply(float* c, const float* a, const float* b, int side) {
    for (int row = 0; row < side; row++) {
        for (int column = 0; column < side; column++) {
            float sum = 0;
            for (int k = 0; k < side; k++) sum += a[row * side + k] * b[k * side + column];
            c[row * side + column] = sum;
        }
    }
}

__attribute__((noinline)) void blur(float* out, const float* in, int side) {
    for (int y = 1; y < side - 1; y++) {
        for (int x = 1; x < side - 1; x++) {
            int at = y * side + x;
            out[at] = 0.2f * (in[at] + in[at - 1] + in[at + 1] + in[at - side] + in[at + side]);
        }
    }
}

__attribute__((noinline)) int count_wrong(const std::vector<float>& found, const std::vector<float>& wanted) {
    int wrong = 0;
    for (size_t i = 0; i < found.size(); i++) wrong += std::fabs(found[i] - wanted[i]) > 0.25f;
    return wrong;
}

// What programs do around their kernels: make data, work out a reference, and compare.
void measure_host_code() {
    std::vector<float> in = noise(2000 * 2000), out(in.size());
    measure("host code: random numbers", 1, [&] { return noise(in.size()).back(); });
    measure("host code: a matrix product", 1, [&] { return multiply(out.data(), in.data(), in.data(), 300), out[77]; });
    measure("host code: a stencil", 1, [&] { return blur(out.data(), in.data(), 2000), out[7777]; });
    measure("host code: a comparison", 1, [&] { return count_wrong(out, in); });
    measure("host code: a sort", 1, [&] {
        std::vector<float> values(in.begin(), in.begin() + 300000);
        return std::sort(values.begin(), values.end()), values[777];
    });
    measure("host code: a hash table", 1, [&] {
        std::unordered_map<int, int> counts;
        for (int i = 0; i < 1000000; i++) counts[int(in[i] * 1024) * 16 + i % 16]++;
        return counts.size();
    });
}

void measure_launches() {
    float *x, *y;
    cudaMalloc(&x, 1024), cudaMalloc(&y, 1024);
    auto launch = [&](bool varies) {
        for (int batch = 0; batch < BATCHES; batch++) {
            for (int i = 0; i < LAUNCHES; i++) axpy<<<1, 256>>>(y, x, varies ? batch * LAUNCHES + i : 2, 256);
            cudaDeviceSynchronize();
        }
        return cudaGetLastError();
    };
    measure("a launch, 32 and a wait", BATCHES * LAUNCHES, [&] { return launch(false); });
    measure("the same, each with a new scalar", BATCHES * LAUNCHES, [&] { return launch(true); });
    std::vector<char*> others(10000);
    for (char*& other : others) cudaMalloc(&other, 16);
    measure("the same, among 10,000 allocations", BATCHES * LAUNCHES, [&] { return launch(true); });
    for (char* other : others) cudaFree(other);
    cudaFree(x), cudaFree(y);
}

void measure_copies() {
    std::vector<char> bytes(256 << 20, 7);
    char* on_device;
    cudaMalloc(&on_device, bytes.size());
    measure("256 MiB to the device", 1, [&] { return cudaMemcpy(on_device, bytes.data(), bytes.size(), cudaMemcpyHostToDevice); });
    std::memset(bytes.data(), 0, bytes.size());
    measure("256 MiB to the host", 1, [&] { return cudaMemcpy(bytes.data(), on_device, bytes.size(), cudaMemcpyDeviceToHost) + bytes.back(); });
    cudaFree(on_device);
}

int main(int argc, char**) {
    measure_host_code();
#ifdef USES_PINNED_MEMORY
    cudaFreeHost(nullptr);
#endif
    if (argc > 1) return 0;
    measure_launches();
    measure_copies();
}
