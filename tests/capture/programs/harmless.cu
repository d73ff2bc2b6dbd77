// Programs at the edge of what the driver allows, and failures that are easily blamed on the wrong kernel:
// `harmless SCENARIO`. Every spin in it is bounded.

#include <cuda.h>
#include <unistd.h>

#include <cassert>
#include <csignal>
#include <cstring>

#include "scenarios.hpp"
#include "waiting.cuh"

/// Leaves in `flags[1]` whether `flags[0]` was set in time.
__global__ void spinner(volatile int* flags, unsigned milliseconds) {
    wait_for(flags, milliseconds);
    if (flags) flags[1] = flags[0];
}

__global__ void empty() {}
__global__ void say(int number) { printf("kernel %d\n", number); }
__global__ void say_and_check(int number) { assert(printf("kernel %d\n", number) >= 0); }
__global__ void wild(int* nowhere) { *nowhere = 1; }

// ---- Stacks ----

/// Its frame, with the arguments of its call, is within 32 bytes of `kBytes`.
template <int kBytes>
__global__ void framed(volatile int* flags, int length) {
    volatile char frame[kBytes - 32];
#pragma unroll 1
    for (int at = 0; at < kBytes - 32; ++at) frame[at] = char(at);
    assert(length > 0);
    printf("%s of %d bytes\n", "a frame", kBytes);
    int wrong = 0;
#pragma unroll 1
    for (int at = 0; at < kBytes - 32; ++at) wrong += frame[at] != char(at);
    if (flags) flags[0] = wrong == 0;
}

__device__ __noinline__ int descend(int depth, int asked) {
    volatile int path[2] = {depth, asked};
    if (depth != 0) return descend(depth - 1, asked) + path[depth % 2];
    return printf("%s %d\n", "depth", asked);
}

__global__ void recurse(int* result, int depth) { *result = descend(depth, depth); }

// ---- Floods and failures ----

