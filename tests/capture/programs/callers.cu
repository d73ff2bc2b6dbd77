// Code for the tests of core dumps that need a thread's callers. It is never run.

#include <cassert>

/// Named as the functions that `gpulog run` links in for `printf` are.
extern "C" __device__ __noinline__ void gpulog_writer_1(volatile int* out) {
    *out = 1;
}

__device__ __noinline__ int checked(int index) {
    assert(index >= 0);
    return 2 * index;
}

__device__ __noinline__ int both(int index) {
    const int left = checked(index - 1);
    return left * checked(left);
}

extern "C" __global__ void looks_up(int* out) {
    out[0] = both(out[1]);
    out[2] = both(out[3]);
}

extern "C" __global__ void prints_once(volatile int* out) {
    gpulog_writer_1(out);
    __trap();
}

extern "C" __global__ void prints_twice(volatile int* out) {
    gpulog_writer_1(out);
    gpulog_writer_1(out + 1);
}

// It stands for the code in which a captured assertion traps.
extern "C" __device__ __noinline__ void gpulog_assertfail_exit() { __trap(); }
