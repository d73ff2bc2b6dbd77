// One macro throws on the host and from a kernel. nvcc and hipcc build this for a GPU, g++ and clang for the CPU.
#include <gpulog/cpu.hpp>

__host__ __device__ double density(double p, int cell) {
    GPULOG_THROW_IF(p <= 0, std::domain_error, "pressure %g in cell %d", p, cell);
    return 1.2 * p;
}

__global__ void step(double first_pressure) {
    GPULOG_KERNEL();
    const int cell = threadIdx.x;
    GPULOG_PRINTF("cell %d has density %.2f\n", cell, density(first_pressure - cell, cell));
}

void launch(gpulog::Logger& log, unsigned cells, double first_pressure) {
#if defined(__CUDACC__) || defined(__HIP__)
    step<<<1, cells>>>(first_pressure);
    log.synchronize();
#else
    log.run(1, cells, [=] { step(first_pressure); });
#endif
}

int main() try {
    try {
        density(-1, 0);
    } catch (const std::domain_error& error) {
        printf("from the host: %s\n", error.what());
    }

    gpulog::Logger log;
    launch(log, 2, 10);
    try {
        launch(log, 4, 2.5);
    } catch (const std::domain_error& error) {
        printf("from the kernel: %s\n", error.what());
    }
} catch (const gpulog::Error& error) {
    fprintf(stderr, "%s\n", error.what());
    return 1;
}
