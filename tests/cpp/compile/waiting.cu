// Kernels that hold many values while they wait for a peer, and give up with a message after a time. ptxas counts
// their registers under -rdc, with the vendor's `printf` and with gpulog.
#include <gpulog/kernels.hpp>

#include <stdexcept>

#define KERNEL(name, give_up)                                                                                \
    extern "C" __global__ void __launch_bounds__(768, 1)                                                     \
        name(const int4* in, int4* out, const volatile int* flags, int rank, int tokens, int width) {        \
        const int channel = blockIdx.x / 2, lane = threadIdx.x % 32, peer = threadIdx.x / 96;                \
        for (int token = blockIdx.x; token < tokens; token += gridDim.x) {                                   \
            int4 held[10];                                                                                   \
            _Pragma("unroll") for (int at = 0; at < 10; ++at) held[at] = in[token * width + at * 32 + lane]; \
            const long long deadline = clock64() + 2'000'000'000;                                            \
            int head;                                                                                        \
            while ((head = flags[channel * 8 + peer]) < token) {                                             \
                if (clock64() > deadline) give_up("no data: %d %d %d %d\n", rank, channel, peer, head);      \
            }                                                                                                \
            _Pragma("unroll") for (int at = 0; at < 10; ++at) out[head * width + at * 32 + lane] = held[at]; \
            while (flags[peer] < token) {                                                                    \
                if (clock64() > deadline) give_up("no answer: %d %d\n", rank, channel);                      \
            }                                                                                                \
        }                                                                                                    \
    }

#define VENDOR(...) (printf(__VA_ARGS__), __trap())
#define PRINT(...) (GPULOG_PRINTF(__VA_ARGS__), __trap())
#define THROW(...) GPULOG_THROW(std::runtime_error, __VA_ARGS__)

KERNEL(printf_and_trap, VENDOR)
KERNEL(site_and_trap, PRINT)
KERNEL(throwing, THROW)
