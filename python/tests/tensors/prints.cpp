// One warp on the CPU, which prints as the releases of Triton do. `python/native/src/doubts.rs` has their table.

#include <gpulog/cpu.hpp>

#define PRINT(name, conversion, value) \
    GPULOG_PRINTF("pid (%u, %u, %u) idx (%2u) " name ": " conversion "\n", 0u, 0u, 0u, thread, value)

__global__ void prints() {
    const unsigned thread = threadIdx.x;
    PRINT("float", "%f", thread / 4.0);
    PRINT("int", "%i", int(thread) - 5);
    PRINT("uint", "%u", thread * 100000);
    PRINT("long", "%lli", thread - 5ll);
    PRINT("ulong", "%llu", thread + 0ull);
    PRINT("zeros", "%u", 0u);

    PRINT("float32 in hex", "0x%08x", thread << 29);
    PRINT("float16 in hex", "0x%04x", 0u);
    PRINT("float64 in hex", "0x%016llx", 0x3ff0000000000000ull);
    PRINT("fp8 in hex", "0x%02x", 0x38u);
    PRINT("fp8", "%u", 0x38u + thread);
    PRINT("bfloat16 of 3.0", "%u", 0x3f80u);
    PRINT("int of 3.0", "%u", thread - 5u);
    PRINT("long of 3.0", "%llu", thread - 5ull);
    PRINT("bool of 3.2", "%i", -int(thread % 2));
}

// 16 elements, which two threads each hold, and then 32 under the same name.
__global__ void namesakes() {
    unsigned thread = threadIdx.x % 16;
    PRINT("x", "%f", 1.0);
    thread = threadIdx.x;
    PRINT("x", "%f", 2.0);
}

int main() {
    gpulog::Options options;
    options.console = false;
    gpulog::Logger log(options);
    log.run(1, 32, [] { prints(); });
    log.run(1, 32, [] { namesakes(); });
}
