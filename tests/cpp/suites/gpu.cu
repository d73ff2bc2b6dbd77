// What only an NVIDIA GPU can show: NVRTC's modules, refused launches, faults, streams and resets.

#include "expectations.hpp"

#include <cuda.h>

#include <algorithm>
#include <thread>

#define DRIVER(name, ...) CHECK_EQ(gpulog::detail::unit::call_driver(#name, __VA_ARGS__), cudaSuccess)

/// kernels.cuh, as NVRTC compiled it.
static CUmodule nvrtc_module() {
    static CUmodule module;
    CHECK_EQ(cudaFree(nullptr), cudaSuccess);
    if (!module) DRIVER(cuModuleLoad, &module, library_file("cpp-nvrtc.ptx").c_str());
    return module;
}

static CUfunction nvrtc_kernel(const std::string& name) {
    CUfunction function = nullptr;
    DRIVER(cuModuleGetFunction, &function, nvrtc_module(), name.c_str());
    return function;
}

static void launch_module(const std::string& name, unsigned blocks, unsigned threads, unsigned arg) {
    void* args[] = {&arg};
    DRIVER(cuLaunchKernel, nvrtc_kernel(name), blocks, 1u, 1u, threads, 1u, 1u, 0u, CUstream(), +args, nullptr);
}

static void from_nvrtc(gpulog::Logger& log, const std::string& name, unsigned blocks, unsigned threads, unsigned arg) {
    log.attach(nvrtc_module());
    launch_module(name, blocks, threads, arg);
    log.synchronize();
}

// nvcc saw this type too, in scenarios.cu.
TEST(nvrtc_trap) { expect_a_trap(from_nvrtc); }
TEST(nvrtc_flood_waits) { expect_a_flood(from_nvrtc, gpulog::WhenFull::wait); }
TEST(nvrtc_flood_drops) { expect_a_flood(from_nvrtc, gpulog::WhenFull::drop); }
TEST(nvrtc_assertion_traps) { expect_an_assertion(from_nvrtc, {}); }
TEST(nvrtc_assertion_exits) { expect_an_assertion(from_nvrtc, exiting()); }

TEST(nvrtc_alone_saw_the_type) {
    Recorder log;
    const auto error = THROWN(gpulog::Error, from_nvrtc(log, "throw_unknown", 1, 1, 3));
    CHECK(error.type_name() == "solver::Unknown" && error.text() == "value 3");
}

#if CUDART_VERSION >= 12080
TEST(nvrtc_library_of_the_runtime) {
    Recorder log;
    cudaLibrary_t library = nullptr;
    cudaKernel_t kernel = nullptr;
    const std::string file = library_file("cpp-nvrtc.ptx");
    CHECK_EQ(cudaLibraryLoadFromFile(&library, file.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0), cudaSuccess);
    log.attach(library);
    CHECK_EQ(cudaLibraryGetKernel(&kernel, library, "flood"), cudaSuccess);
    unsigned each = 2;
    void* args[] = {&each};
    CHECK_EQ(cudaLaunchKernel(static_cast<const void*>(kernel), 1, 1, args, 0, nullptr), cudaSuccess);
    log.detach(library);
    CHECK_EQ(cudaLibraryUnload(library), cudaSuccess);
    log.synchronize();
    CHECK_EQ(log.text(), "0 0\n0 1\n");
}
#endif

TEST(nvrtc_module_is_silent_once_detached) {
    Recorder log;
    from_nvrtc(log, "flood", 1, 1, 1);
    log.detach(nvrtc_module());
    launch_module("flood", 1, 1, 1);
    log.synchronize();
    CHECK_EQ(log.text(), "0 0\n");
    CHECK_HAS(THROWN(gpulog::Error, gpulog::check_launch(nvrtc_kernel("flood"), 1, 32, 1 << 20)).what(),
              "shared memory");
    DRIVER(cuModuleUnload, nvrtc_module());
}

__global__ void say(int value) { GPULOG_PRINTF("%d\n", value); }

