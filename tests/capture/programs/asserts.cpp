// Programs that go on after a failed assertion, over the driver's own interface: `asserts SCENARIO FOLDER`.

#include <cuda.h>
#include <unistd.h>

#include <cstdio>
#include <functional>
#include <map>
#include <string>

#include "scenarios.hpp"

namespace {

std::map<std::string, CUfunction> kernels;

void launch(const char* name, unsigned argument, unsigned blocks = 1, unsigned threads = 64, CUstream stream = {}) {
    void* arguments[] = {&argument};
    MUST(cuLaunchKernel(kernels.at(name), blocks, 1, 1, threads, 1, 1, 0, stream, arguments, nullptr));
}

CUstream new_stream() {
    CUstream stream;
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

CUdeviceptr allocate() {
    CUdeviceptr memory;
    MUST(cuMemAlloc(&memory, 64));
    return memory;
}

/// Prints the results of two waits in a row.
void wait_twice(const char* name, const std::function<CUresult()>& wait = cuCtxSynchronize) {
    const auto once = [&] {
        CUresult result;
        while ((result = wait()) == CUDA_ERROR_NOT_READY) usleep(100);
        return result;
    };
    const int first = once(), second = once();
    printf("%s: %d %d\n", name, first, second);
}

void every_wait() {
    CUevent event;
    MUST(cuEventCreate(&event, 0));
    const CUdeviceptr memory = allocate();
    unsigned word, failing = 0;
    const std::pair<const char*, std::function<CUresult()>> waits[] = {
        {"context", cuCtxSynchronize},
        {"stream", [] { return cuStreamSynchronize(nullptr); }},
        {"stream query", [] { return cuStreamQuery(nullptr); }},
        {"event", [&] { return cuEventSynchronize(event); }},
        {"event query", [&] { return cuEventQuery(event); }},
        {"copy", [&] { return cuMemcpyDtoH(&word, memory, sizeof word); }},
    };
    for (const auto& [name, wait] : waits) {
        launch("check_all", 64 - ++failing);
        MUST(cuEventRecord(event, nullptr));
        wait_twice(name, wait);
    }
    launch("check_all", 64);
    wait_twice("healthy");
}

/// A free succeeds, and so does a wait that ends before the failed launch.
void other_calls() {
    const CUdeviceptr memory = allocate();
    const CUstream failing = new_stream(), idle = new_stream();
    launch("stall", 500, 1, 1, failing);
    launch("check_all", 1, 1, 64, failing);
    MUST(cuStreamSynchronize(idle));
    MUST(cuMemFree(memory));
    wait_twice("after a free");
}

void queued() {
    launch("check_all", 64);
    launch("check_then_sync", 10, 3);
    launch("check_all", 64);
    launch("check_all", 100, 2);
    wait_twice("queued");
}

CUgraphExec capture(const char* kernel, CUstream stream, unsigned last_nodes_milliseconds) {
    CUgraph graph;
    CUgraphExec executable;
    launch("stall", 0);
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch("check_then_sync", 64, 1, 64, stream);
    launch(kernel, 10, 2, 64, stream);
    launch("stall", last_nodes_milliseconds, 1, 1, stream);
    MUST(cuStreamEndCapture(stream, &graph));
    MUST(cuGraphInstantiate(&executable, graph, 0));
    return executable;
}

void long_graph() {
    const CUstream stream = new_stream();
    MUST(cuGraphLaunch(capture("check_all", stream, 1'500), stream));
    wait_twice("long graph");
}

void replay(const char* kernel) {
    const CUstream stream = new_stream();
    const CUgraphExec executable = capture(kernel, stream, 0);
    for (int replays : {3, 1}) {
        while (replays-- != 0) MUST(cuGraphLaunch(executable, stream));
        wait_twice("replays", [&] { return cuStreamSynchronize(stream); });
    }
}

void prints() {
    for (unsigned limit = 1; limit <= 20; ++limit) launch("check_values", limit);
    wait_twice("prints");
}

void texts() {
    for (unsigned length = 1; length <= 40; ++length) launch("check_in_words", length);
    wait_twice("texts");
}

/// More than a ring has error slots.
void many() {
    for (int count = 0; count < 300; ++count) launch("check_all", 63);
    wait_twice("many");
}

void then_fault() {
    launch("check_all", 60);
    wait_twice("assertion");
    launch("stray", 0);
    MUST(cuCtxSynchronize());
}

/// Whatever error ends the wait, the context has ended.
void get_stuck(const char* kernel, unsigned blocks, unsigned threads, bool frees) {
    const CUdeviceptr memory = allocate();
    launch(kernel, 32, blocks, threads);
    if (frees) cuMemFree(memory);
    wait_twice("stuck");
    exit(1);
}

}  // namespace

int main(int, char** args) {
    const Scenarios scenarios = {
        {"every_wait", every_wait},
        {"other_calls", other_calls},
        {"queued", queued},
        {"graph", [] { replay("check_all"); }},
        {"graph_with_prints", [] { replay("check_values"); }},
        {"long_graph", long_graph},
        {"prints", prints},
        {"texts", texts},
        {"many", many},
        {"large", [] { launch("check_then_sync", 1'000, 16'384, 256), wait_twice("large"); }},
        {"then_fault", then_fault},
        {"stuck_at_a_barrier", [] { get_stuck("check_then_count", 1, 64, false); }},
        {"stuck_on_a_full_gpu", [] { get_stuck("check_then_spin", 1'024, 1'024, false); }},
        {"stuck_behind_a_free", [] { get_stuck("check_then_spin", 1'024, 1'024, true); }},
    };
    const auto scenario = choose(scenarios, args[1]);
    CUcontext context;
    CUmodule module;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxPushCurrent(context));
    MUST(cuModuleLoad(&module, (args[2] + std::string("/asserts.cubin")).c_str()));
    // All at once, since loading a kernel waits for those that run.
    for (const char* name : {"check_all", "check_then_sync", "check_then_count", "check_then_spin", "check_values",
                             "check_in_words", "stall", "stray"}) {
        MUST(cuModuleGetFunction(&kernels[name], module, name));
    }
    scenario();
}
