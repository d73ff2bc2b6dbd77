// Code for the tests of core dumps: functions within functions, inlined and not.

__device__ __forceinline__ void put(float* values, size_t index) {
    values[index] = 1;
}

__device__ __forceinline__ void put_pair(float* values, size_t index) {
    put(values, index);
    put(values, 3 * index);
}

__device__ __noinline__ void store(float* values, size_t index) {
    put(values, index);
}

__global__ void first(float* values) {
    put_pair(values, threadIdx.x);
}

template <int kStep>
__global__ void second(float* values, volatile int* flag) {
    while (blockIdx.x == 5 && !*flag) {
    }
    __syncthreads();
    put_pair(values, kStep * threadIdx.x);
    store(values, blockIdx.x);
}

template __global__ void second<2>(float*, volatile int*);
