// This translation unit as the library sees it: its link and its gate, and the calls of its runtime.
//
// All of it is local to the unit, since each shared object may have a copy of the runtime that knows only its own
// symbols. The library links neither runtime, and so serves both.

#ifdef GPULOG_LINKED
namespace gpulog::detail::unit {
/// The call does nothing. The macros refer to the library only weakly, and a linker that drops unneeded libraries does
/// not count such references. It has to be a call that runs, since some linkers also ignore code that they discard.
[[maybe_unused]] static const bool needs_the_library = (gpulog_error_free(nullptr), true);
}  // namespace gpulog::detail::unit
#endif

#ifndef GPULOG_FOR_GPU_
namespace gpulog::detail::unit {
static constexpr const gpulog_unit* here() { return nullptr; }
}  // namespace gpulog::detail::unit
#else

#ifdef __HIP__
#include <thread>
#define GPULOG_RUNTIME_(name) hip##name
#else
#define GPULOG_RUNTIME_(name) cuda##name
#endif

namespace gpulog::detail::unit {
namespace {

using Code = GPULOG_RUNTIME_(Error_t);
using Stream = GPULOG_RUNTIME_(Stream_t);
constexpr Code kSuccess = GPULOG_RUNTIME_(Success);

#ifdef __HIP__
constexpr u32 kVendor = GPULOG_VENDOR_AMD;

u32 cause_of(Code code) {
    switch (code) {
        case hipSuccess: return GPULOG_CAUSE_NONE;
        case hipErrorLaunchFailure: return GPULOG_CAUSE_TRAP;
        case hipErrorDeinitialized: return GPULOG_CAUSE_SHUT_DOWN;
        case hipErrorInvalidValue: return GPULOG_CAUSE_VALUE;
        case hipErrorInvalidSymbol:
        case hipErrorNotFound: return GPULOG_CAUSE_SYMBOL;
        case hipErrorInvalidConfiguration:
        case hipErrorLaunchOutOfResources:
        case hipErrorInvalidDeviceFunction:
        case hipErrorNoBinaryForGpu:
        case hipErrorCooperativeLaunchTooLarge: return GPULOG_CAUSE_LAUNCH;
        default: return ~0u;
    }
}

/// Makes a device current while it lives.
class OnDevice {
    int before_ = 0;
    const bool saved_ = hipGetDevice(&before_) == hipSuccess;

public:
    const Code code;

