// The writer's operations in PTX. Each names the global space, which saves registers over generic addresses.

#ifdef __CUDA_ARCH__
#if __CUDA_ARCH__ < 700
#error "gpulog needs sm_70 or newer: pass -arch=sm_70 or higher"
#endif

// A special register. It is volatile, since a hoisted value would hold a register through the user's loops.
#define GPULOG_SPECIAL_(name)                                  \
    []() GPULOG_FLAT_ {                                        \
        u32 value;                                             \
        asm volatile("mov.u32 %0, %%" name ";" : "=r"(value)); \
        return value;                                          \
    }()

namespace gpulog::detail {

struct Nvidia {
    /// Nanoseconds between a failure and its trap.
    static constexpr u64 kLinger = ctl::kLinger;

    /// The control block's address, or zero. A message reads it once, so that it never mixes two `Logger`s.
    GPULOG_INLINE_ static u64 control() {
        u64 control = gpulog_link[ctl::kLinkControl / 8];
        // It adds zero, but ptxas can't tell. Given one address for all lanes, it would wrap each atomic in votes and
        // shuffles to combine theirs, though only one lane ever comes.
        asm volatile("mad.wide.u32 %0, %1, 8, %0;" : "+l"(control) : "r"(zero_after(~0u)));
        return control;
    }

    /// Reads a word that only the host writes, between launches.
    GPULOG_INLINE_ static u32 setting(u64 address) {
        u32 value;
        asm volatile("ld.global.u32 %0, [%1];" : "=r"(value) : "l"(address));
        return value;
    }

    GPULOG_INLINE_ static u64 wide_setting(u64 address) {
        u64 value;
        asm volatile("ld.global.u64 %0, [%1];" : "=l"(value) : "l"(address));
        return value;
    }

    /// Reads two words that are each set once. Either may still read as zero after that.
    GPULOG_INLINE_ static Pair cached_pair(u64 address) {
        Pair pair;
        asm volatile("ld.global.v2.u64 {%0, %1}, [%2];" : "=l"(pair.low), "=l"(pair.high) : "l"(address));
        return pair;
    }

    GPULOG_INLINE_ static u64 load(u64 address) {
        u64 value;
        asm volatile("ld.volatile.global.u64 %0, [%1];" : "=l"(value) : "l"(address));
        return value;
    }

    GPULOG_INLINE_ static void store(u64 address, u64 value) {
        asm volatile("st.volatile.global.u64 [%0], %1;" ::"l"(address), "l"(value));
    }

    GPULOG_INLINE_ static void store_word(u64 address, u32 value) {
        asm volatile("st.volatile.global.u32 [%0], %1;" ::"l"(address), "r"(value));
    }

    /// Stores 16 aligned bytes in one access.
    GPULOG_INLINE_ static void store_cell(u64 address, Cell cell, u32 last) {
        asm volatile("st.volatile.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(cell.a), "r"(cell.b),
                     "r"(cell.c), "r"(last));
    }

    /// Returns the old value. Only for the control block, as are the next two.
    GPULOG_INLINE_ static u64 add(u64 address, u64 value) {
        u64 old;
        asm volatile("atom.global.add.u64 %0, [%1], %2;" : "=l"(old) : "l"(address), "l"(value));
        return old;
    }

    /// Keeps the larger value.
    GPULOG_INLINE_ static void raise(u64 address, u64 value) {
        asm volatile("red.global.max.u64 [%0], %1;" ::"l"(address), "l"(value));
    }

    GPULOG_INLINE_ static u64 swap_if(u64 address, u64 expected, u64 value) {
        u64 old;
        asm volatile("atom.global.cas.b64 %0, [%1], %2, %3;" : "=l"(old) : "l"(address), "l"(expected), "l"(value));
        return old;
    }

    /// Orders this thread's accesses, as the host and every other thread see them.
    GPULOG_INLINE_ static void fence() { asm volatile("fence.acq_rel.sys;"); }

    /// The same among the threads of the GPU, which is cheaper.
    GPULOG_INLINE_ static void device_fence() { asm volatile("fence.acq_rel.gpu;"); }

    /// The device's clock, in nanoseconds.
    GPULOG_INLINE_ static u64 now() {
        u64 value;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(value));
        return value;
    }

    GPULOG_INLINE_ static void pause(u32 nanoseconds) { asm volatile("nanosleep.u32 %0;" ::"r"(nanoseconds)); }

    /// Returns `value`, hidden from the optimiser.
    GPULOG_INLINE_ static u32 opaque(u32 value) {
        asm volatile("" : "+r"(value));
        return value;
    }

