"""Keeps PyTorch's current stream busy.

`torch.cuda._sleep` is not bounded on a shared GPU. It waits on `clock64()`, which an illegal address in any process
sets back to zero.
"""

import triton
import triton.language as tl


@triton.jit
def spin(nanoseconds: tl.constexpr):
    began = tl.extra.cuda.globaltimer()
    while tl.extra.cuda.globaltimer() - began < nanoseconds:
        pass


def keep_busy(*, milliseconds):
    spin[(1,)](milliseconds * 1_000_000, num_warps=1)
