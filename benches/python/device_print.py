"""The program of `captured_triton_text`, which knows nothing of gpulog: `device_print.py ROW SAMPLES`.

It answers as `benches/cpp/unchanged.cu` does. On stderr it writes how many lines it prints, and then each sample.
"""

import ctypes
import sys
import time

import torch
import triton
import triton.language as tl

PROGRAMS, SIDE = 512, 32
LINES = PROGRAMS * SIDE * SIDE


@triton.jit
def print_tile(scores: tl.tensor, SIDE: tl.constexpr) -> None:
    rows, columns = tl.arange(0, SIDE)[:, None], tl.arange(0, SIDE)[None, :]
    tl.device_print("scores", tl.load(scores + (tl.program_id(0) * SIDE + rows) * SIDE + columns))


def main() -> None:
    samples = int(sys.argv[2])
    # The vendor's printf gets a buffer that holds everything.
    triton.runtime.driver.active.utils.set_printf_fifo_size(1 << 30)
    scores, flush = torch.randn(LINES).cuda(), ctypes.CDLL(None).fflush
    print(LINES * (samples + 1), file=sys.stderr)
    # The first round compiles the kernel.
    for round in range(samples + 1):
        began = time.perf_counter()
        print_tile[(PROGRAMS,)](scores, SIDE)
        torch.cuda.synchronize()
        flush(None)
        if round != 0:
            print(LINES / (time.perf_counter() - began), file=sys.stderr)


main()
