// Every form of site, in kernels whose bounds leave 32 registers.
#include <gpulog/kernels.hpp>

#define KERNEL(name, site)                                                                    \
    extern "C" __global__ void __launch_bounds__(256, 8) name(const char* text, int number) { \
        GPULOG_KERNEL();                                                                      \
        site;                                                                                 \
    }

KERNEL(assertion, GPULOG_ASSERT(number != 0))
KERNEL(assertion_with_a_string, GPULOG_ASSERT(number != 0, "%s %d", text, number))
KERNEL(pair, GPULOG_PRINTF("%d\n", number))
KERNEL(three_words, GPULOG_ONCE(warn, "%d %f\n", number, number * 0.5))
KERNEL(list, GPULOG_PRINT("{} {}", text, gpulog::span(text, number)))
