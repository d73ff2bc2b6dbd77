// The writer's operations on an AMD GPU. They are compiled and linked in CI, and have not yet run on the hardware.

#ifdef __HIP_DEVICE_COMPILE__
extern "C" __device__ unsigned long gpulog_dispatch_id() __asm("llvm.amdgcn.dispatch.id");

namespace gpulog::detail {

struct AmdMachine {
    /// Long enough for the console to show the error: by default, HIP's runtime aborts the process at a trap.
    static constexpr u64 kLinger = 250 * ctl::kLinger;

    template <class T>
    using Global = T __attribute__((address_space(1)));

    template <class T>
    GPULOG_INLINE_ static Global<T>* at(u64 address) {
        return (Global<T>*)address;
    }

    GPULOG_INLINE_ static u64 control() { return gpulog_link[ctl::kLinkControl / 8]; }
    GPULOG_INLINE_ static u32 setting(u64 address) { return *at<u32>(address); }
    GPULOG_INLINE_ static u64 wide_setting(u64 address) { return *at<u64>(address); }
    GPULOG_INLINE_ static Pair cached_pair(u64 address) { return {load(address), load(address + 8)}; }
    GPULOG_INLINE_ static u64 load(u64 address) { return __atomic_load_n(at<u64>(address), __ATOMIC_RELAXED); }
    GPULOG_INLINE_ static void store(u64 address, u64 value) {
        __atomic_store_n(at<u64>(address), value, __ATOMIC_RELAXED);
    }

    GPULOG_INLINE_ static void store_word(u64 address, u32 value) {
        __atomic_store_n(at<u32>(address), value, __ATOMIC_RELAXED);
    }

    GPULOG_INLINE_ static void store_cell(u64 address, Cell cell, u32 last) {
        using Quad = u32 __attribute__((ext_vector_type(4)));
        *at<volatile Quad>(address) = Quad{cell.a, cell.b, cell.c, last};
    }

    GPULOG_INLINE_ static u64 add(u64 address, u64 value) {
        return __atomic_fetch_add(at<u64>(address), value, __ATOMIC_RELAXED);
    }

    GPULOG_INLINE_ static void raise(u64 address, u64 value) {
        __atomic_fetch_max(at<u64>(address), value, __ATOMIC_RELAXED);
    }

    GPULOG_INLINE_ static u64 swap_if(u64 address, u64 expected, u64 value) {
        __atomic_compare_exchange_n(at<u64>(address), &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
        return expected;
    }

    GPULOG_INLINE_ static void fence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }
    GPULOG_INLINE_ static void device_fence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }

    /// A clock whose rate is constant, and differs between GPUs.
    GPULOG_INLINE_ static u64 ticks() {
#if __has_builtin(__builtin_readsteadycounter)
        return __builtin_readsteadycounter();
#elif defined(__GFX11__) || defined(__GFX12__)
        constexpr u32 get_real_time = 131;
        return __builtin_amdgcn_s_sendmsg_rtnl(get_real_time);
#else
        return __builtin_amdgcn_s_memrealtime();
#endif
    }

    /// Until the host has measured the clock it counts as 100 MHz, so that every wait still ends.
    GPULOG_INLINE_ static u64 now() { return ticks() * (gpulog_link[2] != 0 ? gpulog_link[2] : 10); }

    GPULOG_INLINE_ static void pause(u32 nanoseconds) {
        // A step is 512 cycles.
        for (u32 slept = 0; slept <= nanoseconds; slept += 256) __builtin_amdgcn_s_sleep(8);
    }

    GPULOG_INLINE_ static u32 opaque(u32 value) {
        asm volatile("" : "+v"(value));
        return value;
    }

    /// A dispatch's number is its packet's index in one queue, so 16 bits of the packet's address go below it. Those
    /// count up too, which spreads the marks. The queue's own address is not passed in every kind of code object.
    GPULOG_INLINE_ static u64 launch() {
        const u64 packet = u64(__builtin_amdgcn_dispatch_ptr()) / 64;
        const u64 place = packet + ((packet >> 16) * 0x9e3779b97f4a7c15 >> 48);
        return u64(u32(gpulog_dispatch_id())) << 16 | (place & 0xffff);
    }

    GPULOG_INLINE_ static u64 block() { return (u64(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
    GPULOG_INLINE_ static bool is_block_within(u64 first, u64 end) { return block() >= first && block() < end; }
    GPULOG_INLINE_ static u32 thread() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }

    GPULOG_INLINE_ static Cell warp() {
        return pack_warp(dim3(blockIdx.x, blockIdx.y, blockIdx.z), dim3(blockDim.x, blockDim.y), thread());
    }

    // Lanes in lockstep need no mask: those that a caller names are the ones that run.
    GPULOG_INLINE_ static u32 wave_lane() { return __lane_id(); }
    GPULOG_INLINE_ static u64 wave_active() { return __ballot(1); }
    GPULOG_INLINE_ static u64 wave_ballot(u64, bool vote) { return __ballot(vote); }
    GPULOG_INLINE_ static u64 wave_shuffle(u64, u64 value, u32 from) { return __shfl(value, int(from)); }

    GPULOG_INLINE_ static void trap() { __builtin_trap(); }

    /// A lane can't end alone, so a `Logger` for HIP refuses `exit`.
    [[noreturn]] GPULOG_INLINE_ static void end_thread() { __builtin_trap(); }
};

using Gpu = Wave<AmdMachine>;

}  // namespace gpulog::detail
#endif
