// The benchmark's rows for C++. Given a row's name, it prints {"gpulog":[samples],"baseline":[samples]}.
//
// A narrow message is a varying unsigned and float. The vendor's printf gets its best case: a buffer that holds
// everything, and its text goes to /dev/null. Both sides check that every message arrived; the vendor's, in an untimed
// launch of the same size whose lines are counted.

#include <gpulog/gpulog.hpp>

#include <algorithm>
#include <fcntl.h>
#include <unistd.h>

namespace {

constexpr unsigned kCalls = 256, kSamples = 9, kVendorSamples = 3, kTextSamples = 3, kThreads = 256, kLoggers = 15;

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

/// The same from the odd lanes, with a string of 12 bytes and five numbers.
template <bool vendor>
__global__ void print_wide(unsigned calls, const char* name) {
    const int thread = blockIdx.x * blockDim.x + threadIdx.x, x = thread % 64, y = thread / 64;
    for (int call = 0; call < int(calls) && thread % 2 != 0; ++call) {
        const float pressure = 101'325 + call * 0.37f * x, temperature = 273.15f + y * 0.01f;
        if constexpr (vendor) {
            printf("%s: cell %d,%d,%d p=%g T=%g\n", name, x, y, call, pressure, temperature);
        } else {
            GPULOG_PRINTF("%s: cell %d,%d,%d p=%g T=%g\n", name, x, y, call, pressure, temperature);
        }
    }
}

__device__ char name_on_device[] = "flux_limiter";

enum class Message { narrow, wide };

struct Shape {
    Message message;
    unsigned blocks, threads, calls;

