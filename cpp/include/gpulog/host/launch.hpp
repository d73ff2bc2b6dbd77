// Explains a rejected launch from the attributes of its kernel and its device.

#ifdef GPULOG_FOR_GPU_
namespace gpulog::detail::unit {
namespace {

struct KernelLimits {
    int registers = 0, threads = 0, static_shared_bytes = 0, dynamic_shared_bytes = 0;
};

template <class... A>
Code ask(void (*kernel)(A...), KernelLimits& limits) {
    GPULOG_RUNTIME_(FuncAttributes) found{};
    const Code code = GPULOG_RUNTIME_(FuncGetAttributes)(&found, reinterpret_cast<const void*>(kernel));
    limits = {found.numRegs, found.maxThreadsPerBlock, int(found.sharedSizeBytes), found.maxDynamicSharedSizeBytes};
    return code;
}

#ifndef __HIP__
[[maybe_unused]] Code ask(cudaFunction_t kernel, KernelLimits& limits) {
    // The driver's numbers for these attributes.
    const std::pair<int*, int> wanted[] = {{&limits.threads, 0},
                                           {&limits.static_shared_bytes, 1},
                                           {&limits.registers, 4},
                                           {&limits.dynamic_shared_bytes, 8}};
    for (const auto& [value, attribute] : wanted) {
        if (const Code code = call_driver("cuFuncGetAttribute", value, attribute, kernel); code != kSuccess)
            return code;
    }
    return kSuccess;
}
#endif

[[maybe_unused]] Code ask_device(gpulog_launch& launch) {
#ifdef __HIP__
#define GPULOG_LIMIT_(name) hipDeviceAttributeMax##name
    const auto shared = hipDeviceAttributeMaxSharedMemoryPerBlock;
#else
#define GPULOG_LIMIT_(name) cudaDevAttrMax##name
    const auto shared = cudaDevAttrMaxSharedMemoryPerBlockOptin;
#endif
    int ordinal = 0;
    Code code = GPULOG_RUNTIME_(GetDevice)(&ordinal);
    const auto get = [&](auto attribute) {
        int value = 0;
        if (code == kSuccess) code = GPULOG_RUNTIME_(DeviceGetAttribute)(&value, attribute, ordinal);
        return u32(value);
    };
    const u32 grid[] = {get(GPULOG_LIMIT_(GridDimX)), get(GPULOG_LIMIT_(GridDimY)), get(GPULOG_LIMIT_(GridDimZ))};
    const u32 block[] = {get(GPULOG_LIMIT_(BlockDimX)), get(GPULOG_LIMIT_(BlockDimY)), get(GPULOG_LIMIT_(BlockDimZ))};
    memcpy(launch.device_grid, grid, sizeof grid);
    memcpy(launch.device_block, block, sizeof block);
    launch.device_threads = get(GPULOG_LIMIT_(ThreadsPerBlock));
    launch.device_registers = kVendor == GPULOG_VENDOR_NVIDIA ? get(GPULOG_LIMIT_(RegistersPerBlock)) : 0;
    launch.device_shared_bytes = get(shared);
#undef GPULOG_LIMIT_
    return code;
}

template <class Kernel>
gpulog_error* explain(const gpulog_status* refusal, Kernel kernel, Dim grid, Dim block, std::size_t shared_bytes) {
    KernelLimits limits;
    const Code asked = ask(kernel, limits);
    gpulog_launch launch{};
    launch.asked = own(asked != kSuccess ? asked : ask_device(launch));
    const u32 sides[2][3] = {{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}};
    memcpy(launch.grid, sides[0], sizeof launch.grid);
    memcpy(launch.block, sides[1], sizeof launch.block);
    launch.shared_bytes = shared_bytes;
    launch.kernel_registers = u32(limits.registers);
    launch.kernel_threads = u32(limits.threads);
    launch.kernel_static_shared_bytes = u32(limits.static_shared_bytes);
    launch.kernel_dynamic_shared_bytes = u32(limits.dynamic_shared_bytes);
    return gpulog_launch_explain(&launch, refusal);
}

}  // namespace
}  // namespace gpulog::detail::unit

namespace gpulog {

/// Throws an `Error` if a launch on the current device would be rejected because of its registers, block size, grid
/// size or shared memory. The error shows the requested numbers and what would fit. `kernel` is a `__global__` function
/// or a `CUfunction`.
template <class Kernel>
static void check_launch(Kernel kernel, Dim grid, Dim block, std::size_t shared_bytes = 0) {
    detail::throw_if(detail::unit::explain(nullptr, kernel, grid, block, shared_bytes));
}

/// Returns an `Error` that explains why a launch was rejected with `code`, an error code from the runtime or the
/// driver. If gpulog cannot find the cause, the error says so and includes the runtime's message.
template <class Code, class Kernel>
[[nodiscard]] static Error explain_launch(Code code, Kernel kernel, Dim grid, Dim block, std::size_t shared_bytes = 0) {
    const gpulog_status refusal = detail::unit::status_of(detail::unit::Code(code));
    const detail::OwnedError error(detail::unit::explain(&refusal, kernel, grid, block, shared_bytes));
    return detail::Errors::from_library(*error);
}

}  // namespace gpulog
#endif