    explicit OnDevice(int ordinal) : code(hipSetDevice(ordinal)) {}
    ~OnDevice() {
        if (saved_) (void)hipSetDevice(before_);
    }
};

Code find_in_module(void* module, const char* name, void** address) {
    std::size_t bytes = 0;
    return hipModuleGetGlobal(address, &bytes, static_cast<hipModule_t>(module), name);
}

__global__ void read_ticks([[maybe_unused]] u64* ticks) {
#ifdef GPULOG_ON_DEVICE_
    *ticks = Gpu::ticks();
#endif
}

/// The clock counts from the GPU's start, at a rate that not every release of HIP can tell. So it is measured.
Code measure_clock(gpulog_device* device) {
    const auto stream = static_cast<Stream>(device->stream);
    u64* ticks = nullptr;
    u64 wall[3] = {};
    Code code = hipHostMalloc(reinterpret_cast<void**>(&ticks), sizeof wall, hipHostMallocDefault);
    if (code != hipSuccess) return code;
    // The first launch only loads the kernel.
    for (int sample = 0; sample < 3 && code == hipSuccess; ++sample) {
        if (sample == 2) std::this_thread::sleep_for(std::chrono::milliseconds(50));
        u64* slot = ticks + sample;
        void* args[] = {&slot};
        code = hipLaunchKernel(reinterpret_cast<const void*>(read_ticks), dim3(1), dim3(1), args, 0, stream);
        if (code == hipSuccess) code = hipStreamSynchronize(stream);
        wall[sample] = u64(std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count());
    }
    if (code == hipSuccess && ticks[2] > ticks[1]) {
        device->clock_scale = (wall[2] - wall[1] + (ticks[2] - ticks[1]) / 2) / (ticks[2] - ticks[1]);
        device->clock_offset = wall[2] - ticks[2] * device->clock_scale;
    }
    (void)hipHostFree(ticks);
    return code;
}

using Properties = hipDeviceProp_t;
#else
constexpr u32 kVendor = GPULOG_VENDOR_NVIDIA;

u32 cause_of(Code code) {
    switch (code) {
        case cudaSuccess: return GPULOG_CAUSE_NONE;
        case cudaErrorLaunchFailure:
        case cudaErrorIllegalInstruction: return GPULOG_CAUSE_TRAP;
        case cudaErrorCudartUnloading: return GPULOG_CAUSE_SHUT_DOWN;
        case cudaErrorInvalidValue: return GPULOG_CAUSE_VALUE;
        case cudaErrorInvalidSymbol:
        case cudaErrorSymbolNotFound: return GPULOG_CAUSE_SYMBOL;
        case cudaErrorInvalidConfiguration:
        case cudaErrorLaunchOutOfResources:
        case cudaErrorInvalidDeviceFunction:
        case cudaErrorNoKernelImageForDevice:
        case cudaErrorInvalidPtx:
        case cudaErrorUnsupportedPtxVersion:
        case cudaErrorInvalidClusterSize:
        case cudaErrorCooperativeLaunchTooLarge: return GPULOG_CAUSE_LAUNCH;
        default: return ~0u;
    }
}

/// Calls the driver with no need to link it. Its errors have the runtime's numbers.
template <class... A>
Code call_driver(const char* name, A... args) {
    void* function = nullptr;
#if CUDART_VERSION >= 12050
    const Code found = cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr);
#else
    const Code found = cudaGetDriverEntryPoint(name, &function, cudaEnableDefault);
#endif
    if (found != cudaSuccess || !function) return found != cudaSuccess ? found : cudaErrorNotSupported;
    return Code(reinterpret_cast<int (*)(A...)>(function)(args...));
}

/// Makes a device current while it lives. It puts a context back and not an ordinal, which on a thread that had none
/// would make a context on GPU 0.
class OnDevice {
    void* before_ = nullptr;
    const bool saved_ = call_driver("cuCtxGetCurrent", &before_) == cudaSuccess;
    /// Relaxed, or these calls would spoil a graph that some thread is capturing. It is set through the driver, since
    /// the runtime would make a context on GPU 0 for that.
    cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
    const bool relaxed_ = call_driver("cuThreadExchangeStreamCaptureMode", &mode_) == cudaSuccess;

public:
    const Code code;

