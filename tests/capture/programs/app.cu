// An ordinary program over CUDA's runtime: `app SCENARIO`. Every spin in it is bounded.

#include <cuda.h>
#include <unistd.h>

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "scenarios.hpp"
#include "waiting.cuh"

__device__ unsigned thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void hello(int round) { printf("round %d, thread %u: %.2f\n", round, thread_number(), threadIdx.x / 4.0f); }

__global__ void parent() {
#ifdef __CUDACC_RDC__
    hello<<<1, 2>>>(2);
#endif
}

__global__ void wild(int* nowhere);

__global__ void parent_of_a_fault() {
#ifdef __CUDACC_RDC__
    wild<<<1, 1>>>(nullptr);
#endif
}

// ---- Formats ----

/// Hides a format from the compiler's checks.
__device__ __noinline__ const char* at_run_time(const char* format) { return format; }

#define SHOW(format, ...) printf(" = %d\n", printf(at_run_time(format), ##__VA_ARGS__))
#define EIGHT(x) x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7
#define FOUR_TIMES(text) text text text text

__constant__ char constant_text[] = "constant";
__device__ char long_text[6000];

__device__ const char* text_of(int length) {
    for (int at = 0; at <= length; ++at) long_text[at] = at == length ? 0 : 'a' + at % 26;
    return long_text;
}

__global__ void formats(double zero) {
    __shared__ char shared_text[8];
    char local_text[] = "local";
    local_text[int(zero)] = 'L';
    memcpy(shared_text, "shared", 7);
    SHOW("", 0), SHOW("plain", 0), SHOW("%%", 0), SHOW("a%%b %d", 1);
    SHOW("%d %u %i %o %x %X %c", -1, 2u, 3, 8, 255, 255, 'z');
    SHOW("%d %ld %d %lld %llx %lu %hd %hu", 1, -2l, 3, -4ll, ~0ull, 6ul, 70000, 70000);
    SHOW("%d %f", 1, 0.5f), SHOW("%f %d", 0.5, 1), SHOW("%d %d %d", 1, 2, 3), SHOW("%lld", 1ll << 40);
    SHOW("%f %e %g %a %F %E %G %A %lf", 1234.5, 2.5, 1e-7, 0.1, 1.5, 2.5, 1e20, 0.3, 7.25);
    SHOW("%f %F %g %5.1f", 1 / zero, -1 / zero, zero / zero, -zero);
    SHOW("%#x %#o %+d % d %05d %-5d| %.3d %.d %#g %+.0f %010.3e", 1, 8, 1, 1, -1, 1, 1, 0, 1.0, 2.5, 3.0);
    SHOW("%*d|%-*d|%*d|%*.2f", 4, 1, 4, 2, -4, 3, 9, 0.125);
    SHOW("%p %20p %p", reinterpret_cast<void*>(0x1234), reinterpret_cast<void*>(1), static_cast<void*>(nullptr));
    SHOW("%s|%.3s|%8s|%-8s|%08s|%s", "text", "text", local_text, shared_text, "zero", constant_text);
    SHOW("%s|%.3s|%s|%s", static_cast<char*>(nullptr), static_cast<char*>(nullptr), "", "a%db%%");
    SHOW("%s", text_of(4096));
    SHOW("%5c|%-5c|%c%c|a%cb", 'a', 'b', 0xc3, 0xa9, 0);
    SHOW("\xe9\xff \x1b[2J\r\t %s", "\xfe\x01\n");
    // What is no conversion.
    SHOW("100%", 0), SHOW("%d%", 1), SHOW("%d%\n", 1), SHOW("50%, %d", 1), SHOW("%y %d", 1), SHOW("%(x): %f", 0.5);
    SHOW("100% done %d", 1, 2), SHOW("%zu", size_t(1)), SHOW("%d %zu", 1, size_t(1)), SHOW("%d %.*f", 1, 2, 0.5);
    SHOW("%l", 0), SHOW("%d %5", 1), SHOW("%d % %", 1), SHOW("%d %b %%", 1, 2);
    SHOW("%d", 1, 2, 3);
    SHOW(FOUR_TIMES(FOUR_TIMES("%d %d ")) "%%", EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24));
    SHOW(nullptr, 0);
}

/// The vendor's bytes for these come from the vendor.
__global__ void odd_format(int which) {
    if (which == 0) SHOW("%5y %d", 1);
    if (which == 1) SHOW("100% %d", 1);
    if (which == 2) SHOW("%lc %hs", 65l, "text");
    if (which == 3) SHOW("%s", text_of(5000));
    if (which == 4) SHOW("%*d", 70000, 1);
}

