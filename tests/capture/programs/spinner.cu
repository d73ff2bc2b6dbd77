// A module of app.cu that has no printf, so that its kernel runs before gpulog has made anything.

#include "waiting.cuh"

__global__ void spin(volatile int* flags) {
    flags[0] = 1;
    wait_for(&flags[1], kLongSpin);
    flags[2] = flags[1];
}

void launch_spinner(volatile int* flags, cudaStream_t stream) { spin<<<1, 1, 0, stream>>>(flags); }
