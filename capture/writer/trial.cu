// The self-test's kernels. They know nothing of gpulog, as a user's don't. capture/core/src/trial.rs checks them.

#include <assert.h>
#include <stdio.h>

/// Prints between the writing and the reading of a large stack, with values in registers meanwhile.
extern "C" __global__ void trial_print(unsigned* results) {
    constexpr unsigned kWords = 1024;
    volatile unsigned stack[kWords];
    const unsigned thread = threadIdx.x;
#pragma unroll 1
    for (unsigned at = 0; at < kWords; ++at) stack[at] = at * thread;
    const unsigned first = stack[3], second = stack[5];
    unsigned sum = printf("%u %.1f\n", thread, thread / 2.0);
    if (thread % 2 != 0) sum += printf("%s %u %lld\n", "odd", thread, -1ll - thread);
#pragma unroll 1
    for (unsigned at = 0; at < kWords; ++at) sum += stack[at];
    results[thread] = sum + first * second;
}

extern "C" __global__ void trial_assert(unsigned* results) { assert(results == nullptr); }
