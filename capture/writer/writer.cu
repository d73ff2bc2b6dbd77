// The functions that stand in for the vendor's `vprintf` and `__assertfail` in other people's modules.
//
// In the order that data flows: captured.hpp takes a call, hash.hpp, catalogue.hpp and scanner.hpp find its site,
// promoted.hpp and string.hpp read its arguments, and the writer of the C++ header sends it. hold.hpp has
// failed threads wait for the host.
//
// A caller is sure to have only 24 registers, and no constant bank for us. So this is compiled as relocatable code
// under that bound, and has no `switch`, table or `__constant__`. `GPULOG_BLESS=1 cargo test -p gpulog-capture-tests`
// writes its PTX to ../core/device/writer.ptx, which the user's driver compiles.

#include <string.h>

// Linking adds it to a module as `gpulog_capture`, beside any link of the module's own.
extern "C" {
alignas(16) __device__ unsigned long long gpulog_link[7];
}

// With outside linkage, nvcc would keep constants in global memory.
namespace {

// clang-format off
#define GPULOG_HOSTED_
#include <gpulog/device/compiler.hpp>
// The whole module is compiled under that bound, and drivers before CUDA 13 know none for one function.
#undef GPULOG_SHARED_
#define GPULOG_SHARED_ __device__ __noinline__
#include <gpulog/device/protocol.hpp>
#include <gpulog/device/message.hpp>
#include <gpulog/device/plan.hpp>
#include <gpulog/device/arguments.hpp>
#include <gpulog/device/format.hpp>
#include <gpulog/device/shown.hpp>
#include <gpulog/device/converted.hpp>
#include <gpulog/device/composites.hpp>
#include <gpulog/device/choice.hpp>
#include <gpulog/device/braces.hpp>
#include <gpulog/device/refusals.hpp>
#include <gpulog/device/site.hpp>
#include <gpulog/device/writer.hpp>
#include <gpulog/device/failure.hpp>
#include <gpulog/device/nvidia.hpp>
#include "hash.hpp"
#include "string.hpp"
#include "scanner.hpp"
#include "catalogue.hpp"
#include "promoted.hpp"
#include "hold.hpp"
#include "captured.hpp"
// clang-format on

namespace gpulog::detail {

static_assert(sizeof gpulog_link == capture::kLinkBytes);

struct Guest : Nvidia {
    /// How long a failed thread waits for another to end the launch.
    static constexpr u32 kTicksToWait = ctl::kStallTicks;

    GPULOG_INLINE_ static u64 catalogue() { return gpulog_link[capture::kLinkCatalogue / 8]; }
    GPULOG_INLINE_ static u64 shortcut() { return gpulog_link[capture::kLinkShortcut / 8]; }
    GPULOG_INLINE_ static u64 gate() { return gpulog_link[capture::kLinkGate / 8]; }

    /// The vendor's `__assertfail` ends the launch, so that the program gets the error that it always got.
    GPULOG_INLINE_ static void trap() {}
};

}  // namespace gpulog::detail
}  // namespace

using gpulog::detail::u32;
using Calls = gpulog::detail::Captured<gpulog::detail::Guest>;

// The stand-ins take and return the registers R4 to R15. Linking puts each between an entry, which leaves the caller's
// stack for the vendor's, and an exit, which goes back and may pass the call on with the same arguments: from
// `gpulog_vprintf_short` to `gpulog_vprintf`, and from the others to the vendor's functions.
// capture/cubin/src/trampolines.rs has both.

/// R14 and R15.
struct Frame {
    /// The caller's stack pointer.
    u32 stack;
    /// In the result: not zero if the next function is to take the call. Otherwise `assert` traps.
    u32 passes_on;
};

struct PrintCall {
    union {
        const char* format;
        int result;
    };
    const u32* arguments;
    u32 unused[6];
    Frame frame;
};

struct AssertCall {
    const char *condition, *file;
    unsigned line;
    const char* function;
    size_t character_bytes;
    Frame frame;
};

static_assert(sizeof(PrintCall) == 48 && sizeof(AssertCall) == 48);

static __device__ __forceinline__ PrintCall with_result(const PrintCall& call, int result) {
    PrintCall next;
    next.format = call.format, next.arguments = call.arguments;
    next.frame = {call.frame.stack, result == Calls::kPassOn};
    if (result != Calls::kPassOn) next.result = result;
    return next;
}

extern "C" {

/// `vprintf`, a name that C++ has for the host's function. It gets that name when the PTX is written.
__device__ int vendor_vprintf(const char*, const u32*);
__device__ void __assertfail(const char*, const char*, unsigned, const char*, size_t);

__device__ __noinline__ PrintCall gpulog_vprintf_short(PrintCall call) {
    return with_result(call, Calls::print_short(call.format, call.arguments));
}

__device__ __noinline__ PrintCall gpulog_vprintf(PrintCall call) {
    return with_result(call, Calls::print(call.format, call.arguments));
}

__device__ __noinline__ AssertCall gpulog_assertfail(AssertCall call) {
    const bool is_reported =
        call.character_bytes == 1 && Calls::fail(call.condition, call.file, call.line, call.function);
    call.frame.passes_on = !is_reported || !Calls::do_assertions_trap();
    return call;
}

/// Never launched. A linker keeps only what a kernel may call, and a direct call would get a copy of the function with
/// a calling convention of its own. The trampolines copy its first instruction, and its calls of the vendor's functions.
__global__ void gpulog_keep(decltype(gpulog_vprintf)* volatile* print, decltype(gpulog_assertfail)* volatile* fail) {
    *print = gpulog_vprintf_short;
    *print = gpulog_vprintf;
    *fail = gpulog_assertfail;
    (*print)({});
    (*fail)({});
    vendor_vprintf(nullptr, nullptr);
    __assertfail(nullptr, nullptr, 0, nullptr, 0);
}
}
