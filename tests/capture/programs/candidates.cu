// Faults that leave several candidates: `candidates SCENARIO`. Every spin in it is bounded.

#include "scenarios.hpp"
#include "waiting.cuh"

/// Milliseconds. In the short wait, the host launches the others.
constexpr unsigned kShortWait = 100, kLongWait = 20 * kShortWait;

__global__ void store(float* values, long index, unsigned milliseconds) {
    wait_for(nullptr, milliseconds);
    values[index] = 1;
}

/// The first argument is only for the report to show.
__global__ void linger(int, unsigned milliseconds) { wait_for(nullptr, milliseconds); }

namespace {

constexpr long kFarOff = 1l << 40;
float* values;
cudaStream_t streams[3];

void two_kernels() {
    linger<<<1, 1, 0, streams[0]>>>(4711, kLongWait);
    store<<<1, 1, 0, streams[1]>>>(values, kFarOff, kShortWait);
}

void one_kernel() {
    for (const cudaStream_t stream : streams) {
        const bool is_bad = stream == streams[1];
        store<<<1, 1, 0, stream>>>(values, is_bad ? kFarOff : 0, is_bad ? kShortWait : kLongWait);
    }
}

}  // namespace

int main(int, char** args) {
    const auto scenario = choose({{"two_kernels", two_kernels}, {"one_kernel", one_kernel}}, args[1]);
    MUST(cudaMalloc(&values, 1 << 20));
    for (cudaStream_t& stream : streams) MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    // Loading a kernel waits for those that run.
    linger<<<1, 1>>>(0, 0);
    store<<<1, 1>>>(values, 0, 0);
    MUST(cudaDeviceSynchronize());
    scenario();
    MUST(cudaDeviceSynchronize());
}
