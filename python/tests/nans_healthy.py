"""Healthy models, for which `--nans` must report nothing and change no bit."""

import hashlib
import os

from nans_forks import DEVICE, case, dirty_memory, main, torch
from transformers import (
    BertConfig,
    BertForMaskedLM,
    GPT2Config,
    GPT2LMHeadModel,
    LlamaConfig,
    LlamaForCausalLM,
    MixtralConfig,
    MixtralForCausalLM,
    ResNetConfig,
    ResNetForImageClassification,
    T5Config,
    T5ForConditionalGeneration,
    logging,
)

logging.set_verbosity_error()
os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
SIZES = {"vocab_size": 96, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
DECODER = {**SIZES, "intermediate_size": 128, "num_key_value_heads": 1, "pad_token_id": 0}


def digest(tensors):
    """It fails for a NaN, which would mean that the case is not healthy."""
    tensors = [tensor.detach().float().cpu() for tensor in tensors]
    assert all(tensor.isfinite().all() for tensor in tensors)
    return hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in tensors)).hexdigest()


def text(*, is_padded=True):
    """No length is a multiple of a kernel's tile, and no token comes twice, so that atomics add in no order."""
    tokens = 3 + torch.randperm(93)[:63].view(3, 21)
    mask = torch.arange(21) < torch.tensor([[21], [13], [5]] if is_padded else [[21]] * 3)
    return {"input_ids": tokens, "attention_mask": mask.long(), "labels": tokens.masked_fill(~mask, -100)}


def train(model, batch, dtype=None, steps=2, **options):
    scaler = torch.amp.GradScaler(DEVICE, 2.0**22, enabled=dtype == torch.float16)
    optimizer = torch.optim.AdamW(model.train().parameters(), **options)
    for _ in range(steps):
        dirty_memory()
        optimizer.zero_grad()
        with torch.autocast(DEVICE, dtype, enabled=dtype is not None):
            loss = model(**batch()).loss
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
    # Some steps have overflowed, and some have not.
    assert dtype != torch.float16 or 2.0 ** (22 - steps) < scaler.get_scale() < 2.0**22, scaler.get_scale()
    return digest([loss, *model.parameters()])


@case()
def gpt2_with_a_scaler_and_checkpoints():
    model = GPT2LMHeadModel(GPT2Config(**SIZES, bos_token_id=1, eos_token_id=2))
    model.gradient_checkpointing_enable()
    return train(model, text, torch.float16, steps=10)


@case()
def llama_with_padding_and_generation():
    model = LlamaForCausalLM(LlamaConfig(**DECODER))
    model.gradient_checkpointing_enable({"use_reentrant": True})
    trained = [
        train(model, text, torch.bfloat16, fused=True),
        train(model, lambda: text(is_padded=False), torch.bfloat16),
    ]
    # Generation pads on the left, where a row of the mask hides every token.
    prompt = {name: value.flip(1) for name, value in text().items() if name != "labels"}
    model = model.eval().bfloat16()
    for cache in "dynamic", "static":
        options = {"do_sample": True, "top_k": 5, "top_p": 0.9, "cache_implementation": cache, "disable_compile": True}
        trained.append(digest([model.generate(**prompt, max_new_tokens=4, **options)]))
    return trained


@case()
def bert_t5_and_mixtral():
    bert = BertForMaskedLM(BertConfig(**SIZES, intermediate_size=128, attn_implementation="eager"))
    t5 = T5ForConditionalGeneration(T5Config(**SIZES, d_kv=32, d_ff=128, decoder_start_token_id=0))
    mixtral = MixtralForCausalLM(MixtralConfig(**DECODER, num_local_experts=4)).bfloat16()
    # Their gradients are added up by atomics, so only their first losses are the same in every run.
    losses = [model(**text()).loss for model in (bert, t5, mixtral)]
    train(bert, text, torch.float16, steps=10, foreach=True), train(t5, text), train(mixtral, text)
    return digest(losses[:2])


@case()
def resnet():
    torch.backends.cudnn.deterministic = True
    model = ResNetForImageClassification(ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1]))
    images = {"pixel_values": torch.randn(4, 3, 32, 32), "labels": torch.tensor([0, 1, 1, 0])}
    return train(model, lambda: images, torch.float16, steps=12), digest([model.eval()(**images).logits])


@case(only="cuda")
def llama_in_a_graph():
    model, tokens = LlamaForCausalLM(LlamaConfig(**DECODER)).bfloat16(), text()["input_ids"]
    optimizer, graph = torch.optim.AdamW(model.parameters(), capturable=True), torch.cuda.CUDAGraph()
    mask = torch.ones(3, 1, 21, 21, dtype=torch.bool).tril()

    def step():
        optimizer.zero_grad()
        model(tokens, mask, labels=tokens, use_cache=False).loss.backward()
        optimizer.step()

    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        step()
    for _ in range(3):
        graph.replay()
    return digest(model.parameters())


@case(only="cuda")
def gpt2_with_a_compiled_block():
    model = GPT2LMHeadModel(GPT2Config(**SIZES, bos_token_id=1, eos_token_id=2, use_cache=False))
    model.transformer.h[1].compile(fullgraph=True)
    train(model, text, torch.float16, steps=10)
    # Inductor chooses among kernels by their times, so its results can differ between any two runs.
    return torch._dynamo.utils.counters["stats"]["unique_graphs"]


main(compare=True)
