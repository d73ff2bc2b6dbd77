"""Times steps of PyTorch models. It knows nothing of gpulog.

The arguments name the steps to prepare. Then each line of stdin names one, and gets its microseconds on stdout.
If "anomaly" follows the name, the step runs in PyTorch's anomaly mode. That mode and "slow" take shorter samples.
"""

import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

Step = Callable[[], object]

# The sizes of GPT-2, and the tokens that its cache holds.
WIDTH, HEADS, LAYERS, WORDS, CONTEXT = 768, 12, 12, 50_257, 256


def training(width: int, tokens: int) -> Step:
    layer = nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True)
    model = nn.Sequential(nn.Embedding(1000, width), nn.TransformerEncoder(layer, 6), nn.Linear(width, 1000)).cuda()
    optimizer, text = torch.optim.AdamW(model.parameters()), torch.randint(1000, (16, tokens), device="cuda")

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            nn.functional.cross_entropy(model(text).flatten(0, 1), text.flatten()).backward()
        optimizer.step()

    return step


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.inputs, self.output = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.register_buffer("keys", torch.zeros(1, HEADS, CONTEXT, WIDTH // HEADS))
        self.register_buffer("values", torch.zeros(1, HEADS, CONTEXT, WIDTH // HEADS))

    def forward(self, x: Tensor, position: Tensor, is_seen: Tensor) -> Tensor:
        query, key, value = self.inputs(x).view(3, 1, HEADS, 1, -1)
        self.keys.index_copy_(2, position, key)
        self.values.index_copy_(2, position, value)
        mixed = nn.functional.scaled_dot_product_attention(query, self.keys, self.values, is_seen)
        return self.output(mixed.reshape(1, WIDTH))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(WIDTH), Attention()
        up, down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.LayerNorm(WIDTH), up, nn.GELU("tanh"), down)

    def forward(self, x: Tensor, position: Tensor, is_seen: Tensor) -> Tensor:
        x = x + self.attention(self.norm(x), position, is_seen)
        return x + self.mlp(x)


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(WORDS, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WORDS, bias=False))

    def forward(self, token: Tensor, position: Tensor) -> Tensor:
        is_seen = (torch.arange(CONTEXT, device=token.device) <= position).view(1, 1, 1, CONTEXT)
        x = self.words(token) + self.positions(position)
        for block in self.blocks:
            x = block(x, position, is_seen)
        return self.head(x)


def decoding() -> Step:
    model = Decoder().to("cuda", torch.bfloat16)
    token, position = torch.zeros(1, dtype=torch.long, device="cuda"), torch.zeros(1, dtype=torch.long, device="cuda")

    @torch.no_grad()
    def step() -> None:
        token.copy_(model(token, position).argmax(-1))
        position.add_(1).remainder_(CONTEXT)

    return step


def as_graph(step: Step) -> Step:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        step()
    # The graph uses tensors that only `step` keeps alive.
    return lambda: (graph.replay(), step)


# How to make each step, and how many of them make a sample.
STEPS: dict[str, tuple[Callable[[], Step], int]] = {
    "run_train": (lambda: training(1024, 1024), 5),
    "run_train_small": (lambda: training(64, 16), 5),
    "run_decode": (decoding, 20),
    "run_graph": (lambda: as_graph(decoding()), 50),
}


def microseconds(step: Step, count: int) -> float:
    # Another process has had the GPU and the caches.
    step()
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) * 1e6 / count


def main() -> None:
    steps = {name: STEPS[name][0]() for name in sys.argv[1:]}
    for step in steps.values():
        microseconds(step, 2)
    for name, *mode in map(str.split, sys.stdin):
        with torch.autograd.set_detect_anomaly(mode == ["anomaly"]):
            print(microseconds(steps[name], 2 if mode else STEPS[name][1]), flush=True)


main()
