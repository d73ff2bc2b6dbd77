// What causes.cpp loads. A format that starts with "final" is always followed by a trap or a failed assertion.

#include <assert.h>
#include <stdio.h>

#include "waiting.cuh"

__device__ unsigned global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ __noinline__ void unsupported(unsigned bits) {
    printf("final: %u bits are unsupported in thread %u\n", bits, global_index());
    __trap();
}

extern "C" __global__ void give_up(unsigned bits) {
    if (bits != 0) unsupported(bits);
}

/// As CuTe DSL's assertions.
extern "C" __global__ void give_up_mid_line(unsigned bits) {
    printf("final: with %u bits and no newline", bits);
    __trap();
}

/// As PyTorch's checks with values, in two calls.
extern "C" __global__ void check_values(unsigned limit) {
    if (global_index() >= limit) {
        printf("final: index %u ", global_index());
        printf("final: is not below %u\n", limit);
        assert(0);
    }
}

/// As cuTile's assertions: each thread checks two elements, prints for each, and traps later.
extern "C" __global__ void check_tile(unsigned limit) {
    const unsigned positions[] = {threadIdx.x, threadIdx.x + blockDim.x};
    for (const unsigned position : positions) {
        if (blockIdx.x * 2 * blockDim.x + position < limit) continue;
        printf("final.py:6: tile block: [%d, %d, %d], position: [%d]: too large\n", blockIdx.x, 0, 0, position);
    }
    if (blockIdx.x * 2 * blockDim.x + positions[1] < limit) return;
    for (const auto began = nanoseconds(); nanoseconds() - began < 500'000;) {}
    __trap();
}

/// As cuTile's assertion of a scalar: one lane prints, and the others wait for it where the warp converges.
extern "C" __global__ void check_scalar(unsigned limit) {
    if (threadIdx.x == 0 && blockIdx.x >= limit) {
        printf("final.py:9: tile block: [%d, %d, %d], position: []: too large\n", blockIdx.x, 0, 0);
    }
    if (blockIdx.x < limit) return;
    for (const auto began = nanoseconds(); nanoseconds() - began < 500;) {}
    __trap();
}

/// Here the other lanes wait only because the warp runs one branch at a time.
extern "C" __global__ void one_lane_speaks(unsigned fails) {
    if (fails == 0) return;
    if (threadIdx.x == 0) printf("final: from one lane\n");
    __trap();
}

/// The same with a message that takes the general path.
extern "C" __global__ void one_lane_explains(unsigned bits) {
    if (bits == 0) return;
    if (threadIdx.x == 0) printf("final: %s has %u bits\n", bits > 8 ? "the word" : "the byte", bits);
    __trap();
}

/// Its print only happens to come last.
extern "C" __global__ void chat_then_trap(unsigned step) {
    printf("at step %u\n", step);
    if (step == 7) __trap();
}

extern "C" __global__ void __launch_bounds__(128) bounded(unsigned) {}

extern "C" __global__ void write_to(volatile int* address) { *address = 1; }

// The rest is only read, and never launched.

__device__ __noinline__ void work(volatile int* words) {
    while (words[0] != 0) {}
}

extern "C" __global__ void in_a_loop(volatile int* words) {
    for (int index = 0; index < words[0]; ++index) {
        if (words[index] == 3) printf("final: three at %d\n", index), __trap();
        if (words[index] == 4) printf("four at %d\n", index);
    }
}

extern "C" __global__ void before_a_check(volatile int* words) {
    printf("before a check\n");
    assert(words[0] == 0);
}

extern "C" __global__ void before_a_call(volatile int* words) {
    printf("before a call\n");
    work(words);
    __trap();
}

extern "C" __global__ void before_a_barrier() {
    printf("before a barrier\n");
    __syncthreads();
    __trap();
}

extern "C" __global__ void used_both_ways(volatile int* words) {
    printf("both ways %d\n", words[0]);
    if (words[1] != 0) printf("both ways %d\n", words[2]), __trap();
}
