// Bounded waits for test kernels. They don't use `clock64()`: an illegal address in any process on the GPU sets that
// counter back to zero, and a kernel that was waiting for it may then never end.

#pragma once

__device__ __forceinline__ unsigned long long nanoseconds() {
    unsigned long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

/// Ends early if there is a flag and it is set.
__device__ __forceinline__ void wait_for(const volatile int* flag, unsigned milliseconds) {
    for (const auto began = nanoseconds(); !(flag && *flag) && nanoseconds() - began < milliseconds * 1'000'000ull;) {
        __nanosleep(1000);
    }
}

/// Milliseconds. It is far more than the launches behind a spinner take, even on a GPU that is shared.
constexpr unsigned kLongSpin = 10'000;
