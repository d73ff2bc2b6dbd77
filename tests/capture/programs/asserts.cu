// What asserts.cpp loads. Each kernel's threads fail if their index is not below its argument.

#include <assert.h>
#include <stdio.h>

#include "waiting.cuh"

__device__ unsigned global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ void check(unsigned index, unsigned length) { assert(index < length); }

extern "C" __global__ void check_all(unsigned length) { check(global_index(), length); }

/// A barrier for the whole block does not wait for threads that have exited.
extern "C" __global__ void check_then_sync(unsigned length) {
    check(global_index(), length);
    __syncthreads();
}

/// One with a count does.
extern "C" __global__ void check_then_count(unsigned length) {
    check(global_index(), length);
    if (threadIdx.x < 32 || threadIdx.x >= blockDim.x - 32) asm volatile("bar.sync 1, 64;");
}

/// Only the last thread of each block is checked, so that the others keep the block's room on the GPU.
extern "C" __global__ void __launch_bounds__(1024, 2) check_then_spin(unsigned length) {
    __shared__ volatile int is_done;
    is_done = 0;
    __syncthreads();
    if (threadIdx.x == blockDim.x - 1) {
        check(global_index(), length);
        is_done = 1;
    }
    wait_for(&is_done, 30'000);
}

/// As PyTorch's checks with values.
extern "C" __global__ void check_values(unsigned limit) {
    if (global_index() >= limit) {
        printf("final: index %u ", global_index());
        printf("final: is not below %u\n", limit);
        assert(0);
    }
}

/// As Kokkos does, it builds its text at run time.
extern "C" __global__ void check_in_words(unsigned length) {
    char text[] = "below 00";
    text[6] += length / 10, text[7] += length % 10;
    if (global_index() >= length) __assert_fail(text, __FILE__, __LINE__, "check");
}

extern "C" __global__ void stall(unsigned milliseconds) { wait_for(nullptr, milliseconds); }

extern "C" __global__ void stray(unsigned address) { *reinterpret_cast<volatile int*>(size_t(address + 1) << 4) = 1; }
