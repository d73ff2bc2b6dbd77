// What the macros call in device code. host/call.hpp has the same names for host code, but for the last part.

#define GPULOG_FALLBACK_LINE_(format) "%s:%u: block (%u,%u,%u), thread (%u,%u,%u): %s%s" format "\n"

#ifdef GPULOG_ON_DEVICE_
namespace gpulog::detail {

/// Whether the filter lets a site at `level` through. Every lane of a warp gets the same answer, here and below.
template <u32 level, u32 most>
GPULOG_EVERYWHERE_ bool enabled() {
    return level <= most && __builtin_expect(level <= gpulog_gate.level, 0);
}

/// Apart from `enabled`, so that a site that is filtered out by its level costs one branch. It has no call and no
/// branch: with those, ptxas would load shared memory again behind every site, even one that never fires.
GPULOG_EVERYWHERE_ bool block_enabled() { return Gpu::is_block_within(gpulog_gate.first_block, gpulog_gate.end_block); }

template <class S, class... A>
GPULOG_EVERYWHERE_ void print_here([[maybe_unused]] const A&... args) {
    if constexpr (Site<S, A...>::kPrints) Site<S, A...>::template send<Writer<Gpu>>(args...);
}

template <class S>
GPULOG_EVERYWHERE_ void mark() {
    if ((blockIdx.x | blockIdx.y | blockIdx.z) != 0) return;
    const u32 lanes = Gpu::active();
    if ((threadIdx.x | threadIdx.y | threadIdx.z) == 0) Writer<Gpu>::mark(Site<S>::entry());
    // Without it the marking lane would stay apart from its warp, which would then run the whole kernel twice.
    Gpu::rejoin(lanes);
}

/// Whether this is among the first threads to fail with no `Logger`. A flood of the vendor's `printf` before a trap
/// can hang the host.
template <class P>
GPULOG_SHARED_ bool is_early() {
    static unsigned failed;
    return atomicAdd(&failed, 1u) < 32;
}

/// A trap at once would cut short the calls of `printf` that other threads are still in.
template <class P>
GPULOG_SHARED_ void trap_later() {
    linger<P>(20 * ctl::kLinger);
    P::trap();
}

template <class S, class... A>
GPULOG_INLINE_ void print_line(const char* format, A... args) {
    constexpr SiteText text = S::text();
    printf(format, text.file.bytes, text.line, u32(blockIdx.x), u32(blockIdx.y), u32(blockIdx.z), u32(threadIdx.x),
           u32(threadIdx.y), u32(threadIdx.z), S::label(), text.format.length != 0 ? ": " : "", args...);
}

/// Sends a failure through the vendor's `printf`, which takes 32 arguments, and neither numbered ones nor braces.
template <class S, class... A>
GPULOG_INLINE_ void fall_back(const A&... args) {
    if (is_early<Gpu>()) {
        if constexpr (sizeof...(A) <= 22 && !Site<S, A...>::kHasBraces && !Site<S, A...>::kPlan.numbered) {
            print_line<S>(S::line(), Argument<A>::promoted(args)...);
        } else {
            print_line<S>(GPULOG_FALLBACK_LINE_("%s"), S::text().format.bytes);
        }
        Gpu::fence();
    }
    trap_later<Gpu>();
}

/// Reports a failure, and traps if that is the setting. `end_failed_thread` must follow.
template <class T, bool falls_back, class S, class... A>
GPULOG_EVERYWHERE_ void fail_here([[maybe_unused]] const A&... args) {
    if constexpr (Site<S, A...>::kAccepted) {
#if defined(GPULOG_HOSTED_) && defined(__NVCC__)
        tell_the_host<S, T>();
#endif
        if constexpr (falls_back) {
            if (Gpu::control() == 0) return fall_back<S>(args...);
        }
        Site<S, A...>::template send<Failure<Gpu>>(args...);
    }
}

GPULOG_NEVER_RETURNS_ void end_failed_thread() { Gpu::end_thread(); }

}  // namespace gpulog::detail
#endif

// Each of these comes in two forms: with `printf`'s arguments, and with those of braces, which are `Held`.
namespace gpulog::detail {

template <class S>
struct Printing {
    template <class... A>
    GPULOG_EVERYWHERE_ static void call(const A&... args) {
        print_here<S>(args...);
    }
};

template <class S, class... A>
GPULOG_EVERYWHERE_ void print(S, const char*, A... args) {
    print_here<S>(args...);
}

template <class S, class Before, class Last>
GPULOG_EVERYWHERE_ void print(S, const Held<Before, Last>& held) {
    held.template pass<Printing<S>>();
}

template <class T, bool falls_back, class S>
struct Failing {
    template <class... A>
    GPULOG_EVERYWHERE_ static void call(const A&... args) {
        fail_here<T, falls_back, S>(args...);
    }
};

template <class T, bool falls_back, class S, class... A>
GPULOG_NEVER_RETURNS_ void fail(S, const char*, A... args) {
    fail_here<T, falls_back, S>(args...);
    end_failed_thread();
}

template <class T, bool falls_back, class S, class Before, class Last>
GPULOG_NEVER_RETURNS_ void fail(S, const Held<Before, Last>& held) {
    held.template pass<Failing<T, falls_back, S>>();
    end_failed_thread();
}

/// What is left of a failure under `GPULOG_NO_CHECKS`: the check of its format.
template <class S>
struct Checking {
    template <class... A>
    GPULOG_EVERYWHERE_ static void call(const A&...) {
        [[maybe_unused]] constexpr bool checked = Site<S, A...>::kAccepted;
    }
};

template <class S, class... A>
GPULOG_EVERYWHERE_ void check_only(S, const char*, A... args) {
    Checking<S>::call(args...);
}

template <class S, class Before, class Last>
GPULOG_EVERYWHERE_ void check_only(S, const Held<Before, Last>& held) {
    held.template pass<Checking<S>>();
}

}  // namespace gpulog::detail