__global__ void too_many() {
    SHOW(FOUR_TIMES(FOUR_TIMES("%d %d ")) "%d", EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24), 32);
}

/// No two threads have the same format, though many have it at the same address.
__global__ void built_formats() {
    char format[] = "format 000000 has %d and %s\n";
    for (unsigned at = 12, rest = thread_number(); rest != 0; --at, rest /= 10) format[at] = '0' + rest % 10;
    printf(format + thread_number() % 3, thread_number(), "text");
}

/// Each warp prints all of 32 formats at once, so its lanes describe some and wait for other warps to describe the rest.
__global__ void shared_formats() {
    printf(&"0123456789abcdefghijklmnopqrstuv %u\n"[(threadIdx.x + thread_number() / 32 * 5) % 32], thread_number());
}

__global__ void flood(int rounds) {
    for (int round = 0; round < rounds; ++round) {
        if ((thread_number() + round) % 3 == 0) {
            printf("%u %d %s\n", thread_number(), round, &"some text"[threadIdx.x % 9]);
        } else {
            printf("%u %d\n", thread_number(), round);
        }
    }
}

// ---- Registers and stacks ----

__global__ void large_stack(unsigned* sums) {
    volatile unsigned stack[3000];
#pragma unroll 1
    for (unsigned at = 0; at < 3000; ++at) stack[at] = at * threadIdx.x;
    unsigned sum = printf("stack %u %s\n", threadIdx.x, "deep");
#pragma unroll 1
    for (unsigned at = 0; at < 3000; ++at) sum += stack[at];
    sums[threadIdx.x] = sum;
}

__device__ __noinline__ unsigned recurse(unsigned depth) {
    return depth == 0 ? printf("bottom %u %s\n", threadIdx.x, "reached") : recurse(depth - 1) * 3 + recurse(0);
}

__global__ void recursive(unsigned* sums, unsigned depth) { sums[threadIdx.x] = recurse(depth); }

/// Many values live across the call.
__global__ void __maxnreg__(32) crowded(unsigned* sums) {
    unsigned held[20];
    for (unsigned at = 0; at < 20; ++at) held[at] = sums[threadIdx.x] * at + (sums[at] >> at);
    __syncthreads();
    if (threadIdx.x % 32 < 2) printf("crowded %u\n", threadIdx.x);
    for (unsigned at = 0; at < 20; ++at) sums[threadIdx.x] = sums[threadIdx.x] * 31 + held[at];
}

/// The first four warps give their registers to the others, as a producer does.
template <int kept>
__global__ void __launch_bounds__(384, 1) specialised(unsigned* sums) {
    if (threadIdx.x < 128) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kept));
#endif
        printf("producer %u %s %f\n", threadIdx.x, "gave", 0.5);
    } else {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
#endif
        unsigned held[96];
        for (unsigned at = 0; at < 96; ++at) held[at] = threadIdx.x * at;
#pragma unroll 1
        for (unsigned round = 0; round < 20000; ++round) {
            for (unsigned at = 0; at < 96; ++at) held[at] = held[at] * 5 + held[(at + 1) % 96];
        }
        for (unsigned at = 0; at < 96; ++at) sums[threadIdx.x] ^= held[at];
    }
}

// ---- Failures and hangs ----

__global__ void announce(unsigned length) { printf("checking %u\n", length); }

__global__ void bounds(unsigned length) { assert(thread_number() < length); }

/// Were the failed thread to leave, the others would go on to a wild address.
__global__ void barrier(unsigned length) {
    __shared__ size_t offset;
    if (threadIdx.x == 0) offset = 1ull << 40;
    __syncthreads();
    if (threadIdx.x == 33) {
        assert(length != 0);
        offset = 0;
    }
    __syncthreads();
    long_text[offset] = 1;
}

/// As Kokkos aborts.
__global__ void nameless() { __assert_fail("out of luck", "", 0, ""); }

__global__ void wild(int* nowhere) {
    printf("about to fault\n");
    *nowhere = 1;
}

__global__ void hang() {
    printf("block %u waits\n", blockIdx.x);
    wait_for(nullptr, kLongSpin);
}

__global__ void release(volatile int* flags) {
    printf("releasing\n");
    flags[1] = 1;
}

