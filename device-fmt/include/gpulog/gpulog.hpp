// gpulog for CUDA C++, HIP and plain C++17: messages and exceptions out of kernels. docs/cpp.md is the guide.
//
// In the order that data flows:
// - device/macros, then device/call or host/call: what users write, and what it calls on either side.
// - device/format, device/arguments, device/site: a format's check, and a site's entry and words.
// - device/writer, device/failure: from words to the ring, over device/nvidia or device/amd and device/wave.
// - host/unit, host/exceptions: what each translation unit tells the library, whose interface is gpulog.h.
// - host/logger, host/event, host/error, host/launch: what a program holds and gets back.
//
// Include only this file. What is in `gpulog::detail`, and macros that end with an underscore, may change.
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
#include "device/arguments.hpp"
#include "device/format.hpp"
#include "device/site.hpp"
#include "device/writer.hpp"
#include "device/failure.hpp"
#include "device/symbols.hpp"
#include "device/nvidia.hpp"
#include "device/wave.hpp"
#include "device/amd.hpp"
#ifdef GPULOG_HOSTED_
#include "host/event.hpp"
#include "host/error.hpp"
#include "host/exceptions.hpp"
#include "host/call.hpp"
#include "host/unit.hpp"
#include "host/logger.hpp"
#include "host/launch.hpp"
#endif
#include "device/call.hpp"
#include "device/macros.hpp"
// clang-format on

#endif  // GPULOG_DEVICE_HPP