    std::uint64_t messages() const {
        return std::uint64_t(blocks) * threads * calls / (message == Message::wide ? 2 : 1);
    }
    /// A warp's record has 25 cells of 16 bytes, or 51.
    std::uint64_t bytes() const {
        return std::uint64_t(blocks) * threads / 32 * calls * (message == Message::wide ? 51 : 25) * 16;
    }
};

template <bool vendor>
void launch(Shape shape, long long* cycles) {
    void* name = nullptr;
    if (shape.message == Message::narrow) return print<vendor><<<shape.blocks, shape.threads>>>(shape.calls, cycles);
    must(cudaGetSymbolAddress(&name, name_on_device));
    print_wide<vendor><<<shape.blocks, shape.threads>>>(shape.calls, static_cast<const char*>(name));
}

double seconds_since(std::chrono::steady_clock::time_point start) {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// As many threads as the GPU holds at once.
Shape full_grid(Message message, unsigned calls) {
    cudaDeviceProp device;
    must(cudaGetDeviceProperties(&device, 0));
    return {message, unsigned(device.multiProcessorCount * device.maxThreadsPerMultiProcessor) / kThreads, kThreads,
            calls};
}

struct Sample {
    /// Cycles a call for one warp; otherwise messages a second of kernel time.
    double of_kernel;
    /// Messages a second, until a wait has returned and stdout is flushed.
    double to_text;
};

template <bool vendor>
Sample sample(Shape shape) {
    long long *on_device = nullptr, cycles = 0;
    cudaEvent_t began, ended;
    float milliseconds = 0;
    must(cudaMalloc(&on_device, sizeof cycles));
    must(cudaEventCreate(&began));
    must(cudaEventCreate(&ended));
    const auto start = std::chrono::steady_clock::now();
    must(cudaEventRecord(began));
    launch<vendor>(shape, on_device);
    must(cudaEventRecord(ended));
    must(cudaDeviceSynchronize());
    fflush(stdout);
    const double seconds = seconds_since(start);
    must(cudaEventElapsedTime(&milliseconds, began, ended));
    must(cudaMemcpy(&cycles, on_device, sizeof cycles, cudaMemcpyDeviceToHost));
    must(cudaFree(on_device));
    const double rate = shape.messages() / (milliseconds / 1e3);
    return {shape.blocks == 1 ? double(cycles) / shape.calls : rate, shape.messages() / seconds};
}

/// Whatever the environment says.
gpulog::Options defaults() {
    gpulog::Options options;
    options.filter = "info";
    options.format = gpulog::LineFormat::text;
    options.when_full = gpulog::WhenFull::wait;
    options.capacity = 16 << 20;
    return options;
}

std::vector<double> ours(Shape shape) {
    gpulog::Options options = defaults();
    options.console = false;
    options.capacity = std::max<std::uint64_t>(shape.bytes(), 16 << 20);
    gpulog::Logger log(options);
    std::vector<double> samples;
    for (unsigned round = 0; round <= kSamples; ++round) {
        const double value = sample<false>(shape).of_kernel;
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

/// Counts the lines of one untimed `run`, and leaves stdout leading to /dev/null.
void expect_lines(Shape shape, const std::function<void()>& run) {
    FILE* counted = tmpfile();
    GPULOG_ASSERT(counted, "no temporary file");
    send_stdout_to(fileno(counted));
    run();
    send_stdout_to(open("/dev/null", O_WRONLY));
    std::uint64_t lines = 0;
    rewind(counted);
    for (int byte; (byte = getc_unlocked(counted)) != EOF;) lines += byte == '\n';
    GPULOG_ASSERT(lines == shape.messages(), "%lu lines of %lu arrived", lines, shape.messages());
}

std::vector<double> vendors(Shape shape, double Sample::*what) {
    expect_lines(shape, [&] { sample<true>(shape); });
    std::vector<double> samples;
    for (unsigned round = 0; round < kVendorSamples; ++round) samples.push_back(sample<true>(shape).*what);
    return samples;
}

/// Lines a second on the console, each with its block and thread, through the default ring for half a second.
std::vector<double> our_text(Shape shape) {
    gpulog::Logger log(defaults());
    const Shape counted = full_grid(shape.message, 2);
    expect_lines(counted, [&] { sample<false>(counted), log.synchronize(); });
    std::vector<double> samples;
    for (unsigned round = 0; round < kTextSamples; ++round) {
        const auto start = std::chrono::steady_clock::now();
        const std::uint64_t before = log.stats().delivered;
        std::uint64_t sent = 0;
        for (; seconds_since(start) < 0.5; sent += shape.messages()) sample<false>(shape);
        log.synchronize();
        samples.push_back(sent / seconds_since(start));
        GPULOG_ASSERT(log.stats().delivered == before + sent && log.stats().lost == 0 && log.stats().skipped == 0);
    }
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
    const bool is_call = row == "cpp_call", is_text = row == "cpp_text" || row == "wide_text";
    GPULOG_THROW_IF(!is_call && !is_text && row != "cpp_burst" && row != "wide_burst", std::invalid_argument,
                    "name a row: cpp_call, cpp_burst, cpp_text, wide_burst or wide_text");
    must(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, std::size_t(1) << 30));
    const int real_stdout = dup(STDOUT_FILENO);
    const Message message = row.rfind("wide", 0) == 0 ? Message::wide : Message::narrow;
    const Shape shape = is_call ? Shape{message, 1, 32, kCalls} : full_grid(message, 32);
    const std::string gpulog = json(is_call ? ours_in_many_places(shape) : is_text ? our_text(shape) : ours(shape));
    // As in the row `burst`, the vendor gets a shorter one, which its buffer holds.
    const std::string baseline =
        json(vendors(is_call ? shape : full_grid(message, 2), is_text ? &Sample::to_text : &Sample::of_kernel));
    send_stdout_to(real_stdout);
    printf("{\"gpulog\":%s,\"baseline\":%s}\n", gpulog.c_str(), baseline.c_str());
} catch (const std::exception& error) {
    fprintf(stderr, "cpp-bench: %s\n", error.what());
    return 1;
}
