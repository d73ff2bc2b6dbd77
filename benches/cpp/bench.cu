// The benchmark's rows for C++. Given a row's name, it prints {"gpulog":[samples],"baseline":[samples]}.
//
// A message is a varying unsigned and float. The vendor's printf gets its best case: a buffer that holds everything,
// and its text goes to /dev/null. Both sides check that every message arrived; the vendor's, in an untimed launch of
// the same size whose lines are counted.

#include <gpulog/gpulog.hpp>

#include <algorithm>
#include <fcntl.h>
#include <unistd.h>

namespace {

constexpr unsigned kCalls = 256, kSamples = 9, kVendorSamples = 3, kThreads = 256, kLoggers = 15;

void must(cudaError_t code) {
    GPULOG_THROW_IF(code != cudaSuccess, std::runtime_error, "%s", cudaGetErrorString(code));
}

/// Each thread prints `calls` times, and the first notes its cycles.
template <bool vendor>
__global__ void print(unsigned calls, long long* cycles) {
    const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
    const long long began = clock64();
    for (unsigned call = 0; call < calls; ++call) {
        if constexpr (vendor) {
            printf("%u %f\n", thread + call, call * 0.5f + thread);
        } else {
            GPULOG_PRINTF("%u %f\n", thread + call, call * 0.5f + thread);
        }
    }
    if (thread == 0) *cycles = clock64() - began;
}

struct Shape {
    unsigned blocks, threads, calls;

    std::uint64_t messages() const { return std::uint64_t(blocks) * threads * calls; }
};

/// As many threads as the GPU holds at once.
Shape full_grid(unsigned calls) {
    cudaDeviceProp device;
    must(cudaGetDeviceProperties(&device, 0));
    return {unsigned(device.multiProcessorCount * device.maxThreadsPerMultiProcessor) / kThreads, kThreads, calls};
}

/// Cycles a call for one warp; otherwise messages a second of kernel time.
template <bool vendor>
double sample(Shape shape) {
    long long *on_device = nullptr, cycles = 0;
    cudaEvent_t began, ended;
    float milliseconds = 0;
    must(cudaMalloc(&on_device, sizeof cycles));
    must(cudaEventCreate(&began));
    must(cudaEventCreate(&ended));
    must(cudaEventRecord(began));
    print<vendor><<<shape.blocks, shape.threads>>>(shape.calls, on_device);
    must(cudaEventRecord(ended));
    must(cudaDeviceSynchronize());
    must(cudaEventElapsedTime(&milliseconds, began, ended));
    must(cudaMemcpy(&cycles, on_device, sizeof cycles, cudaMemcpyDeviceToHost));
    must(cudaFree(on_device));
    return shape.blocks == 1 ? double(cycles) / shape.calls : shape.messages() / (milliseconds / 1e3);
}

std::vector<double> ours(Shape shape) {
    gpulog::Options options;
    options.filter = "info";
    options.console = false;
    options.when_full = gpulog::WhenFull::wait;
    // A warp's record has 25 cells of 16 bytes.
    options.capacity = std::max<std::uint64_t>(shape.messages() / 32 * 25 * 16, 16 << 20);
    gpulog::Logger log(options);
    std::vector<double> samples;
    for (unsigned round = 0; round <= kSamples; ++round) {
        const double value = sample<false>(shape);
        log.synchronize();
        GPULOG_ASSERT(log.stats().delivered == (round + 1) * shape.messages() && log.stats().lost == 0);
        if (round != 0) samples.push_back(value);
    }
    return samples;
}

/// The median under each of several Loggers, whose counters lie in different places of the GPU's cache, near and far.
std::vector<double> ours_in_many_places(Shape shape) {
    std::vector<double> medians;
    for (unsigned logger = 0; logger < kLoggers; ++logger) {
        std::vector<double> samples = ours(shape);
        std::sort(samples.begin(), samples.end());
        medians.push_back(samples[samples.size() / 2]);
        // Never freed, so that the next Logger gets another place.
        void* taken = nullptr;
        must(cudaMalloc(&taken, 100 << 10));
    }
    return medians;
}

void send_stdout_to(int descriptor) {
    fflush(stdout);
    GPULOG_ASSERT(dup2(descriptor, STDOUT_FILENO) >= 0);
}

std::vector<double> vendors(Shape shape) {
    const int real = dup(STDOUT_FILENO);
    FILE* counted = tmpfile();
    GPULOG_ASSERT(counted, "no temporary file");
    send_stdout_to(fileno(counted));
    sample<true>(shape);
    send_stdout_to(open("/dev/null", O_WRONLY));
    std::uint64_t lines = 0;
    rewind(counted);
    for (int byte; (byte = getc_unlocked(counted)) != EOF;) lines += byte == '\n';
    GPULOG_ASSERT(lines == shape.messages(), "the vendor's printf gave %lu lines of %lu", lines, shape.messages());
    std::vector<double> samples;
    for (unsigned round = 0; round < kVendorSamples; ++round) samples.push_back(sample<true>(shape));
    send_stdout_to(real);
    return samples;
}

std::string json(const std::vector<double>& samples) {
    std::string list;
    for (const double sample : samples) list += (list.empty() ? "" : ",") + std::to_string(sample);
    return "[" + list + "]";
}

}  // namespace

int main(int count, char** args) try {
    const std::string row = count == 2 ? args[1] : "";
    GPULOG_THROW_IF(row != "cpp_call" && row != "cpp_burst", std::invalid_argument,
                    "name a row: cpp_call or cpp_burst");
    must(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, std::size_t(1) << 30));
    const Shape shape = row == "cpp_call" ? Shape{1, 32, kCalls} : full_grid(32);
    const std::string gpulog = json(shape.blocks == 1 ? ours_in_many_places(shape) : ours(shape));
    // As in the row `burst`, the vendor gets a shorter one, which its buffer holds.
    const std::string baseline = json(vendors(shape.blocks == 1 ? shape : full_grid(2)));
    printf("{\"gpulog\":%s,\"baseline\":%s}\n", gpulog.c_str(), baseline.c_str());
} catch (const std::exception& error) {
    fprintf(stderr, "cpp-bench: %s\n", error.what());
    return 1;
}