    /// Zero, though ptxas can't tell: no lane is above lane 31. What uses it comes after `value` is known.
    GPULOG_INLINE_ static u32 zero_after(u32 value) { return value & GPULOG_SPECIAL_("lanemask_lt") >> 31; }

    GPULOG_INLINE_ static u64 launch() {
        u64 value;
        asm volatile("mov.u64 %0, %%gridid;" : "=l"(value));
        return value;
    }

    /// The linear index of the block.
    GPULOG_INLINE_ static u64 block() { return (u64(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }

    /// Whether that is in a range, which is not empty. In one piece, so that a kernel holds nothing but the answer.
    GPULOG_INLINE_ static bool is_block_within(u64 first, u64 end) {
        u32 is_within;
        asm("{ .reg .u32 x, y, z, side; .reg .u64 block; .reg .pred p;\n"
            "mov.u32 x, %%ctaid.x; mov.u32 y, %%ctaid.y; mov.u32 z, %%ctaid.z; cvt.u64.u32 block, x;\n"
            "sub.u64 block, block, %1;\n"
            "mov.u32 side, %%nctaid.y; mad.lo.u32 y, z, side, y;\n"
            "mov.u32 side, %%nctaid.x; mad.wide.u32 block, y, side, block;\n"
            "setp.lt.u64 p, block, %2; selp.u32 %0, 1, 0, p; }"
            : "=r"(is_within)
            : "l"(first), "l"(end - first));
        return is_within != 0;
    }

    /// The linear index of the thread in its block.
    GPULOG_INLINE_ static u32 thread() {
        const u32 row = GPULOG_SPECIAL_("tid.z") * GPULOG_SPECIAL_("ntid.y") + GPULOG_SPECIAL_("tid.y");
        return row * GPULOG_SPECIAL_("ntid.x") + GPULOG_SPECIAL_("tid.x");
    }

    /// The 32 threads that this one is among.
    GPULOG_INLINE_ static Cell warp() {
        const uint3 block{GPULOG_SPECIAL_("ctaid.x"), GPULOG_SPECIAL_("ctaid.y"), GPULOG_SPECIAL_("ctaid.z")};
        return pack_warp(block, uint2{GPULOG_SPECIAL_("ntid.x"), GPULOG_SPECIAL_("ntid.y")}, thread());
    }

    /// Its place among them.
    GPULOG_INLINE_ static u32 lane() { return GPULOG_SPECIAL_("laneid"); }

    /// The lanes that are here together.
    GPULOG_INLINE_ static u32 active() { return __activemask(); }

    /// Calls `body` with the active lanes. It may wait for other warps.
    template <class Body>
    GPULOG_INLINE_ static void each_warp(Body body) {
        body(active());
    }

    /// Calls `body` in the lanes that want it. It may wait for any lane that began it earlier.
    template <class Body>
    GPULOG_INLINE_ static void one_at_a_time(bool wanted, Body body) {
        if (wanted) body();
    }

    /// Waits for `lanes`, and returns `from`'s value.
    template <class T>
    GPULOG_INLINE_ static T broadcast(u32 lanes, T value, u32 from) {
        return __shfl_sync(lanes, value, from);
    }

    /// Waits for `lanes`.
    GPULOG_INLINE_ static void rejoin(u32 lanes) { __syncwarp(lanes); }

    /// Waits for `lanes`, and returns those that voted yes.
    GPULOG_INLINE_ static u32 ballot(u32 lanes, bool vote) { return __ballot_sync(lanes, vote); }

    /// Waits for `lanes`, and returns those that have this `key`.
    GPULOG_INLINE_ static u32 peers(u32 lanes, u64 key) { return __match_any_sync(lanes, key); }

    GPULOG_INLINE_ static u32 count(u32 lanes) { return __popc(lanes); }

    /// The lowest of `lanes`, which is not zero.
    GPULOG_INLINE_ static u32 leader(u32 lanes) {
        asm("brev.b32 %0, %0; bfind.shiftamt.u32 %0, %0;" : "+r"(lanes));
        return lanes;
    }

    /// How many of `lanes` are below this one.
    GPULOG_INLINE_ static u32 rank(u32 lanes) { return count(lanes & GPULOG_SPECIAL_("lanemask_lt")); }

    GPULOG_INLINE_ static void trap() { asm volatile("trap;" ::: "memory"); }

    /// Ends this thread, as a return from the kernel would.
    [[noreturn]] GPULOG_ALWAYS_INLINE_ static void end_thread() {
        asm volatile("exit;" ::: "memory");
        __builtin_unreachable();
    }
};

using Gpu = Nvidia;

}  // namespace gpulog::detail

#undef GPULOG_SPECIAL_
#endif
