// What differs between compilers. Like every file of this folder it includes nothing, so that their concatenation,
// <gpulog/device.hpp>, suits NVRTC.

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define GPULOG_ON_DEVICE_ 1
#elif !defined(GPULOG_HOSTED_)
#error "<gpulog/device.hpp> is for modules with no host code: include <gpulog/gpulog.hpp>"
#endif

#if defined(__CUDACC__) || defined(__HIP__)
#define GPULOG_FOR_GPU_ 1
#define GPULOG_ANYWHERE_ __host__ __device__
#define GPULOG_ALWAYS_INLINE_ __device__ __forceinline__
#else
#define GPULOG_ANYWHERE_
#define GPULOG_ALWAYS_INLINE_ inline
#endif

// A device function that is inlined, except under -G. There each inlined copy keeps a part of its caller's frame to
// itself, so the stack would be the sum of all calls instead of the deepest chain of them.
#if defined(__CUDACC_DEBUG__) && defined(__local_maxnreg__)
#define GPULOG_INLINE_ __device__ inline __local_maxnreg__(24)
#elif defined(__CUDACC_DEBUG__)
#define GPULOG_INLINE_ __device__ inline
#else
#define GPULOG_INLINE_ GPULOG_ALWAYS_INLINE_
#endif

// A function that all sites share, so that each adds only a call. Where ptxas compiles it apart from the kernels, it
// takes no more registers than any kernel is sure to have, and spills the rest.
#if defined(__local_maxnreg__) && (defined(__CUDACC_RDC__) || defined(__CUDACC_DEBUG__))
#define GPULOG_SHARED_ __device__ __noinline__ __local_maxnreg__(24)
#elif defined(__CUDACC__) && (defined(__CUDACC_RTC__) || defined(__NVCC__))
#define GPULOG_SHARED_ __device__ __noinline__
#elif defined(GPULOG_FOR_GPU_)
#define GPULOG_SHARED_ __device__ __attribute__((noinline))
#else
#define GPULOG_SHARED_
#endif

// Functions for both the host and the device. One that never returns is inlined even under -G, since ptxas can't parse
// a function that has both `.noreturn` and a bound on its registers.
#ifdef GPULOG_ON_DEVICE_
#define GPULOG_EVERYWHERE_ __host__ GPULOG_INLINE_
#define GPULOG_NEVER_RETURNS_ [[noreturn]] __host__ GPULOG_ALWAYS_INLINE_
#else
#define GPULOG_EVERYWHERE_ GPULOG_ANYWHERE_ inline
#define GPULOG_NEVER_RETURNS_ [[noreturn]] GPULOG_EVERYWHERE_
#endif

// For a lambda. Even under -G it must not become a function, which would have no bound on its registers.
#define GPULOG_FLAT_ __attribute__((always_inline))

// A cold loop that was unrolled would cost every kernel registers.
#ifdef GPULOG_ON_DEVICE_
#define GPULOG_ROLLED_ _Pragma("unroll 1")
#else
#define GPULOG_ROLLED_
#endif

namespace gpulog::detail {

using u8 = unsigned char;
using u32 = unsigned;
using u64 = unsigned long long;

static_assert(sizeof(long) == 8 && sizeof(void*) == 8, "gpulog needs a platform where long and pointers have 64 bits");

template <class T>
GPULOG_ANYWHERE_ constexpr T smaller(T a, T b) {
    return b < a ? b : a;
}

/// 0, 1, ... `count - 1`, as `Indices`.
template <u32...>
struct Indices {};
template <u32 count, u32... built>
struct CountTo : CountTo<count - 1, count - 1, built...> {};
template <u32... built>
struct CountTo<0, built...> {
    using Type = Indices<built...>;
};

}  // namespace gpulog::detail
