// What driver.cpp loads. With OTHER the formats differ, and lie at the same places.

#include <assert.h>
#include <stdio.h>

#include "waiting.cuh"

extern "C" __global__ void hello(unsigned number) {
#ifdef OTHER
    printf("other %x.%x\n", number, threadIdx.x);
#else
    printf("hello %u:%u\n", number, threadIdx.x);
#endif
}

__device__ __noinline__ void check(unsigned index, unsigned length) { assert(index < length); }

extern "C" __global__ void check_index(unsigned length) { check(threadIdx.x, length); }

extern "C" __global__ void quiet(unsigned* word) { *word = 1; }

extern "C" __global__ void goodbye(unsigned number) { printf("goodbye %u\n", number); }

template <class T>
__global__ void idle(unsigned) {}
template __global__ void idle<float>(unsigned);

extern "C" __global__ void stall(unsigned milliseconds) { wait_for(nullptr, milliseconds); }

extern "C" __global__ void stray(unsigned milliseconds) {
    wait_for(nullptr, milliseconds);
    *reinterpret_cast<volatile int*>(size_t(milliseconds + 1) << 4) = 1;
}

/// With the formats of Triton's device_print, for blocks of 32 threads.
extern "C" __global__ void triton_like(unsigned rounds) {
    const unsigned pid = blockIdx.x, thread = threadIdx.x;
    for (unsigned round = 0; round < rounds; ++round) {
        for (unsigned row = thread / 16; row < 4; row += 2) {
            const float value = 100 * pid + 10 * round + (16 * row + thread % 16) / 128.0f;
            printf("pid (%u, %u, %u) idx (%1u, %2u) x: %f\n", pid, 0, 0, row, thread % 16, value);
        }
        printf("pid (%u, %u, %u) idx () n, sum: (operand 0) %i\n", pid, 0, 0, -int(round));
        for (unsigned copy = 0; copy < 4; ++copy) {
            printf("pid (%u, %u, %u) idx (%1u) n, sum: (operand 1) %llu\n", pid, 0, 0, copy / 2, ~0ull - copy / 2);
        }
    }
    if (thread == 0) {
        printf("pid (%u, %u, %u) ", pid, 0, 0);
        printf("done in %u\n", rounds);
    }
}
