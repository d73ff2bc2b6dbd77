// A module of app.cu that has no printf, so that its kernel runs before gpulog has made anything.

/// About ten seconds.
constexpr long long kLongSpin = 17'000'000'000;

__global__ void spin(volatile int* flags) {
    flags[0] = 1;
    for (const long long began = clock64(); !flags[1] && clock64() - began < kLongSpin;) __nanosleep(1000);
    flags[2] = flags[1];
}

void launch_spinner(volatile int* flags, cudaStream_t stream) { spin<<<1, 1, 0, stream>>>(flags); }
