// Contexts, callbacks and ends that the shim has to keep up with: `following SCENARIO FOLDER`. It needs only the driver.

#define CUDA_ENABLE_DEPRECATED
#include <cuda.h>
#include <unistd.h>

#include <csignal>

#include "scenarios.hpp"

namespace {

/// Milliseconds.
constexpr unsigned kMoment = 300, kLong = 20'000;

std::string cubin;

CUcontext use_primary() {
    CUcontext context;
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxPushCurrent(context));
    return context;
}

CUcontext use_new_context() {
    CUcontext context;
    MUST(cuCtxCreate(&context, nullptr, 0, 0));
    return context;
}

CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING) {
    CUstream stream;
    MUST(cuStreamCreate(&stream, flags));
    return stream;
}

/// In the current context.
CUfunction function(const char* name) {
    CUmodule module;
    CUfunction found;
    MUST(cuModuleLoad(&module, cubin.c_str()));
    MUST(cuModuleGetFunction(&found, module, name));
    return found;
}

/// In any context.
CUfunction kernel(const char* name) {
    CUlibrary library;
    CUkernel found;
    MUST(cuLibraryLoadFromFile(&library, cubin.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    MUST(cuLibraryGetKernel(&found, library, name));
    return reinterpret_cast<CUfunction>(found);
}

void launch(CUfunction function, unsigned argument, CUstream stream = nullptr) {
    void* arguments[] = {&argument};
    MUST(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
}

/// The second detach ends each context.
void detach() {
    for (unsigned round = 0; round < 3; ++round) {
        CUcontext context = use_new_context();
        const CUfunction hello = function("hello");
        MUST(cuCtxAttach(&context, 0));
        for (unsigned reference = 0; reference < 2; ++reference) {
            launch(hello, 2 * round + reference);
            MUST(cuCtxSynchronize());
            MUST(cuCtxDetach(context));
        }
    }
}

void stream_of_another_context() {
    use_new_context();
    const CUstream stream = new_stream();
    use_primary();
    launch(kernel("hello"), 1, stream);
    MUST(cuStreamSynchronize(stream));
}

void callbacks() {
    use_primary();
    const CUfunction hello = function("hello");
    const CUhostFn say = [](void* round) { printf("callback %zu\n", reinterpret_cast<size_t>(round)); };
    for (size_t round = 0; round < 50; ++round) {
        launch(hello, round);
        MUST(cuLaunchHostFunc(nullptr, say, reinterpret_cast<void*>(round)));
        MUST(cuCtxSynchronize());
    }
}

/// The process ends with no wait, and runs no hook.
void blocking_launches() {
    use_primary();
    const CUfunction hello = function("hello");
    for (unsigned round = 0; round < 50; ++round) launch(hello, round), printf("host %u\n", round);
    launch(hello, 50);
    fflush(stdout);
    _exit(0);
}

/// A kernel and two kinds of copy, by the newest function for that. Its status is 77 if the driver has none.
void newest_graph_nodes() {
    use_primary();
    CUresult (*add)(CUgraphNode*, CUgraph, const CUgraphNode*, const void*, size_t, CUgraphNodeParams*) = nullptr;
    cuGetProcAddress("cuGraphAddNode_v3", reinterpret_cast<void**>(&add), 13040, 0, nullptr);
    if (!add) exit(77);
    const CUstream stream = new_stream();
    CUgraph graph;
    CUgraphExec ready;
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    MUST(cuStreamEndCapture(stream, &graph));
    unsigned argument = 1;
    void* arguments[] = {&argument};
    const auto add_node = [&](int kind, CUfunction function) {
        CUgraphNodeParams node{};
        node.type = CUgraphNodeType(kind);
        node.kernel = {function, 1, 1, 1, 1, 1, 1, 0, arguments, nullptr, nullptr, nullptr};
        CUgraphNode added;
        MUST(add(&added, graph, nullptr, nullptr, 0, &node));
    };
    add_node(0, function("hello")), add_node(14, nullptr), add_node(18, nullptr), add_node(0, function("stray"));
    MUST(cuGraphInstantiate(&ready, graph, 0));
    MUST(cuGraphLaunch(ready, stream));
    MUST(cuStreamSynchronize(stream));
}

/// Only a stand-in for the driver takes a copy to null, and faults on it.
void fault_in_a_copy(bool is_beside) {
    use_primary();
    const CUfunction stall = function("stall");
    const CUstream stream = new_stream(), other = new_stream();
    launch(stall, is_beside ? kLong : kMoment, is_beside ? other : stream);
    MUST(cuMemcpyDtoDAsync(0, 0, 8, stream));
    launch(stall, 0, stream);
    MUST(cuStreamSynchronize(stream));
}

/// The copy waits for the kernel, since its stream is a blocking one.
void fault_before_a_copy() {
    use_primary();
    CUdeviceptr device;
    long host;
    MUST(cuMemAlloc(&device, sizeof host));
    launch(function("stray"), kMoment, new_stream(0));
    MUST(cuMemcpyDtoH(&host, device, sizeof host));
}

void fault_in_another_context() {
    use_new_context();
    const CUfunction stray = function("stray");
    const CUstream stream = new_stream();
    use_primary();
    launch(function("stall"), kLong);
    launch(stray, kMoment, stream);
    MUST(cuCtxSynchronize());
}

void past_a_fault() {
    use_primary();
    launch(function("stray"), 0);
    MUST(cuCtxSynchronize());
    puts("the wait has succeeded");
    fflush(stdout);
}

/// A module's first launch, which has to attach it, comes after a fault that no call has given yet.
void attach_after_a_fault() {
    use_primary();
    const CUfunction stray = function("stray"), hello = function("hello");
    launch(stray, 0);
    usleep(1000 * kMoment);
    launch(hello, 1);
    MUST(cuCtxSynchronize());
}

/// The driver loads a module at its first launch, and waits for the faulting kernel to do that.
void load_during_a_fault() {
    use_primary();
    const CUfunction stray = function("stray"), hello = kernel("hello");
    launch(stray, kMoment);
    launch(hello, 1);
}

/// The program outlives a fault, and destroys its context. The alarm ends it if that hangs.
void destroy_after_a_fault(unsigned earlier_launches) {
    alarm(60);
    const CUcontext context = use_new_context();
    const CUfunction stall = function("stall"), stray = function("stray");
    for (unsigned round = 0; round < earlier_launches; ++round) launch(stall, 0);
    usleep(1000 * kMoment);
    launch(stray, 0);
    usleep(1000 * kMoment);
    printf("the wait gave %d\n", cuCtxSynchronize());
    cuCtxDestroy(context);
}

void unseen_fault() {
    use_primary();
    launch(function("stray"), 0);
    sleep(4);
    MUST(cuCtxSynchronize());
}

/// The process is stopped for longer than `--hang-after`, with a launch that it has not seen finish.
void stopped() {
    use_primary();
    launch(function("stall"), kMoment);
    if (const pid_t self = getpid(); fork() == 0) sleep(4), kill(self, SIGCONT), _exit(0);
    raise(SIGSTOP);
    MUST(cuCtxSynchronize());
}

/// The same for one that is gone, while its child keeps its files open.
void orphan() {
    use_primary();
    launch(function("stall"), kMoment);
    if (fork() == 0) sleep(4);
    _exit(0);
}

void leave(const char* last_kernel) {
    use_primary();
    const CUfunction stall = function("stall"), last = function(last_kernel);
    launch(stall, kLong);
    launch(last, 1);
}

void no_call_fails() {
    use_primary();
    for (const char* name : {"hello", "stall"}) launch(function(name), 1), launch(kernel(name), 2);
    MUST(cuCtxSynchronize());
}

}  // namespace

int main(int, char** args) {
    const Scenarios scenarios = {
        {"detach", detach},
        {"stream_of_another_context", stream_of_another_context},
        {"callbacks", callbacks},
        {"blocking_launches", blocking_launches},
        {"newest_graph_nodes", newest_graph_nodes},
        {"fault_in_a_copy", [] { fault_in_a_copy(false); }},
        {"fault_in_a_copy_beside_a_kernel", [] { fault_in_a_copy(true); }},
        {"fault_before_a_copy", fault_before_a_copy},
        {"fault_in_another_context", fault_in_another_context},
        {"past_a_fault", past_a_fault},
        {"attach_after_a_fault", attach_after_a_fault},
        {"load_during_a_fault", load_during_a_fault},
        {"destroy_after_a_first_fault", [] { destroy_after_a_fault(0); }},
        {"destroy_after_a_later_fault", [] { destroy_after_a_fault(3); }},
        {"unseen_fault", unseen_fault},
        {"stopped", stopped},
        {"orphan", orphan},
        {"leave_silent_kernels", [] { leave("stall"); }},
        {"leave_a_printer", [] { leave("hello"); }},
        {"no_call_fails", no_call_fails},
    };
    const auto scenario = choose(scenarios, args[1]);
    cubin = args[2] + std::string("/kernels.cubin");
    MUST(cuInit(0));
    scenario();
}
