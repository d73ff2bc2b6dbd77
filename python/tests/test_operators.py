"""`--operators` with real PyTorch: the bad value, and that observing changes no result."""

import os
import re
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def test_torch_bad_values_are_found(gpu, needs):
    needs("torch", "transformers")
    process = gpu.start("timeout", "-s", "KILL", "100", sys.executable, HERE / "operator_scenes.py")
    output, errors = process.communicate()
    print(output)
    assert re.search(r"^[1-9]\d* scenes, failed: \[\]$", output, re.MULTILINE), errors[-3000:]


def test_transformers_position_past_the_table_with_torch_imported_after_cuda_has_started(gpu, needs):
    needs("torch", "transformers")
    script = """
        import tinycuda
        tinycuda.start()
        import torch, transformers
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1)).cuda()
        model(torch.zeros(1, 1030, dtype=torch.long, device="cuda")).logits.cpu()
    """
    _, errors = gpu.run(script, status=1, before=["gpulog", "run", "--operators"])
    assert (
        "gpulog: `aten::embedding` in `transformer.wpe` got an index out of range\n"
        "gpulog:   indices[0, 1024] is 1024, but weight has 1024 rows\n"
        "gpulog:   indices: int64 [1, 1030]; weight: float32 [1024, 768]\n"
    ) in errors, errors[:5000]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_transformers_train_to_the_same_bits_with_each_flag(machine, needs, device):
    needs("torch", "transformers")
    if ("GPU_IMAGES" in os.environ) != (device == "cuda"):
        pytest.skip("no GPU" if device == "cuda" else "a GPU adds nothing to it")
    script = [sys.executable, HERE / "training_digests.py", device]
    commands = [script, ["gpulog", "run", "--operators", *script], ["gpulog", "run", "--nans", *script]]
    processes = [machine.start("timeout", "-s", "KILL", "200", *command) for command in commands]
    results = [process.communicate() for process in processes]
    for process, (output, errors) in zip(processes, results, strict=True):
        assert process.returncode == 0 and "gpulog: " not in errors, (process.args, output, errors[-3000:])
        assert output == results[0][0] and output.endswith("graphs 2 breaks 0\n"), (process.args, output, results[0][0])
