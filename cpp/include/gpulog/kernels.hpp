// Only gpulog's macros, for a file that has only kernels. It compiles much faster than <gpulog/gpulog.hpp>, which
// adds `Logger`, `Event` and `Error`. docs/reference/cpp.md is the guide.
//
// The parts, in the order that data flows:
// - device/macros and device/fields define the macros, which call device/call in device code and host/call in host
//   code.
// - device/plan checks a format and its arguments. It works with device/format and device/arguments for `printf`
//   syntax, and with device/braces for `{}` syntax. device/refusals has the compile errors.
// - device/choice, device/composites, device/converted and device/shown handle the types that `{}` accepts.
// - device/site describes a macro call, device/kernel_name finds a kernel's name, and device/message encodes a message.
// - device/writer and device/failure write to the ring, using device/nvidia, or device/amd and device/wave.
// - host/unit and host/exceptions register each translation unit with the library, whose interface is gpulog.h.
//
// Names in `gpulog::detail`, and macros that end with an underscore, are internal and may change.
#ifndef GPULOG_DEVICE_HPP
#define GPULOG_DEVICE_HPP

#ifndef __CUDACC_RTC__
#ifndef __HIPCC_RTC__
#define GPULOG_HOSTED_ 1
#endif
#endif

#ifdef GPULOG_HOSTED_
#if __cplusplus < 201703L
#error "gpulog needs C++17: pass -std=c++17 or newer"
#endif

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#elif defined(__CUDACC__)
#include <cuda_runtime.h>
#else
// So that one source serves every compiler.
#ifndef __host__
#define __host__
#endif
#ifndef __device__
#define __device__
#endif
#endif

#include <stdio.h>
#include <string.h>

#include "gpulog.h"
#endif

// clang-format off
#include "device/compiler.hpp"
#include "device/protocol.hpp"
#include "device/message.hpp"
#include "device/plan.hpp"
#include "device/arguments.hpp"
#include "device/format.hpp"
#include "device/shown.hpp"
#include "device/converted.hpp"
#include "device/composites.hpp"
#include "device/choice.hpp"
#include "device/braces.hpp"
#include "device/refusals.hpp"
#include "device/site.hpp"
#include "device/kernel_name.hpp"
#include "device/writer.hpp"
#include "device/failure.hpp"
#include "device/symbols.hpp"
#include "device/nvidia.hpp"
#include "device/wave.hpp"
#include "device/amd.hpp"
#ifdef GPULOG_HOSTED_
#include "host/exceptions.hpp"
#include "host/call.hpp"
#include "host/unit.hpp"
#endif
#include "device/call.hpp"
#include "device/macros.hpp"
#include "device/fields.hpp"
// clang-format on

#endif  // GPULOG_DEVICE_HPP
