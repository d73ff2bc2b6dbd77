// The program of the `captured_` rows and of `run_launch`, which knows nothing of gpulog: `unchanged ROW SAMPLES`.
//
// On stderr it gives a line for each sample, behind how many lines it prints to stdout, if any. The vendor's
// printf gets its best case: a buffer that holds everything.

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>

static void must(cudaError_t code) {
    if (code == cudaSuccess) return;
    fprintf(stderr, "unchanged: %s\n", cudaGetErrorString(code));
    exit(1);
}

/// Each thread prints `calls` times, and the first notes its cycles.
__global__ void print(unsigned calls, long long* cycles) {
    const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
    const long long began = clock64();
    for (unsigned call = 0; call < calls; ++call) printf("%u %f\n", thread + call, call * 0.5f + thread);
    if (thread == 0) *cycles = clock64() - began;
}

/// The odd lanes print the wide message of `bench.cu`.
__global__ void print_wide(unsigned calls, const char* name) {
    const int thread = blockIdx.x * blockDim.x + threadIdx.x, x = thread % 64, y = thread / 64;
    for (int call = 0; call < int(calls) && thread % 2 != 0; ++call) {
        printf("%s: cell %d,%d,%d p=%g T=%g\n", name, x, y, call, 101'325 + call * 0.37f * x, 273.15f + y * 0.01f);
    }
}

__device__ char name_on_device[] = "flux_limiter";

__global__ void empty() {}

/// Each sample is the microseconds that one of many launches takes, back to back.
static void time_launches(unsigned samples) {
    constexpr unsigned kLaunches = 20'000;
    cudaStream_t stream;
    must(cudaStreamCreate(&stream));
    for (unsigned round = 0; round <= samples; ++round) {
        const auto start = std::chrono::steady_clock::now();
        for (unsigned launch = 0; launch < kLaunches; ++launch) empty<<<1, 32, 0, stream>>>();
        must(cudaStreamSynchronize(stream));
        const std::chrono::duration<double, std::micro> all = std::chrono::steady_clock::now() - start;
        if (round != 0) fprintf(stderr, "%g\n", all.count() / kLaunches);
    }
}

int main(int, char** args) {
    const std::string row = args[1];
    const unsigned samples = atoi(args[2]);
    if (row == "run_launch") {
        time_launches(samples);
        return 0;
    }
    cudaDeviceProp device;
    cudaEvent_t began, ended;
    long long *on_device, cycles;
    void* name;
    must(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, std::size_t(1) << 30));
    must(cudaGetDeviceProperties(&device, 0));
    must(cudaMalloc(&on_device, sizeof cycles));
    must(cudaGetSymbolAddress(&name, name_on_device));
    must(cudaEventCreate(&began));
    must(cudaEventCreate(&ended));

    const bool one_warp = row == "captured_call", is_wide = row == "captured_wide_text";
    const unsigned threads = one_warp ? 32 : 256, calls = one_warp ? 256 : 2;
    const unsigned blocks = one_warp ? 1 : device.multiProcessorCount * device.maxThreadsPerMultiProcessor / threads;
    const double messages = double(blocks) * threads * calls / (is_wide ? 2 : 1);
    fprintf(stderr, "%.0f\n", messages * (samples + 1));
    for (unsigned round = 0; round <= samples; ++round) {
        const auto start = std::chrono::steady_clock::now();
        must(cudaEventRecord(began));
        if (is_wide) {
            print_wide<<<blocks, threads>>>(calls, static_cast<const char*>(name));
        } else {
            print<<<blocks, threads>>>(calls, on_device);
        }
        must(cudaEventRecord(ended));
        must(cudaDeviceSynchronize());
        fflush(stdout);
        const std::chrono::duration<double> to_text = std::chrono::steady_clock::now() - start;
        float milliseconds;
        must(cudaEventElapsedTime(&milliseconds, began, ended));
        must(cudaMemcpy(&cycles, on_device, sizeof cycles, cudaMemcpyDeviceToHost));
        const double seconds = row == "captured_text" || is_wide ? to_text.count() : milliseconds / 1e3;
        if (round != 0) fprintf(stderr, "%f\n", one_warp ? double(cycles) / calls : messages / seconds);
    }
}
