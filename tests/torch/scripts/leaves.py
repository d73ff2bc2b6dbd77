"""Which calls are kept with no observer. Some of PyTorch's kernels are replaced, to look from inside them."""

import warnings

import torch
from probe import library
from torch.testing._internal.two_tensor import TwoTensor

warnings.simplefilter("ignore")
library.observe_only()
aten, seen = torch.library.Library("aten", "IMPL"), []


def look(first, *_):
    seen.append(library.running().decode())
    return first.clone()


for name in ["mm", "gather"]:
    aten.impl(name, look, "CPU")


def seen_in(work):
    seen.clear()
    work()
    assert not library.running()
    return set(seen)


x = torch.ones(2, 2, requires_grad=True)
assert seen_in(lambda: x @ x) == {"aten::matmul"}
assert seen_in((x @ x).sum().backward) == {"aten::mm MmBackward0"}
assert seen_in(lambda: x.take_along_dim(torch.zeros(2, 2).long(), 0)) == {"aten::gather aten::take_along_dim"}
pair = TwoTensor(x.detach(), x.detach())
# Some releases put a region around `__torch_dispatch__`.
[chain] = seen_in(lambda: pair @ pair)
assert [name for name in chain.split() if name.startswith("aten::")] == ["aten::mm", "aten::mm", "aten::matmul"], chain
