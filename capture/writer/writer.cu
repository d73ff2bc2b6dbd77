// The two functions that stand in for the vendor's `vprintf` and `__assertfail` in other people's modules.
//
// In the order that data flows: captured.hpp takes a call, hash.hpp, catalogue.hpp and scanner.hpp find its site,
// promoted.hpp and string.hpp read its arguments, and the writer of the C++ header sends it.
//
// A caller is sure to have only 24 registers, and no constant bank for us. So this is compiled as relocatable code
// under that bound, and has no `switch`, table or `__constant__`. `GPULOG_BLESS=1 cargo test -p gpulog-capture-tests`
// writes its PTX to ../core/device/writer.ptx, which the user's driver compiles.

#include <string.h>

// Linking adds it to a module as `gpulog_capture`, beside any link of the module's own.
extern "C" {
alignas(16) __device__ unsigned long long gpulog_link[6];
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
#include "captured.hpp"
// clang-format on

namespace gpulog::detail {

static_assert(sizeof gpulog_link == capture::kLinkBytes);

struct Guest : Nvidia {
    /// How long a failed thread waits for another to end the launch, in nanoseconds.
    static constexpr u64 kLongestWait = ctl::kStall;
    /// A guest's ring has none, and their code would make each call spill more.
    static constexpr bool kMeetsGrants = false;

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

extern "C" {

/// `vprintf`, a name that C++ has for the host's function. It gets that name when the PTX is written.
__device__ int vendor_vprintf(const char*, const u32*);
__device__ void __assertfail(const char*, const char*, unsigned, const char*, size_t);

__device__ __noinline__ int gpulog_vprintf(const char* format, const u32* arguments) {
    const int result = Calls::print(format, arguments);
    return result != Calls::kPassOn ? result : vendor_vprintf(format, arguments);
}

__device__ __noinline__ void gpulog_assertfail(const char* condition, const char* file, unsigned line,
                                               const char* function, size_t character_bytes) {
    if (character_bytes == 1) Calls::fail(condition, file, line, function);
    __assertfail(condition, file, line, function, character_bytes);
}

/// Never launched. A linker keeps only what a kernel may call, and a direct call would get a copy of the function with
/// a calling convention of its own.
__global__ void gpulog_keep(decltype(gpulog_vprintf)* volatile* print, decltype(gpulog_assertfail)* volatile* fail) {
    *print = gpulog_vprintf;
    *fail = gpulog_assertfail;
    (*print)(nullptr, nullptr);
    (*fail)(nullptr, nullptr, 0, nullptr, 0);
}
}
