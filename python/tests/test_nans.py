"""`--nans`. Tensors on the CPU are judged by the same rules as those on a GPU, so most cases run on both."""

import json
import os
import re
import sys
from pathlib import Path


def passes(machine, script):
    device = "cuda" if "GPU_IMAGES" in os.environ else "cpu"
    # Inductor's pool of processes takes longer to start than these kernels take to compile.
    machine.variables["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    script = str(Path(__file__).with_name(script))
    # Before the suite's own limit, so that the cases which have failed by then are shown.
    seconds = str(float(os.environ.get("TIME_LIMIT", "60")) - 3)
    process = machine.start("timeout", "-s", "KILL", seconds, sys.executable, "-u", script, device)
    output, errors = process.communicate()
    is_whole = re.fullmatch(r"([1-9]\d*) of \1 cases passed\n", output)
    assert is_whole and "--nans" not in errors, f"{output}\n{errors[-3000:]}"


def test_planted_nans(machine, needs):
    needs("torch")
    passes(machine, "nans_planted.py")


def test_healthy_models_have_no_nan(machine, needs):
    needs("torch", "transformers")
    passes(machine, "nans_healthy.py")


def test_the_first_nan_goes_where_other_reports_go(machine, needs):
    needs("torch")
    script = """
        import os, tinycuda, torch

        class Data(torch.utils.data.Dataset):
            def __getitem__(self, index):
                return torch.zeros(2) / 0

        tinycuda.launch("stall", 0)
        for batch in torch.utils.data.DataLoader(Data(), sampler=range(4), num_workers=2):
            pass
        device = "cuda" if torch.cuda.is_available() else "cpu"
        batch.to(device) + 1
        # Nothing waits for this but the exit.
        torch.tensor([1.0, -1.0], device=device).log()
        raise SystemExit(3)
    """
    flags = ["--nans", "--format", "json", "--record", "run.rec"]
    output, errors = machine.run(script, before=["gpulog", "run", *flags, "--"], status=3)
    of_worker, event = [event for event in map(json.loads, output.splitlines()) if event["event"] == "nan"]
    assert (of_worker["operator"]["name"], of_worker["on_cpu"], of_worker["device"]) == ("aten::div", True, None)
    assert event["operator"]["name"] == "aten::log" and event["caller"].endswith("script.py:13"), event
    assert event["tensor"] == {"name": "result", "dtype": "float32", "shape": [2], "count": 1, "position": [1]}
    ring = re.search(r"gpulog dump (\S+)", errors)[1]
    for file in ring, "run.rec":
        text = machine.command("gpulog", "dump", file)[0]
        assert all(f"gpulog: {line}\n" in text for line in event["report"].splitlines()), text
        assert f"NaN          {event['text']}" in text, text
        assert event in map(json.loads, machine.command("gpulog", "dump", "--format", "json", file)[0].splitlines())
