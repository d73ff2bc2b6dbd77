// A translation unit of a library. It is built into the program and as a shared object, with and without -rdc.
#include <gpulog/kernels.hpp>

#include <stdexcept>

namespace {
/// units.cpp can't name it, but it can catch its base.
struct Private : std::length_error {
    using std::length_error::length_error;
};

__global__ void work(int value) {
    GPULOG_PRINTF("%d in " NAME "\n", value);
    int evaluated = 0;
    GPULOG_THROW_IF(++evaluated && value < 0, Private, "negative: %d, %.1f", value, 0.5f);
    GPULOG_ASSERT(++evaluated && value != 13);
    if (value < 0 || value == 13) GPULOG_PRINTF("%d conditions\n", evaluated);
}
}  // namespace

extern "C" void LAUNCH(int value, int blocks, int threads) { work<<<blocks, threads>>>(value); }
