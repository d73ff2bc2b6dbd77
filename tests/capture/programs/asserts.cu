// What asserts.cpp loads. Each kernel's threads fail if their index is not below its argument.

#include <assert.h>
#include <stdio.h>

__device__ unsigned global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ void check(unsigned index, unsigned length) { assert(index < length); }

__device__ void pass_time(unsigned milliseconds, const volatile bool* is_done) {
    const auto now = [] {
        unsigned long long time;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
        return time;
    };
    for (const auto began = now(); !*is_done && now() - began < milliseconds * 1'000'000ull;) __nanosleep(1000);
}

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
    __shared__ volatile bool is_done;
    is_done = false;
    __syncthreads();
    if (threadIdx.x == blockDim.x - 1) {
        check(global_index(), length);
        is_done = true;
    }
    pass_time(30'000, &is_done);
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

extern "C" __global__ void stall(unsigned milliseconds) {
    const bool never = false;
    pass_time(milliseconds, &never);
}

extern "C" __global__ void stray(unsigned address) { *reinterpret_cast<volatile int*>(size_t(address + 1) << 4) = 1; }
