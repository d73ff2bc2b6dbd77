"""Trains small models in several ways, and prints a digest of each result's bits.

python training_digests.py DEVICE
"""

import hashlib
import os
import sys
import tempfile

DEVICE = sys.argv[1]
os.environ |= {"CUBLAS_WORKSPACE_CONFIG": ":4096:8", "TORCHINDUCTOR_COMPILE_THREADS": "1"}

import torch  # noqa: E402
import transformers  # noqa: E402
from torch._dynamo.utils import counters  # noqa: E402

if DEVICE == "cpu":
    # Operators are observed once CUDA starts.
    import tinycuda

    tinycuda.start()
    torch.set_num_threads(1)
torch.use_deterministic_algorithms(True)
transformers.logging.set_verbosity_error()
SHARED = {"vocab_size": 100, "use_cache": False, "attn_implementation": "eager"}


def gpt2():
    torch.manual_seed(1)
    config = transformers.GPT2Config(n_embd=32, n_layer=2, n_head=2, n_positions=16, **SHARED)
    return transformers.GPT2LMHeadModel(config).to(DEVICE)


def llama():
    torch.manual_seed(2)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, **SHARED)).to(DEVICE)


def show(name, tensors):
    digest = hashlib.sha256()
    for tensor in [*tensors, torch.rand(4, device=DEVICE), torch.rand(4)]:
        assert tensor.isfinite().all(), name
        digest.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy().tobytes())
    print(name, digest.hexdigest(), flush=True)


def batches():
    return torch.randint(100, (3, 4, 16))


def train(name, model, data, autocast=False):
    optimizer, losses = torch.optim.AdamW(model.parameters(), foreach=True), []
    for batch in data:
        batch = batch.to(DEVICE)
        with torch.autocast(DEVICE, torch.bfloat16, enabled=autocast):
            losses.append(model(batch, labels=batch).loss)
        losses[-1].backward()
        optimizer.step()
        optimizer.zero_grad()
    show(name, [*losses, *model.parameters()])


class Noisy(torch.utils.data.Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, index):
        return (torch.randint(50, (16,)) + index).roll(3)


train("autocast", gpt2(), batches(), autocast=True)

for reentrant in (True, False):
    model = gpt2()
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    train(f"checkpoint-{reentrant}", model, batches())

train("loader", llama(), torch.utils.data.DataLoader(Noisy(), 4, num_workers=2, multiprocessing_context="fork"))

with torch.inference_mode():
    show("sampling", [llama().generate(batches()[0].to(DEVICE), do_sample=True, max_new_tokens=4)])

with tempfile.TemporaryDirectory() as folder:
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    backend = "gloo" if DEVICE == "cpu" else "nccl"
    torch.distributed.init_process_group(backend, init_method=f"file://{folder}/store", rank=0, world_size=1)
    train("ddp", torch.nn.parallel.DistributedDataParallel(llama()), batches())
    torch.distributed.destroy_process_group()

# With `fullgraph`, a graph break is an error.
torch._dynamo.config.error_on_recompile = True
train("compiled", torch.compile(llama(), backend="aot_eager", fullgraph=True), batches())
gated = torch.compile(lambda x: x.sin() * x, backend="aot_eager" if DEVICE == "cpu" else "inductor", dynamic=True)
show("dynamic", [gated(torch.randn(size, device=DEVICE)) for size in (5, 9)])
print("graphs", counters["stats"]["unique_graphs"], "breaks", sum(counters["graph_break"].values()))
