// A Logger's life beside CUDA's runtime: its waits, the process's exit, and the GPU's clock.

#include "harness.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <thread>

namespace {

__global__ void tell(int value) { GPULOG_PRINTF("%d\n", value); }

/// Waits for the flag for some seconds at the most.
__global__ void await(volatile int* flag) {
    for (int round = 0; *flag == 0 && round < 10'000; ++round) __nanosleep(1'000'000);
    GPULOG_PRINTF("flag %d\n", *flag);
}

/// Thread 0 fails at once, and three more once the flag is set.
__global__ void fail_in_two_steps(volatile int* flag) {
    for (int round = 0; threadIdx.x != 0 && *flag == 0 && round < 10'000; ++round) __nanosleep(1'000'000);
    GPULOG_ASSERT(threadIdx.x % 32 != 0);
}

cudaStream_t new_stream() {
    cudaStream_t stream = nullptr;
    CHECK_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    return stream;
}

int* new_flag() {
    int* flag = nullptr;
    CHECK_EQ(cudaMallocHost(&flag, sizeof *flag), cudaSuccess);
    return &(*flag = 0);
}

cudaGraph_t make_a_graph() {
    cudaGraph_t graph = nullptr;
    CHECK_EQ(cudaGraphCreate(&graph, 0), cudaSuccess);
    return graph;
}

/// As the graph's drawing shows it. Where the driver has `cuGraphGetId`, that must agree.
unsigned id_of_a_new_graph() {
    const cudaGraph_t graph = make_a_graph();
    std::FILE* const drawing = std::tmpfile();
    CHECK(drawing);
    const std::string path = "/proc/self/fd/" + std::to_string(fileno(drawing));
    CHECK_EQ(cudaGraphDebugDotPrint(graph, path.c_str(), 0), cudaSuccess);
    unsigned drawn = 0, given = 0;
    CHECK_EQ(std::fscanf(drawing, "%*[^_]_%u", &drawn), 1);
    std::fclose(drawing);
    if (void* const get_id = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGraphGetId")) {
        CHECK_EQ(reinterpret_cast<int (*)(cudaGraph_t, unsigned*)>(get_id)(graph, &given), 0);
        CHECK_EQ(given, drawn);
    }
    return drawn;
}

/// Made before its Logger, and so destroyed after the exit hook.
struct Solver {
    gpulog::Logger* log = nullptr;
    std::function<void(gpulog::Logger*)> last_words;
    ~Solver() {
        tell<<<1, 1>>>(2);
        last_words(log);
    }
};

std::string output_of_a_solver(const std::function<void(gpulog::Logger*)>& last_words) {
    return output_of([&] {
        setenv("GPULOG_FORMAT", "plain", 1);
        cudaFree(nullptr);
        static Solver solver{nullptr, last_words};
        solver.log = new gpulog::Logger;
        tell<<<1, 1>>>(1);
    });
}

}  // namespace

TEST(a_launch_after_the_exit_hook_arrives) {
    CHECK_EQ(output_of_a_solver([](gpulog::Logger* log) { delete log; }), "1\n2\n");
    CHECK_EQ(output_of_a_solver([](gpulog::Logger* log) { log->synchronize(); }), "1\n2\n");
    CHECK_EQ(output_of_a_solver([](gpulog::Logger*) {}), "1\n2\n");
}

// The driver does not promise this, and a Logger chooses its wait by it. The captures' own IDs are only printed.
TEST(graph_ids_count_captures_and_built_graphs) {
    const cudaStream_t stream = new_stream();
    unsigned last = id_of_a_new_graph();
    CHECK_EQ(last, 1u);
    for (int round = 0; round < 2; ++round) {
        CHECK_EQ(id_of_a_new_graph(), last + 1);
        CHECK_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), cudaSuccess);
        cudaStreamCaptureStatus status;
        unsigned long long capture = 0;
        CHECK_EQ(cudaStreamGetCaptureInfo(stream, &status, &capture), cudaSuccess);
        const unsigned during = id_of_a_new_graph();
        std::printf("the capture between graphs %u and %u has the ID %llu\n", last + 1, during, capture);
        CHECK(during > last + 2);
        cudaGraph_t captured = nullptr;
        CHECK_EQ(cudaStreamEndCapture(stream, &captured), cudaSuccess);
        last = id_of_a_new_graph();
    }
}

