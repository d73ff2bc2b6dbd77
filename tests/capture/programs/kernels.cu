// What driver.cpp loads. With OTHER the formats differ, and lie at the same places.

#include <assert.h>
#include <stdio.h>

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
