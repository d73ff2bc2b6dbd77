"""Calls of PyTorch's operators with one value that is good or bad, and what gpulog has to say of the bad one.

`tests/torch` runs them on the CPU, and `operator_scenes.py` on a GPU.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F

INDEX, CLASS, PROBABILITY = "an index out of range", "a class out of range", "an invalid probability"
NO_NEGATIVE = "this operator does not accept a negative index, and"


class Case(NamedTuple):
    operator: str
    problem: str
    text: str
    call: Callable
    good: float
    bad: float


def cases(device):
    def tensor(values, dtype=None):
        return torch.tensor(values, dtype=dtype, device=device)

    def ones(*shape, dtype=None):
        return torch.ones(shape, dtype=dtype, device=device)

    def indexing(operator, text, call, good, bad):
        return Case(operator, INDEX, text, call, good, bad)

    def along(operator, call, negatives):
        """The index runs along the 5 columns of a matrix."""
        size = "dimension 1 of self has size 5"
        yield indexing(operator, f"index[1] is 5, but {size}", lambda i: call(ones(2, 5), tensor([0, i])), 4, 5)
        good, bad, rule = (-5, -6, size) if negatives else (0, -1, f"{NO_NEGATIVE} {size}")
        yield indexing(
            operator, f"index[1] is {bad}, but {rule}", lambda i: call(ones(2, 5), tensor([0, i])), good, bad
        )

    def scattering(operator, call):
        text = f"index[1, 0] is -1, but {NO_NEGATIVE} dimension 1 of self has size 5"
        return indexing(operator, text, lambda i: call(ones(2, 5), tensor([[0], [i]]).expand(2, 3)), 4, -1)

    def subscript(text, call, good, bad, operator="index"):
        return indexing(operator, text, lambda i: call(ones(3, 4, 5), i), good, bad)

    def assign(x, i):
        x[:, tensor([0, i])] = 2.0

    def ten_classes(operator, where, call):
        return Case(operator, CLASS, f"{where} is 10, but there are 10 classes, numbered from 0", call, 9, 10)

    def probability(operator, text, call, bad):
        return Case(operator, PROBABILITY, f"{text}, but it must be from 0 to 1", call, 1.0, bad)

    def sampling(text, call, good, bad):
        return Case("multinomial", PROBABILITY, text, call, good, bad)

    rows, weight = "weight has 7 rows", "but it must be finite, and not negative"
    # A program can't go on after these on a GPU, since their next kernels would use the bad value as an address.
    only_on_cpu = [
        indexing(
            "embedding_renorm_",
            "indices[0] is -8, but self has 7 rows",
            lambda i: torch.embedding_renorm_(ones(7, 8), tensor([i]), 1.0, 2.0),
            -7,
            -8,
        ),
        Case(
            "embedding_bag",
            "an offset out of range",
            "offsets[1] is 3, but indices has 2 elements",
            lambda offset: F.embedding_bag(tensor([0, 1]), ones(7, 8), tensor([0, offset])),
            2,
            3,
        ),
    ]
    return [
        *(only_on_cpu if device == "cpu" else []),
        indexing(
            "embedding",
            f"indices[1, 0] is 7, but {rows}",
            lambda i: F.embedding(tensor([[9, 0, 9, i], [9, 1, 9, 2]], torch.int32).t()[1::2], ones(7, 8)),
            6,
            7,
        ),
        indexing(
            "embedding",
            f"indices[299999] is -1, but {NO_NEGATIVE} {rows}",
            lambda i: F.embedding(tensor([0] * 299999 + [i]), ones(7, 1)),
            0,
            -1,
        ),
        indexing(
            "embedding_bag",
            f"indices[2] is 7, but {rows}",
            lambda i: F.embedding_bag(tensor([0, 1, i]), ones(7, 8), tensor([0, 1])),
            6,
            7,
        ),
        subscript("indices[0][1] is -4, but dimension 0 of self has size 3", lambda x, i: x[tensor([0, i])], -3, -4),
        subscript("indices[2][1] is 5, but dimension 2 of self has size 5", lambda x, i: x[:, :, [0, i]], 4, 5),
        subscript(
            "indices[0][1, 0] is 3, but dimension 0 of self has size 3",
            lambda x, i: x[torch.tensor([[0], [i]]), torch.tensor([0, 1, 2])],
            2,
            3,
        ),
        subscript(
            "indices[1][0] is 5, but dimension 2 of self has size 5",
            lambda x, i: torch.ops.aten.index(x, [ones(3, 4, dtype=torch.bool), tensor([i])]),
            4,
            5,
        ),
        subscript("indices[1][1] is 4, but dimension 1 of self has size 4", assign, -4, 4, "index_put_"),
        subscript(
            "indices[0][1] is 3, but dimension 0 of self has size 3",
            lambda x, i: x.index_put((tensor([0, i]),), ones(1), accumulate=True),
            -3,
            3,
            "index_put",
        ),
        *along("index_select", lambda x, index: x.index_select(-1, index), negatives=False),
        *along("index_add", lambda x, index: x.index_add(1, index, ones(2, 2)), negatives=False),
        *along("index_copy_", lambda x, index: x.index_copy_(1, index, ones(2, 2)), negatives=False),
        *along("index_fill_", lambda x, index: x.index_fill_(1, index, 2.0), negatives=True),
        indexing("take", "index[0] is -11, but self has 10 elements", lambda i: ones(2, 5).take(tensor([i])), -10, -11),
        scattering("gather", lambda x, index: x.gather(1, index)),
        scattering("scatter_", lambda x, index: x.scatter_(1, index, 2.0)),
        scattering("scatter_add", lambda x, index: x.scatter_add(1, index, ones(2, 3))),
        scattering("scatter_reduce", lambda x, index: x.scatter_reduce(1, index, ones(2, 3), "amax")),
        ten_classes("one_hot", "self[1]", lambda c: F.one_hot(tensor([0, c]), 10)),
        ten_classes("cross_entropy_loss", "target[2]", lambda c: F.cross_entropy(ones(3, 10), tensor([-100, 0, c]))),
        ten_classes(
            "cross_entropy_loss",
            "target[0, 1, 0]",
            lambda c: F.cross_entropy(ones(1, 10, 2, 2), tensor([[[255, 0], [c, 1]]]), ignore_index=255),
        ),
        Case(
            "nll_loss_nd",
            CLASS,
            "target[1] is -1, but a class can't be negative, and ignore_index is -100",
            lambda c: F.nll_loss(ones(2, 10), tensor([0, c]), reduction="none"),
            -100,
            -1,
        ),
        ten_classes("multi_margin_loss", "target[1]", lambda c: F.multi_margin_loss(ones(2, 10), tensor([0, c]))),
        probability(
            "binary_cross_entropy",
            "self[1] is nan",
            lambda p: F.binary_cross_entropy(tensor([0, p]), ones(2)),
            math.nan,
        ),
        probability(
            "binary_cross_entropy",
            "target[1] is 255.0",
            lambda p: F.binary_cross_entropy(ones(2, dtype=torch.half), tensor([0, p], torch.half)),
            255.0,
        ),
        probability("bernoulli", "self[1] is -0.5", lambda p: torch.bernoulli(tensor([0, p], torch.bfloat16)), -0.5),
        probability("bernoulli_", "p[1] is 1.1", lambda p: ones(3, 2).bernoulli_(tensor([0, p], torch.double)), 1.1),
        sampling(f"self[1, 0] is inf, {weight}", lambda p: tensor([[1, 0], [p, 1]]).multinomial(1), 5.0, math.inf),
        sampling(f"self[1] is -0.25, {weight}", lambda p: tensor([1, p, 1]).multinomial(2), 0.0, -0.25),
        sampling(
            "self[1] is all zeros, but some probability must be above 0",
            lambda p: tensor([[1, 0], [0, p]]).multinomial(1),
            0.5,
            0.0,
        ),
    ]
