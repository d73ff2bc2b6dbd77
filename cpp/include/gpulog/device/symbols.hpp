// The two symbols through which kernels find the ring. The link's third word is the nanoseconds of a tick of an AMD
// GPU's clock.

namespace gpulog::detail {

struct Gate {
    u32 level, names_blocks;
    /// The linear indices of the blocks that pass.
    u64 first_block, end_block;
};

static_assert(sizeof(Gate) == ctl::kGateBlockRange + 16);

}  // namespace gpulog::detail

#if defined(GPULOG_FOR_GPU_) && defined(GPULOG_HOSTED_)
// Each translation unit has its own, since sharing them would need relocatable device code.
static __device__ __attribute__((aligned(16))) gpulog::detail::u64 gpulog_link[3] = {gpulog::detail::wire::kVersion};
static __constant__ __attribute__((aligned(8))) gpulog::detail::Gate gpulog_gate;
#elif defined(GPULOG_FOR_GPU_)
extern "C" {
alignas(16) __device__ gpulog::detail::u64 gpulog_link[3] = {gpulog::detail::wire::kVersion};
alignas(8) __constant__ gpulog::detail::Gate gpulog_gate;
}
#endif
