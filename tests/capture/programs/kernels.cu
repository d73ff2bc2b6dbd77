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

extern "C" __global__ void goodbye(unsigned number) { printf("goodbye %u\n", number); }

template <class T>
__global__ void idle(unsigned) {}
template __global__ void idle<float>(unsigned);

__device__ void pass_time(unsigned milliseconds) {
    const auto now = [] {
        unsigned long long time;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
        return time;
    };
    for (const auto began = now(); now() - began < milliseconds * 1'000'000ull;) __nanosleep(1000);
}

extern "C" __global__ void stall(unsigned milliseconds) { pass_time(milliseconds); }

extern "C" __global__ void stray(unsigned milliseconds) {
    pass_time(milliseconds);
    *reinterpret_cast<volatile int*>(size_t(milliseconds + 1) << 4) = 1;
}
