// Defines CUDA's keywords and built-in variables for g++ and clang, so that `Logger::run` can run a kernel's source on
// the CPU. Under nvcc and hipcc, this header is the same as <gpulog/gpulog.hpp>.
#ifndef GPULOG_CPU_HPP
#define GPULOG_CPU_HPP

#include "gpulog.hpp"

#ifndef GPULOG_FOR_GPU_
namespace gpulog::detail {

/// Outside a launch, there is one thread in one block.
inline Dim sides(std::uint32_t (gpulog_cpu_thread::*which)[3], unsigned otherwise) {
    const gpulog_cpu_thread* thread = cpu_thread();
    return thread ? dim_of(thread->*which) : Dim(otherwise, otherwise, otherwise);
}

}  // namespace gpulog::detail

#ifndef __global__
#define __global__
#endif
#ifndef __forceinline__
#define __forceinline__ inline
#endif
#ifndef __launch_bounds__
#define __launch_bounds__(...)
#endif

#define threadIdx (::gpulog::detail::sides(&gpulog_cpu_thread::thread, 0))
#define blockIdx (::gpulog::detail::sides(&gpulog_cpu_thread::block, 0))
#define blockDim (::gpulog::detail::sides(&gpulog_cpu_thread::block_dim, 1))
#define gridDim (::gpulog::detail::sides(&gpulog_cpu_thread::grid_dim, 1))

inline void __syncthreads() {
    if (gpulog::detail::cpu_thread() && !gpulog_cpu_barrier()) gpulog::detail::end_cpu_thread();
}
#endif

#endif  // GPULOG_CPU_HPP