__global__ void steady_flood(int rounds) {
    for (int round = 0; round < rounds; ++round) {
        printf("%u %d\n", blockIdx.x * blockDim.x + threadIdx.x, round);
        __nanosleep(500'000);
    }
}

__global__ void give_up(bool really) {
    if (!really) return;
    printf("giving up\n");
    __trap();  // The line of the trap.
}

/// As Kokkos aborts: the text is on the stack, and there is no file or line.
__global__ void built_texts(unsigned length) {
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    char text[] = "index 000000 is out of range";
    for (unsigned at = 11, rest = index; rest != 0; --at, rest /= 10) text[at] = '0' + rest % 10;
    if (index >= length) __assert_fail(text, "", 0, "");
}

__device__ __noinline__ int element(int* values, int index) {
    assert(index < 8);  // The line of the assertion.
    return values[index];
}

__global__ void reader(int* values, int index) {
    values[0] = element(values, 1);
    values[1] = element(values, index);  // The line of its caller.
}

namespace {

volatile int* new_flags() {
    int* flags;
    MUST(cudaHostAlloc(&flags, 2 * sizeof(int), cudaHostAllocMapped));
    return static_cast<int*>(memset(flags, 0, 2 * sizeof(int)));
}

int* new_values() {
    int* values;
    MUST(cudaMalloc(&values, 1 << 20));
    return values;
}

cudaStream_t new_stream() {
    cudaStream_t stream;
    MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

/// Loading a kernel waits for those that run, and so does a context's first `printf` or `assert`.
template <class... Kernels>
void prepare(Kernels... kernels) {
    cudaFuncAttributes about;
    for (const cudaError_t loaded : {cudaFuncGetAttributes(&about, kernels)...}) MUST(loaded);
    say_and_check<<<1, 1>>>(0);
    MUST(cudaDeviceSynchronize());
}

void say_whether_released(volatile int* flags) {
    MUST(cudaDeviceSynchronize());
    puts(flags[1] ? "released" : "never released");
}

void report() {
    printf("the wait gave %d\n", int(cudaDeviceSynchronize()));
    exit(1);
}

/// A launch whose stack is above the limit would wait for the spinner.
void full_stack() {
    volatile int* flags = new_flags();
    const cudaStream_t streams[] = {new_stream(), new_stream()};
    prepare(spinner, framed<1024>);
    spinner<<<1, 1, 0, streams[0]>>>(flags, kLongSpin);
    framed<1024><<<1, 1, 0, streams[1]>>>(flags, 1);
    say_whether_released(flags);
}

/// The driver raises the limit to what a kernel needs, and takes that much memory for each thread.
void stack_limits() {
    volatile int* flags = new_flags();
    for (const auto kernel : {framed<1024>, framed<4096>}) {
        size_t limit;
        kernel<<<1, 1>>>(flags, 1);
        MUST(cudaDeviceSynchronize());
        MUST(cudaDeviceGetLimit(&limit, cudaLimitStackSize));
        printf("the limit is %zu, and the frame is %s\n", limit, flags[0] ? "intact" : "damaged");
    }
}

void deepest_printf() {
    int* result = new_values();
    for (int depth = 0; depth < 200; ++depth) {
        recurse<<<1, 1>>>(result, depth);
        if (cudaDeviceSynchronize() != cudaSuccess) report();
    }
}

/// The host releases the spinner only once it has queued all that `add` does.
template <class Add>
void deep_queue(Add add) {
    volatile int* flags = new_flags();
    const cudaStream_t stream = new_stream();
    prepare(spinner, empty);
    add(stream);
    spinner<<<1, 1, 0, stream>>>(flags, kLongSpin);
    for (int queued = 0; queued < 900; ++queued) add(stream);
    flags[0] = 1;
    say_whether_released(flags);
}

void deep_queue_of_copies() {
    int* values = new_values();
    volatile int* host = new_flags();
    deep_queue([=](cudaStream_t stream) {
        MUST(cudaMemcpyAsync(values, const_cast<int*>(host), sizeof(int), cudaMemcpyDefault, stream));
    });
}

/// More streams than the GPU has queues. A copy that waits in each must not keep the next spinner from starting.
void copies_behind_spinners() {
    int* values = new_values();
    volatile int* flags[6];
    cudaStream_t streams[6];
    for (int at = 0; at < 6; ++at) flags[at] = new_flags(), streams[at] = new_stream();
    prepare(spinner);
    for (int at = 0; at < 6; ++at) {
        // Each waits for the next to start.
        MUST(cudaMemsetAsync(const_cast<int*>(flags[(at + 5) % 6]), 1, sizeof(int), streams[at]));
        spinner<<<1, 1, 0, streams[at]>>>(flags[at], kLongSpin);
        MUST(cudaMemcpyAsync(values + at, const_cast<int*>(flags[at]), sizeof(int), cudaMemcpyDefault, streams[at]));
    }
    for (volatile int* own : flags) say_whether_released(own);
}

// ---- Where the vendor writes its lines out ----

/// The kernel's line must come before the one that `after` has the host print. It takes long enough to be waited for.
template <class After>
void in_order(After after) {
    const cudaStream_t stream = new_stream();
    prepare(spinner, say);
    for (int round = 0; round < 20; ++round) {
        spinner<<<1, 1, 0, stream>>>(nullptr, 2);
        say<<<1, 1, 0, stream>>>(round);
        after(stream);
        MUST(cudaDeviceSynchronize());
    }
}

void say_host(void*) { puts("host"); }

void old_callback() {
    const cudaStreamCallback_t callback = [](cudaStream_t, cudaError_t code, void* text) {
        printf("%s %d\n", static_cast<char*>(text), int(code));
    };
    in_order([=](cudaStream_t stream) { MUST(cudaStreamAddCallback(stream, callback, const_cast<char*>("host"), 0)); });
}

void host_node() {
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t ready;
    cudaHostNodeParams given{say_host, nullptr}, found;
    MUST(cudaGraphCreate(&graph, 0));
    MUST(cudaGraphAddHostNode(&node, graph, nullptr, 0, &given));
    MUST(cudaGraphHostNodeGetParams(node, &found));
    puts(found.fn == say_host ? "the node has its function" : "the node has another function");
    MUST(cudaGraphInstantiate(&ready, graph));
    in_order([=](cudaStream_t stream) { MUST(cudaGraphLaunch(ready, stream)); });
}

void pageable_copy() {
    int* values = new_values();
    in_order([=](cudaStream_t stream) {
        int pageable;
        MUST(cudaMemcpyAsync(&pageable, values, sizeof pageable, cudaMemcpyDefault, stream));
        say_host(nullptr);
    });
}

/// The process stands still for longer than a kernel waits for a drain that runs.
void stopped_in_a_flood() {
    MUST(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 64 << 20));
    steady_flood<<<4, 64>>>(1000);
    if (const pid_t self = getpid(); fork() == 0) sleep(4), kill(self, SIGCONT), _exit(0);
    raise(SIGSTOP);
}

/// The copy's target is unmapped once the copy is queued. No kernel touches memory.
void fault_in_a_copy(bool is_beside) {
    constexpr size_t kBytes = 64 << 20;
    const cudaStream_t stream = new_stream(), other = new_stream();
    static volatile int is_unmapped = 0;
    char *host, *device;
    cudaMemPool_t pool;
    prepare(spinner);
    MUST(cudaHostAlloc(&host, kBytes, 0));
    MUST(cudaMallocAsync(&device, kBytes, other));
    MUST(cudaStreamSynchronize(other));
    const cudaHostFn_t hold = [](void*) {
        for (unsigned waited = 0; !is_unmapped && waited < kLongSpin; ++waited) usleep(1000);
    };
    MUST(cudaLaunchHostFunc(stream, hold, nullptr));
    MUST(cudaMemcpyAsync(device, host, kBytes, cudaMemcpyDefault, stream));
    MUST(cudaFreeAsync(device, other));
    MUST(cudaStreamSynchronize(other));
    MUST(cudaDeviceGetDefaultMemPool(&pool, 0));
    MUST(cudaMemPoolTrimTo(pool, 0));
    spinner<<<1, 1, 0, is_beside ? other : stream>>>(nullptr, kLongSpin);
    is_unmapped = 1;
    report();
}

/// The runtime holds no reference to the primary context, so that ends with each green one.
void green_contexts() {
    MUST(cuInit(0));
    for (int round = 0; round < 3; ++round) {
        CUdevResource all;
        CUdevResourceDesc described;
        CUgreenCtx green;
        CUcontext context;
        CUlibrary library;
        CUkernel kernel;
        MUST(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
        MUST(cuDevResourceGenerateDesc(&described, &all, 1));
        MUST(cuGreenCtxCreate(&green, described, 0, CU_GREEN_CTX_DEFAULT_STREAM));
        MUST(cuCtxFromGreenCtx(&context, green));
        MUST(cuCtxPushCurrent(context));
        MUST(cuLibraryLoadFromFile(&library, getenv("KERNELS"), nullptr, nullptr, 0, nullptr, nullptr, 0));
        MUST(cuLibraryGetKernel(&kernel, library, "hello"));
        void* arguments[] = {&round};
        MUST(cuLaunchKernel(reinterpret_cast<CUfunction>(kernel), 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
        MUST(cuCtxSynchronize());
        MUST(cuCtxPopCurrent(&context));
        MUST(cuGreenCtxDestroy(green));
    }
    exit(0);
}

}  // namespace

int main(int, char** args) {
    const Scenarios scenarios = {
        {"full_stack", full_stack},
        {"stack_limits", stack_limits},
        {"deepest_printf", deepest_printf},
        {"deep_queue", [] { deep_queue([](cudaStream_t stream) { empty<<<1, 1, 0, stream>>>(); }); }},
        {"deep_queue_of_copies", deep_queue_of_copies},
        {"copies_behind_spinners", copies_behind_spinners},
        {"host_function", [] { in_order([](cudaStream_t stream) { cudaLaunchHostFunc(stream, say_host, nullptr); }); }},
        {"old_callback", old_callback},
        {"host_node", host_node},
        {"pageable_copy", pageable_copy},
        {"stopped_in_a_flood", stopped_in_a_flood},
        {"green_contexts", green_contexts},
        {"fault_in_a_copy", [] { fault_in_a_copy(false); }},
        {"fault_in_a_copy_beside_a_kernel", [] { fault_in_a_copy(true); }},
        {"fault_before_others",
         [] {
             prepare(wild, empty);
             wild<<<1, 1>>>(nullptr);
             for (int queued = 0; queued < 20; ++queued) empty<<<1, 1>>>();
             report();
         }},
        {"few_give_up", [] { give_up<<<1, 128>>>(true), report(); }},
        {"many_give_up", [] { give_up<<<512, 128>>>(false), give_up<<<512, 128>>>(true), say<<<1, 1>>>(1), report(); }},
        {"built_texts", [] { built_texts<<<8, 128>>>(1000), report(); }},
        {"many_built_texts", [] { built_texts<<<2000, 128>>>(0), report(); }},
        {"assertion_in_a_function", [] { reader<<<1, 1>>>(new_values(), 9), report(); }},
    };
    choose(scenarios, args[1])();
    MUST(cudaGetLastError());
    MUST(cudaDeviceSynchronize());
}
