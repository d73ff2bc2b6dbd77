"""A framework in a few lines, over the driver or its mock. Like the real ones, importing it loads the driver."""

import ctypes
import functools
import os

driver = ctypes.CDLL("libcuda.so.1")


class CudaError(RuntimeError):
    pass


def call(function, *arguments):
    if code := getattr(driver, function)(*arguments):
        raise CudaError(f"error {code}")


def handle(function, *arguments):
    made = ctypes.c_void_p()
    call(function, ctypes.byref(made), *arguments)
    return made


@functools.cache
def start():
    """Every kernel is looked up at once, since loading one waits for those that run."""
    call("cuInit", 0)
    context = handle("cuDevicePrimaryCtxRetain", 0)
    call("cuCtxPushCurrent_v2", context)
    module = handle("cuModuleLoad", f"{os.environ['IMAGES']}/kernels.cubin".encode())
    names = ["hello", "goodbye", "check_index", "stall", "stray", "triton_like"]
    return context, {name: handle("cuModuleGetFunction", module, name.encode()) for name in names}


def launch(kernel, argument=0, blocks=1, threads=2):
    """One of `tests/capture/programs/kernels.cu`."""
    context, kernels = start()
    call("cuCtxPushCurrent_v2", context)
    arguments = ctypes.pointer(ctypes.pointer(ctypes.c_uint(argument)))
    call("cuLaunchKernel", kernels[kernel], blocks, 1, 1, threads, 1, 1, 0, None, arguments, None)


def synchronize():
    call("cuCtxSynchronize")