TEST(a_synchronize_with_no_graph_holds_no_other_thread_up) {
    Recorder log;
    int *flag = nullptr, *one = &(*new_flag() = 1);
    const cudaStream_t waiting = new_stream(), setting = new_stream();
    CHECK(cudaMalloc(&flag, sizeof *flag) == cudaSuccess && cudaMemset(flag, 0, sizeof *flag) == cudaSuccess);
    log.synchronize();
    await<<<1, 1, 0, waiting>>>(flag);
    std::thread setter([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
        cudaMemcpyAsync(flag, one, sizeof *flag, cudaMemcpyDefault, setting);
    });
    log.synchronize();
    setter.join();
    CHECK_EQ(log.text(), "flag 1\n");
}

TEST(a_flush_beside_a_synchronize_with_graphs_waits_for_no_kernel) {
    Recorder log;
    int* flag = new_flag();
    make_a_graph();
    await<<<1, 1, 0, new_stream()>>>(flag);
    std::thread setter([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
        log.flush();
        *flag = 1;
    });
    log.synchronize();
    setter.join();
    CHECK_EQ(log.text(), "flag 1\n");
}

TEST(time_limits_hold_behind_a_wait_with_graphs_that_has_not_ended) {
    gpulog_logger* logger = nullptr;
    int* flag = new_flag();
    void* const stream = new_stream();
    make_a_graph();
    CHECK(!gpulog_logger_new(nullptr, &logger));
    await<<<1, 1, 0, static_cast<cudaStream_t>(stream)>>>(flag);
    for (void* const* awaited : std::initializer_list<void* const*>{nullptr, nullptr, &stream}) {
        const gpulog_error* error = gpulog_logger_synchronize_timeout(logger, awaited, 50);
        CHECK(error && error->kind == GPULOG_ERROR_TIMEOUT && !gpulog_logger_flush(logger));
    }
    *flag = 1;
    CHECK(!gpulog_logger_synchronize_timeout(logger, nullptr, 20'000) && gpulog_logger_stats(logger).delivered == 1);
    gpulog_logger_free(logger);
}

TEST(a_count_is_exact_only_once_its_launch_has_ended) {
    Recorder log(exiting());
    int* flag = new_flag();
    const cudaStream_t failing = new_stream(), other = new_stream();
    fail_in_two_steps<<<1, 128, 0, failing>>>(flag);
    const auto early =
        THROWN(gpulog::Error, while (cudaStreamQuery(failing) == cudaErrorNotReady) log.synchronize(other));
    CHECK(early.count() == 1 && !early.count_is_exact());
    *flag = 1;
    const auto late = THROWN(gpulog::Error, log.synchronize(failing));
    CHECK(late.count() == 4 && late.count_is_exact());
}

TEST(making_another_gpu_current_makes_no_context_on_gpu_0) {
    int flags = 0, active = 0;
    { const gpulog::detail::unit::OnDevice current(99); }
    CHECK_EQ(gpulog::detail::unit::call_driver("cuDevicePrimaryCtxGetState", 0, &flags, &active), cudaSuccess);
    CHECK_EQ(active, 0);
}

TEST(a_message_has_the_hosts_time) {
    Recorder log;
    for (int round = 0; round < 20; ++round) {
        const auto before = std::chrono::system_clock::now();
        tell<<<1, 1>>>(round);
        log.synchronize();
        CHECK(log.all.back().time <= std::chrono::system_clock::now() && log.all.back().device == 0);
        CHECK(log.all.back().time >= before - std::chrono::milliseconds(100));
    }
}