/// Needs as many registers as it may have.
__global__ void __maxnreg__(168) heavy(float* data) {
    float held[192];
#pragma unroll
    for (int at = 0; at < 192; ++at) held[at] = static_cast<volatile float*>(data)[at];
#pragma unroll
    for (int at = 0; at < 192; ++at) static_cast<volatile float*>(data)[at] = held[191 - at];
}

TEST(a_refused_launch_is_explained) {
    const std::string registers = "168 registers each needs 86,016, and has 65,536; at most 384 threads fit";
    gpulog::check_launch(heavy, 1, 384);
    CHECK_HAS(THROWN(gpulog::Error, gpulog::check_launch(heavy, 1, dim3(512))).what(), registers);
    heavy<<<1, 512>>>(nullptr);
    CHECK_HAS(gpulog::explain_launch(cudaGetLastError(), heavy, 1, 512).what(), registers);
    say<<<1, 2048>>>(1);
    CHECK_HAS(gpulog::explain_launch(cudaGetLastError(), say, 1, 2048).what(), "too large a block: 2,048 threads");
    say<<<1, 1, 100'000>>>(1);
    CHECK_HAS(gpulog::explain_launch(cudaGetLastError(), say, 1, 1, 100'000).what(), "too much shared memory");
    CHECK_HAS(gpulog::explain_launch(cudaErrorLaunchOutOfResources, say, 1, 1).what(),
              "an unknown reason: too many resources");

    Recorder log;
    heavy<<<1, 512>>>(nullptr);
    say<<<1, 1>>>(2);
    CHECK_HAS(THROWN(gpulog::Error, log.synchronize()).what(), "a launch was refused: too many resources");
    CHECK_EQ(log.text(), "2\n");
    log.synchronize();
}

__global__ void stray(int* nowhere) {
    GPULOG_KERNEL();
    GPULOG_PRINTF("before\n");
    *nowhere = 1;
}

TEST(an_illegal_address_is_a_fault) {
    Recorder log;
    stray<<<1, 1>>>(nullptr);
    const auto error = THROWN(gpulog::Error, log.synchronize());
    CHECK(error.kind() == gpulog::Error::Kind::fault && log.text() == "before\n");
    CHECK_HAS(error.what(), "illegal memory access");
    CHECK_HAS(error.what(), "the last to start was `stray`");
    CHECK_EQ(THROWN(gpulog::Error, log.synchronize()).text(), error.text());
}

/// Thread 32 fails, while the first warp waits for the host, for some seconds at the most.
__global__ void fail_and_spin(volatile int* flag) {
    GPULOG_THROW_IF(threadIdx.x == 32, std::range_error, "early");
    int round = 0;
    while (*flag == 0 && ++round < 20'000) __nanosleep(1'000'000);
    if (threadIdx.x == 0) GPULOG_PRINTF("flag %d\n", *flag);
}

TEST(check_and_flush_wait_for_no_kernel) {
    Recorder log(exiting());
    int* flag = nullptr;
    cudaStream_t stream = nullptr;
    CHECK(cudaMallocHost(&flag, sizeof *flag) == cudaSuccess && cudaStreamCreate(&stream) == cudaSuccess);
    *flag = 0;
    fail_and_spin<<<1, 33, 0, stream>>>(flag);
    THROWN(std::range_error, while (cudaStreamQuery(stream) == cudaErrorNotReady) log.check());
    log.flush();
    *flag = 1;
    log.synchronize(stream);
    CHECK_EQ(log.text(), "flag 1\n");
}

TEST(a_graph_prints_at_each_replay) {
    Recorder log;
    cudaStream_t stream = nullptr;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    say<<<1, 1, 0, stream>>>(3);
    log.flush();
    CHECK(cudaStreamEndCapture(stream, &graph) == cudaSuccess && log.all.empty());
    CHECK_EQ(cudaGraphInstantiate(&replay, graph), cudaSuccess);
    for (int round = 0; round < 3; ++round) cudaGraphLaunch(replay, stream);
    std::thread([&] { log.synchronize(stream); }).join();
    CHECK_EQ(log.text(), "3\n3\n3\n");
}

/// Makes graphs of one kernel with one argument, and replays them with other values behind that.
struct Replays {
    cudaStream_t stream = nullptr;
    cudaGraphExec_t ready = nullptr;
    volatile int* value = nullptr;

    Replays() {
        CHECK_EQ(cudaStreamCreate(&stream), cudaSuccess);
        CHECK_EQ(cudaMallocHost(const_cast<int**>(&value), sizeof(int)), cudaSuccess);
    }

    /// The first call makes the graph, and later ones update it in place.
    void use(void (*kernel)(volatile int*), unsigned blocks = 1) {
        cudaGraph_t graph = nullptr;
        cudaGraphExecUpdateResultInfo result;
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
        kernel<<<blocks, 1, 0, stream>>>(value);
        CHECK_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
        CHECK_EQ(ready ? cudaGraphExecUpdate(ready, graph, &result) : cudaGraphInstantiate(&ready, graph), cudaSuccess);
    }

    void run(int with) { *value = with, CHECK_EQ(cudaGraphLaunch(ready, stream), cudaSuccess); }
};

/// For some seconds at the most.
__device__ void spin_while_it_is(volatile int* value, int expected) {
    for (int round = 0; *value == expected && round < 20'000; ++round) __nanosleep(1'000'000);
}

__global__ void hang_in_step_2(volatile int* step) {
    GPULOG_KERNEL();
    const int number = *step;
    if (number == 2 && blockIdx.x == 5) spin_while_it_is(step, 2);
    GPULOG_INFO("step %d done\n", number);
}

TEST(a_block_that_hangs_in_a_later_replay_stands_out) {
    Recorder log;
    Replays replays;
    replays.use(hang_in_step_2, 8);
    for (const int step : {0, 1}) {
        replays.run(step);
        log.synchronize(replays.stream);
        hang_in_step_2<<<8, 1, 0, replays.stream>>>(replays.value);
        log.synchronize(replays.stream);
    }
    replays.run(2);
    const auto error = THROWN(gpulog::Error, log.synchronize_for(std::chrono::seconds(2), replays.stream));
    *replays.value = 3;
    CHECK_HAS(error.what(), "silent in the latest\n    block (5,0,0), warp 0: step 1 done");
    log.synchronize();
}

__global__ void marked_check(volatile int* index) {
    GPULOG_KERNEL();
    GPULOG_ASSERT(*index < 100, "index %d", int(*index));
}

__global__ void other_marked_check(volatile int* index) {
    GPULOG_KERNEL();
    GPULOG_ASSERT(*index < 100);
}

__global__ void unmarked_check(volatile int* index) { GPULOG_ASSERT(*index < 100); }

TEST(failures_of_several_replays_are_not_taken_for_one_launchs) {
    Recorder log(exiting());
    Replays replays;
    replays.use(marked_check);
    for (const int index : {555, 666, 777}) replays.run(index), cudaStreamSynchronize(replays.stream);
    const auto error = THROWN(gpulog::Error, log.synchronize(replays.stream));
    CHECK_HAS(error.what(), "index 555");
    CHECK_HAS(error.what(), "may be of several replays of a graph");
}

TEST(an_updated_graph_names_its_new_kernel_or_none) {
    Recorder log(exiting());
    Replays replays;
    const auto kernel_named_after = [&](void (*update)(volatile int*)) {
        replays.use(marked_check);
        replays.run(1);
        log.synchronize(replays.stream);
        replays.use(update);
        replays.run(100);
        return THROWN(gpulog::Error, log.synchronize(replays.stream)).kernel();
    };
    CHECK_EQ(kernel_named_after(unmarked_check), "");
    CHECK_EQ(kernel_named_after(other_marked_check), "other_marked_check");
    CHECK_EQ(kernel_named_after(marked_check), "marked_check");
}

__global__ void one_hangs_and_the_rest_flood(volatile int* flag) {
    GPULOG_PRINTF("block %u starts\n", blockIdx.x);
    if (blockIdx.x == 5) return spin_while_it_is(flag, 0);
    for (int round = 0; round < 2'000; ++round) GPULOG_PRINTF("round %d\n", round);
}

TEST(a_hung_warp_is_found_after_the_ring_has_lapped) {
    gpulog::Options options;
    options.capacity = 64 << 10;
    Recorder log(options);
    Replays replays;
    replays.use(one_hangs_and_the_rest_flood, 16);
    replays.run(0);
    const auto error = THROWN(gpulog::Error, log.synchronize_for(std::chrono::seconds(3), replays.stream));
    *replays.value = 1;
    CHECK_HAS(error.what(), "block (5,0,0), warp 0: block 5 starts");
    log.synchronize();
}

__device__ unsigned long long nanoseconds() {
    unsigned long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

/// Each warp prints until the host has had enough, or for some seconds, and notes how often.
__global__ void __launch_bounds__(1024) print_until(volatile int* stop, volatile unsigned* rounds) {
    const unsigned long long began = nanoseconds();
    unsigned round = 0;
    for (; __all_sync(~0u, *stop == 0 && nanoseconds() - began < 8'000'000'000); ++round) GPULOG_PRINTF("%u\n", round);
    if (threadIdx.x % 32 == 0) rounds[(blockIdx.x * blockDim.x + threadIdx.x) / 32] = round;
}

TEST(every_warp_has_its_turns_in_a_flood) {
    constexpr unsigned kBlocks = 64, kWarps = kBlocks * 32, kMeanRounds = 16;
    volatile int* stop = nullptr;
    volatile unsigned* rounds = nullptr;
    CHECK_EQ(cudaMallocHost(const_cast<int**>(&stop), sizeof(int)), cudaSuccess);
    CHECK_EQ(cudaMallocHost(const_cast<unsigned**>(&rounds), kWarps * sizeof(unsigned)), cudaSuccess);
    *stop = 0;
    std::uint64_t messages = 0;
    gpulog::Options options;
    options.capacity = 64 << 10;
    options.sink = [&](const gpulog::Event&) {
        if (++messages % 512 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
        if (messages == kWarps * 32 * kMeanRounds) *stop = 1;
    };
    Recorder log(options);
    print_until<<<kBlocks, 1024>>>(stop, rounds);
    log.synchronize();
    CHECK_EQ(log.stats().lost, 0);
    unsigned long long all = 0;
    for (unsigned warp = 0; warp < kWarps; ++warp) all += rounds[warp];
    CHECK_EQ(messages, all * 32);
    for (unsigned warp = 0; warp < kWarps; ++warp) CHECK(rounds[warp] >= all / kWarps / 3);
}

TEST(a_logger_outlives_a_reset) {
    {
        Recorder before;
        say<<<1, 1>>>(1);
        before.synchronize();
        CHECK_EQ(cudaDeviceReset(), cudaSuccess);
        CHECK_HAS(THROWN(gpulog::Error, before.synchronize()).what(), "the device was reset");
        Recorder after;
        say<<<1, 1>>>(2);
        after.synchronize();
        CHECK(before.text() == "1\n" && after.text() == "2\n");
    }
    CHECK_EQ(cudaGetLastError(), cudaSuccess);
}

TEST(kernels_outlive_their_logger) {
    {
        Recorder first;
        say<<<1, 1>>>(1);
    }
    say<<<1, 1>>>(2);
    CHECK_EQ(cudaDeviceSynchronize(), cudaSuccess);
    Recorder second;
    say<<<1, 1>>>(3);
    second.synchronize();
    CHECK_EQ(second.text(), "3\n");
}

TEST(a_static_logger_delivers_after_main) {
    const std::string output = output_of([] {
        static gpulog::Logger log;
        say<<<200, 32>>>(4);
    });
    CHECK_EQ(std::count(output.begin(), output.end(), '\n'), 6'400);
}

__global__ void one_lane_prints_and_all_trap(unsigned code) {
    if (threadIdx.x == 0) GPULOG_PRINTF("giving up with %u\n", code);
    __syncwarp();
    if (code != 0) __trap();
}

TEST(a_warp_barrier_keeps_one_lanes_line_ahead_of_a_trap) {
    Recorder log;
    one_lane_prints_and_all_trap<<<1, 32>>>(7);
    THROWN(gpulog::Error, log.synchronize());
    CHECK_EQ(log.text(), "giving up with 7\n");
}
