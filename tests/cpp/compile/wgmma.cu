// Where docs/reference/cpp-compilers.md says that a check may stand among asynchronous products,
// without ptxas serializing them.
#include <gpulog/kernels.hpp>

/// The last is where a check may not stand.
enum class Check { behind_the_loop, behind_a_full_wait, print, among_products };

template <Check check>
__global__ void product(float* out, unsigned long long a, unsigned long long b, int steps) {
    float sums[4] = {};
    int bad_step = -1;
    for (int step = 0; step < steps; ++step) {
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
        for (int part = 0; part < 4; ++part) {
            asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %5, 1, 1, 1, 0, 0;"
                         : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                         : "l"(a + part), "l"(b + step));
        }
        asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
        asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(check == Check::behind_a_full_wait ? 0 : 1) : "memory");
        const bool is_bad = step == out[0];
        if (check == Check::behind_the_loop && is_bad) bad_step = step;
        if (check == Check::behind_a_full_wait) GPULOG_ASSERT(!is_bad, "step %d", step);
        if (check == Check::among_products) GPULOG_ASSERT(!is_bad, "step %d", step);
        if (check == Check::print && is_bad) GPULOG_ERROR("step %d\n", step);
    }
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    GPULOG_ASSERT(bad_step < 0, "step %d", bad_step);
    for (int part = 0; part < 4; ++part) out[threadIdx.x * 4 + part] = sums[part];
}

const void* kernels[] = {reinterpret_cast<void*>(product<Check::behind_the_loop>),
                         reinterpret_cast<void*>(product<Check::behind_a_full_wait>),
                         reinterpret_cast<void*>(product<Check::print>),
                         reinterpret_cast<void*>(product<Check::among_products>)};
