"""Programs for the mock driver: `failing_kernels.py SCENE`."""

import contextlib
import ctypes
import os
import sys

import tinycuda

# The mock maps no memory for an allocation of this size, and never returns its address again.
LARGE = 64 << 20


def launch(kernel, *values, stream=None):
    arguments = (ctypes.POINTER(ctypes.c_uint64) * len(values))(*(ctypes.pointer(ctypes.c_uint64(v)) for v in values))
    tinycuda.call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, None)


def assertion():
    tinycuda.launch("hello")
    tinycuda.launch("triton_like", 0, threads=32)
    tinycuda.launch("check_index", 1)


def write_to_freed_memory():
    """It also writes the driver's entry to the file that `GPULOG_KMSG` puts in place of the kernel log."""
    tinycuda.launch("hello")
    module = tinycuda.handle("cuModuleLoad", f"{os.environ['IMAGES']}/kernels.cubin".encode())
    scatter = tinycuda.handle("cuModuleGetFunction", module, b"_Z7scatterIfEvPT_l")
    address = tinycuda.handle("cuMemAlloc_v2", ctypes.c_size_t(LARGE)).value
    tinycuda.call("cuMemFree_v2", ctypes.c_uint64(address))
    with open(os.environ["GPULOG_KMSG"], "a") as log:
        log.write(
            f"4,1,1,-;NVRM: Xid (PCI:0000:00:00): 31, pid={os.getpid()}, name=python, Ch 00000008, intr 00000000. "
            f"MMU Fault: ENGINE GRAPHICS GPCCLIENT_T1_0 faulted @ {address >> 32:#x}_{address & 0xFFFFF000:08x}. "
            "Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_WRITE\n"
        )
    launch(scatter, address, 4096)


def fault_in_a_graph():
    kernels, stream, graph = tinycuda.start()[1], tinycuda.handle("cuStreamCreate", 1), ctypes.c_void_p()
    tinycuda.call("cuStreamBeginCapture_v2", stream, 0)
    for name in ["hello", "stray", "hello"]:
        launch(kernels[name], 0, stream=stream)
    tinycuda.call("cuStreamEndCapture", stream, ctypes.byref(graph))
    tinycuda.call("cuGraphLaunch", tinycuda.handle("cuGraphInstantiateWithFlags", graph, ctypes.c_uint64(0)), stream)


with contextlib.suppress(tinycuda.CudaError):
    globals()[sys.argv[1]]()
    tinycuda.synchronize()