    explicit OnDevice(int ordinal) : code(cudaSetDevice(ordinal)) {}
    ~OnDevice() {
        if (relaxed_) call_driver("cuThreadExchangeStreamCaptureMode", &mode_);
        if (saved_) call_driver("cuCtxSetCurrent", before_);
    }
};

Code find_in_module(void* module, const char* name, void** address) {
    std::size_t bytes = 0;
    return call_driver("cuModuleGetGlobal", address, &bytes, module, name);
}

/// `%globaltimer` starts from the wall clock, and the library follows its drift.
Code measure_clock(gpulog_device*) { return cudaSuccess; }

using Properties = cudaDeviceProp;
#endif

gpulog_status status_of(Code code) {
    return {cause_of(code), GPULOG_RUNTIME_(GetErrorName)(code), GPULOG_RUNTIME_(GetErrorString)(code)};
}

/// The status of a call of gpulog's own, whose error the program is not to find later and take for its own.
gpulog_status own(Code code) {
    if (code != kSuccess && GPULOG_RUNTIME_(PeekAtLastError)() == code) (void)GPULOG_RUNTIME_(GetLastError)();
    return status_of(code);
}

template <class Call>
gpulog_status on(const gpulog_device* device, Call call) {
    const OnDevice current(device->ordinal);
    return own(current.code != kSuccess ? current.code : call());
}

Code copy(const gpulog_device* device, void* to, const void* from, std::size_t bytes) {
    const auto stream = static_cast<Stream>(device->stream);
    const Code code = GPULOG_RUNTIME_(MemcpyAsync)(to, from, bytes, GPULOG_RUNTIME_(MemcpyDefault), stream);
    return code != kSuccess ? code : GPULOG_RUNTIME_(StreamSynchronize)(stream);
}

Code open(gpulog_device* device) {
    Properties properties;
    Stream stream = nullptr;
    Code code = GPULOG_RUNTIME_(GetDeviceProperties)(&properties, device->ordinal);
    if (code == kSuccess) code = GPULOG_RUNTIME_(StreamCreateWithFlags)(&stream, GPULOG_RUNTIME_(StreamNonBlocking));
    if (code != kSuccess) return code;
    static_assert(sizeof device->name == sizeof properties.name);
    memcpy(device->name, properties.name, sizeof device->name);
    device->stream = stream;
    return measure_clock(device);
}

Code locate(const gpulog_device* device, void* module, void** symbols) {
    Code code = module ? find_in_module(module, "gpulog_link", &symbols[0])
                       : GPULOG_RUNTIME_(GetSymbolAddress)(&symbols[0], gpulog_link);
    if (code != kSuccess) return code;
    code = module ? find_in_module(module, "gpulog_gate", &symbols[1])
                  : GPULOG_RUNTIME_(GetSymbolAddress)(&symbols[1], gpulog_gate);
    if (code != kSuccess || device->clock_scale == 0) return code;
    return copy(device, static_cast<u64*>(symbols[0]) + 2, &device->clock_scale, sizeof device->clock_scale);
}

/// What the library may ask of this unit, by the names of `gpulog_unit`.
namespace calls {

using Device = const gpulog_device*;

gpulog_status current_device(int* ordinal) { return own(GPULOG_RUNTIME_(GetDevice)(ordinal)); }

gpulog_status open(gpulog_device* device) {
    return on(device, [=] { return unit::open(device); });
}

gpulog_status close(Device device) {
    return on(device, [=] { return GPULOG_RUNTIME_(StreamDestroy)(static_cast<Stream>(device->stream)); });
}

gpulog_status map(Device device, void* host, std::size_t bytes) {
    return on(device, [=] { return GPULOG_RUNTIME_(HostRegister)(host, bytes, GPULOG_RUNTIME_(HostRegisterMapped)); });
}

gpulog_status mapped_at(Device device, void* host, void** address) {
    return on(device, [=] { return GPULOG_RUNTIME_(HostGetDevicePointer)(address, host, 0); });
}

gpulog_status unmap(Device device, void* host) {
    return on(device, [=] { return GPULOG_RUNTIME_(HostUnregister)(host); });
}

gpulog_status allocate(Device device, std::size_t bytes, void** address) {
    return on(device, [=] { return GPULOG_RUNTIME_(Malloc)(address, bytes); });
}

gpulog_status release(Device device, void* address) {
    return on(device, [=] { return GPULOG_RUNTIME_(Free)(address); });
}

gpulog_status copy(Device device, void* to, const void* from, std::size_t bytes) {
    return on(device, [=] { return unit::copy(device, to, from, bytes); });
}

gpulog_status wait(Device device, void* const* stream) {
    return on(device, [=] {
        if (stream) return GPULOG_RUNTIME_(StreamSynchronize)(static_cast<Stream>(*stream));
        return GPULOG_RUNTIME_(DeviceSynchronize)();
    });
}

gpulog_status locate(Device device, void* module, void** symbols) {
    return on(device, [=] { return unit::locate(device, module, symbols); });
}

gpulog_status last_error(bool take) {
    return status_of(take ? GPULOG_RUNTIME_(GetLastError)() : GPULOG_RUNTIME_(PeekAtLastError)());
}

}  // namespace calls

constexpr gpulog_unit kUnit = {kVendor,         wire::kVersion, calls::current_device, calls::open,
                               calls::close,    calls::map,     calls::mapped_at,      calls::unmap,
                               calls::allocate, calls::release, calls::copy,           calls::wait,
                               calls::locate,   calls::last_error};

/// Where the program does not link the library, it does nothing.
struct UnitEntry {
    UnitEntry() {
        if (gpulog_unit_add) gpulog_unit_add(&kUnit, __BASE_FILE__);
    }
    ~UnitEntry() {
        if (gpulog_unit_remove) gpulog_unit_remove(&kUnit);
    }
} const unit_entry;

[[maybe_unused]] const gpulog_unit* here() { return &kUnit; }

}  // namespace
}  // namespace gpulog::detail::unit
#endif
