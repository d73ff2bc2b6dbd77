// The smallest kernels with one site and with fifty, for ptxas to count their registers. Each site has a value of
// its own.
#include <gpulog/kernels.hpp>

#define FIVE(site, n) site(n "a") site(n "b") site(n "c") site(n "d") site(n "e")
#define TWENTY_FIVE(site, n) FIVE(site, n "1") FIVE(site, n "2") FIVE(site, n "3") FIVE(site, n "4") FIVE(site, n "5")
#define FIFTY(site) TWENTY_FIVE(site, "1") TWENTY_FIVE(site, "2")
#define PRINT(name) GPULOG_PRINTF(name " %u %f\n", threadIdx.x, *data);
#define ASSERT(name)                                          \
    {                                                         \
        const float x = data[threadIdx.x];                    \
        GPULOG_ASSERT(x >= 0, name " %u %f", threadIdx.x, x); \
    }

extern "C" __global__ void one_site(const volatile float* data) {
    GPULOG_KERNEL();
    PRINT("")
}

extern "C" __global__ void fifty_sites(const volatile float* data) {
    GPULOG_KERNEL();
    FIFTY(PRINT)
}

extern "C" __global__ void one_assertion(const volatile float* data) {
    GPULOG_KERNEL();
    ASSERT("")
}

extern "C" __global__ void fifty_assertions(const volatile float* data) {
    GPULOG_KERNEL();
    FIFTY(ASSERT)
}

#define WIDE(name) GPULOG_PRINTF(name " %s %u %u %f\n", "text", threadIdx.x, threadIdx.y, *data);

extern "C" __global__ void one_wide_site(const volatile float* data) {
    GPULOG_KERNEL();
    WIDE("")
}

extern "C" __global__ void fifty_wide_sites(const volatile float* data) {
    GPULOG_KERNEL();
    FIFTY(WIDE)
}