/// The first waits until the second has started.
__global__ void overlap(volatile int* flags, bool is_first) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
    if (!is_first) flags[1] = 1;
    wait_for(&flags[1], kLongSpin);
    if (is_first) flags[2] = flags[1];
}

/// In spinner.cu.
void launch_spinner(volatile int* flags, cudaStream_t stream);

namespace {

template <class Kernel>
void describe(Kernel kernel) {
    cudaFuncAttributes about;
    int blocks;
    MUST(cudaFuncGetAttributes(&about, kernel));
    MUST(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, 128, 0));
    printf("kernel: %d registers, %zu local bytes, %d threads, %d blocks, versions %d and %d\n", about.numRegs,
           about.localSizeBytes, about.maxThreadsPerBlock, blocks, about.ptxVersion, about.binaryVersion);
}

void resources() {
    unsigned* sums;
    std::vector<unsigned> copy(1024);
    MUST(cudaMalloc(&sums, 4096));
    MUST(cudaMemset(sums, 1, 4096));
    const auto show = [&](auto kernel) {
        MUST(cudaGetLastError());
        MUST(cudaMemcpy(copy.data(), sums, 4096, cudaMemcpyDeviceToHost));
        unsigned hash = 0;
        for (const unsigned sum : copy) hash = hash * 31 + sum;
        printf("sums: %u\n", hash);
        describe(kernel);
    };
    recursive<<<1, 32>>>(sums, 3), show(recursive);
    large_stack<<<1, 64>>>(sums), show(large_stack);
    crowded<<<1, 1024>>>(sums), show(crowded);
    specialised<32><<<1, 384>>>(sums), show(specialised<32>);
    describe(hello), describe(bounds);
}

/// The first launch of all is inside a capture of the strictest mode.
void graph() {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    MUST(cudaStreamCreate(&stream));
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    hello<<<1, 2, 0, stream>>>(1);
    MUST(cudaStreamEndCapture(stream, &graph));
    MUST(cudaGraphInstantiate(&ready, graph));
    for (int replay = 0; replay < 3; ++replay) MUST(cudaGraphLaunch(ready, stream));
    MUST(cudaStreamSynchronize(stream));
}

void threads() {
    std::vector<std::thread> all;
    for (int thread = 0; thread < 8; ++thread) {
        all.emplace_back([thread] {
            for (int round = 0; round < 20; ++round) {
                hello<<<2, 3, 0, cudaStreamPerThread>>>(thread * 100 + round);
                MUST(cudaStreamSynchronize(cudaStreamPerThread));
            }
        });
    }
    for (std::thread& thread : all) thread.join();
}

/// The vendor's own printf faults with so few.
void fewest_registers() {
    unsigned* sums;
    MUST(cudaMalloc(&sums, 4096));
    specialised<24><<<1, 384>>>(sums);
}

/// A kernel that prints is launched while another spins. The driver holds a context's first such kernel back until the
/// GPU is idle, though not its launch call. So the host ends the first spinner, and the kernel ends the second.
void beside_a_spinner() {
    cudaStream_t streams[2];
    cudaFuncAttributes about;
    volatile int* flags;
    // Lazy loading would wait for the spinner.
    MUST(cudaFuncGetAttributes(&about, release));
    MUST(cudaHostAlloc(const_cast<int**>(&flags), 12, cudaHostAllocMapped));
    for (cudaStream_t& stream : streams) MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    for (const bool by_the_host : {true, false}) {
        flags[0] = flags[1] = flags[2] = 0;
        launch_spinner(flags, streams[0]);
        for (int waited = 0; !flags[0] && waited < 10000; ++waited) usleep(1000);
        release<<<1, 1, 0, streams[1]>>>(flags);
        if (by_the_host) flags[1] = 1;
        MUST(cudaDeviceSynchronize());
        printf("the spinner was %s\n", flags[2] ? "released" : "never released");
    }
}

volatile int* new_flags(unsigned count) {
    int* flags;
    MUST(cudaHostAlloc(&flags, count * sizeof(int), cudaHostAllocMapped));
    return static_cast<int*>(memset(flags, 0, count * sizeof(int)));
}

