// The kernels that every compiler runs, NVRTC included. So this file includes nothing.

/// Every thread prints, and then thread 5 of the last block throws.
extern "C" __global__ void print_then_throw(unsigned limit) {
    GPULOG_KERNEL();
    GPULOG_PRINTF("thread %u has %.1f\n", threadIdx.x, threadIdx.x * 0.5f);
    __syncthreads();
    GPULOG_THROW_IF(threadIdx.x == limit, std::overflow_error, "thread %d of %s", threadIdx.x, "the block");
}

extern "C" __global__ void flood(unsigned each) {
    const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
    for (unsigned round = 0; round < each; ++round) GPULOG_PRINTF("%u %u\n", thread, round);
}

extern "C" __global__ void check_index(unsigned length) {
    GPULOG_KERNEL();
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    GPULOG_ASSERT(index < length, "index %u of %u", index, length);
}

#ifdef __CUDACC_RTC__
/// As `flood`, with 5 ms between the rounds.
extern "C" __global__ void dawdle(unsigned rounds) {
    for (unsigned round = 0; round < rounds; ++round) {
        GPULOG_PRINTF("%u %u\n", blockIdx.x * blockDim.x + threadIdx.x, round);
        for (int nap = 0; nap < 10; ++nap) __nanosleep(500'000);
    }
}

extern "C" __global__ void throw_unknown(unsigned value) { GPULOG_THROW(solver::Unknown, "value %u", value); }
#endif
