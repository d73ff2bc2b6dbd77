// Kernels on the CPU that print values of each JSON type, throw, exceed a limit, and leave a block silent.

#include <cmath>
#include <complex>
#include <gpulog/cpu.hpp>
#include <optional>
#include <stdexcept>

__global__ void print_values() {
    GPULOG_KERNEL();
    GPULOG_PRINT("{} {} {} {} {} {} {}", ~0ull, NAN, true, (void*)0x10, std::complex<double>(1.5, -2),
                 std::pair<int, std::string_view>(1, "a"), std::optional<int>());
}

__global__ void fail() {
    GPULOG_KERNEL();
    GPULOG_THROW(std::domain_error, "pressure %g", -1.5);
}

__global__ void print_once() {
    GPULOG_KERNEL();
    GPULOG_ONCE(info, "thread %u\n", threadIdx.x);
}

__global__ void skip_the_first_block() {
    GPULOG_KERNEL();
    if (blockIdx.x != 0) GPULOG_WARN("block %u\n", blockIdx.x);
}

int main() {
    gpulog::Logger log;
    log.run(1, 1, [] { print_values(); });
    try {
        log.run(1, 2, [] { fail(); });
    } catch (const std::domain_error&) {
    }
    log.run(1, 2, [] { print_once(); });
    log.run(3, 1, [] { skip_the_first_block(); });
}
