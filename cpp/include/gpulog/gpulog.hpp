// gpulog for CUDA C++, HIP and plain C++17: messages and exceptions out of kernels. docs/reference/cpp.md is the guide.
//
// - kernels.hpp defines the macros and everything that they need.
// - host/logger, host/event and host/error define `Logger`, `Event` and `Error`. host/launch explains rejected
//   launches.
// - host/failure creates an `Error` for a failure in host code, and creates a user's exception from an `Error`.
#ifndef GPULOG_HPP
#define GPULOG_HPP

#include "kernels.hpp"

#ifdef GPULOG_HOSTED_
// clang-format off
#include "host/event.hpp"
#include "host/error.hpp"
#include "host/failure.hpp"
#include "host/logger.hpp"
#include "host/launch.hpp"
// clang-format on
#endif

#endif  // GPULOG_HPP