/// More streams than the GPU has queues. All spinners must run at once.
void many_spinners() {
    constexpr int kSpinners = 20;
    volatile int* flags = new_flags(3 * kSpinners);
    cudaStream_t streams[kSpinners];
    for (cudaStream_t& stream : streams) MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    for (int at = 0; at < kSpinners; ++at) launch_spinner(flags + 3 * at, streams[at]);
    for (int waited = 0; !flags[3 * (kSpinners - 1)] && waited < 5000; ++waited) usleep(1000);
    int running = 0;
    for (int at = 0; at < kSpinners; ++at) running += flags[3 * at];
    for (int at = 0; at < kSpinners; ++at) flags[3 * at + 1] = 1;
    printf("%d spinners were released\n", running);
}

void early_start() {
    volatile int* flags = new_flags(3);
    cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config{1, 1, 0, nullptr, &early, 1};
    MUST(cudaStreamCreate(&config.stream));
    for (const bool is_first : {true, false}) MUST(cudaLaunchKernelEx(&config, overlap, flags, is_first));
    MUST(cudaDeviceSynchronize());
    printf("it started %s\n", flags[2] ? "early" : "late");
}

#define DRIVER(function, ...)                                                                \
    do {                                                                                     \
        void* found;                                                                         \
        MUST(cudaGetDriverEntryPointByVersion(#function, &found, 12050, cudaEnableDefault)); \
        MUST(cudaError_t(reinterpret_cast<decltype(&function)>(found)(__VA_ARGS__)));        \
    } while (false)

/// A stream of a green context that has all multiprocessors.
cudaStream_t green_stream() {
    CUdevResource all;
    CUdevResourceDesc described;
    CUgreenCtx green;
    CUstream stream;
    MUST(cudaFree(nullptr));
    DRIVER(cuDeviceGetDevResource, 0, &all, CU_DEV_RESOURCE_TYPE_SM);
    DRIVER(cuDevResourceGenerateDesc, &described, &all, 1);
    DRIVER(cuGreenCtxCreate, &green, described, 0, CU_GREEN_CTX_DEFAULT_STREAM);
    DRIVER(cuGreenCtxStreamCreate, &stream, green, CU_STREAM_NON_BLOCKING, 0);
    return stream;
}

void resets() {
    for (int round = 0; round < 4; ++round) {
        hello<<<1, 2>>>(round);
        if (round % 2 == 0) MUST(cudaDeviceSynchronize());
        MUST(cudaDeviceReset());
    }
}

void report() {
    printf("the wait gave %d\n", int(cudaDeviceSynchronize()));
    exit(1);
}

}  // namespace

int main(int, char** args) {
    const Scenarios scenarios = {
        {"hello", [] { hello<<<2, 4>>>(1); }},
        {"child_kernel", [] { parent<<<1, 1>>>(); }},
        {"formats", [] { formats<<<1, 1>>>(0); }},
        {"odd_formats",
         [] {
             for (int which = 0; which < 5; ++which) odd_format<<<1, 1>>>(which), cudaDeviceSynchronize();
         }},
        {"too_many", [] { too_many<<<1, 1>>>(); }},
        {"built_formats", [] { built_formats<<<400, 256>>>(); }},
        {"few_built_formats", [] { built_formats<<<4, 256>>>(); }},
        {"shared_formats", [] { shared_formats<<<64, 64>>>(); }},
        {"flood", [] { flood<<<400, 256>>>(20); }},
        {"resources", resources},
        {"fewest_registers", fewest_registers},
        {"graph", graph},
        {"threads", threads},
        {"spinner", beside_a_spinner},
        {"many_spinners", many_spinners},
        {"early_start", early_start},
        {"green",
         [] {
             const cudaStream_t stream = green_stream();
             hello<<<1, 2, 0, stream>>>(1), wild<<<1, 1, 0, stream>>>(nullptr), report();
         }},
        {"resets", resets},
        {"assert", [] { announce<<<1, 1>>>(4000), bounds<<<100, 200>>>(4000), report(); }},
        {"assert_and_abort",
         [] { announce<<<1, 1>>>(3), bounds<<<4096, 1024>>>(3), cudaDeviceSynchronize(), abort(); }},
        {"barrier", [] { barrier<<<64, 256>>>(0), report(); }},
        {"nameless", [] { nameless<<<1, 2>>>(), report(); }},
        {"fault", [] { wild<<<1, 1>>>(nullptr), report(); }},
        {"child_fault", [] { parent_of_a_fault<<<1, 1>>>(), report(); }},
        {"hang", [] { hang<<<3, 1>>>(); }},
    };
    choose(scenarios, args[1])();
    MUST(cudaGetLastError());
    MUST(cudaDeviceSynchronize());
}
