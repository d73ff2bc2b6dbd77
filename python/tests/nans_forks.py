"""Runs cases of `--nans`, each in a process of its own, since a process has one report.

The processes are forked before CUDA starts, so PyTorch is imported only once.
"""

import inspect
import json
import os
import sys
import tempfile
import traceback

import gpulog

# Or to ask whether there is a GPU would start CUDA.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
gpulog.enable()

import torch  # noqa: E402

DEVICE = sys.argv[1]
AT_ONCE = 12 if DEVICE == "cuda" else 2
CASES = []


def case(*parts, only=None, **fields):
    """A case whose report has these parts and fields, and names its line `# here`. With no parts, it has no report."""

    def add(function):
        if only in (None, DEVICE):
            CASES.append((function, parts, fields))
        return function

    return add


def dirty_memory():
    """Leaves NaNs of every type in the memory that PyTorch hands out next."""
    if DEVICE == "cuda":
        blocks = [torch.full((size,), -1, dtype=torch.int32) for size in [1 << 18] * 32 + [1 << 26]]
        del blocks


def outcome(function, *, nans):
    gpulog.enable(nans=nans)
    if DEVICE == "cpu":
        import tinycuda

        tinycuda.launch("stall", 0)
        torch.set_num_threads(1)
    else:
        torch.set_default_device(DEVICE)
    torch.manual_seed(0)
    with gpulog.capture() as log:
        result = function()
    found = [{**vars(nan), "stack": None, "report": str(nan)} for nan in log.nans]
    return {"result": result, "nans": json.loads(json.dumps(found, default=repr))}


def start(function, *, nans):
    file = tempfile.TemporaryFile("w+")  # noqa: SIM115
    if pid := os.fork():
        return pid, file
    try:
        json.dump(outcome(function, nans=nans), file)
    except BaseException:
        json.dump({"error": traceback.format_exc()[-1500:]}, file)
    file.flush()
    os._exit(0)


def outcomes(jobs):
    started, statuses = [], {}
    for function, nans in jobs:
        if len(started) - len(statuses) == AT_ONCE:
            statuses.update([os.wait()])
        started.append(start(function, nans=nans))
    for pid, file in started:
        status = statuses[pid] if pid in statuses else os.waitpid(pid, 0)[1]
        file.seek(0)
        yield json.load(file) if status == 0 else {"error": f"status {status}"}


def faults(function, parts, fields, found):
    if "error" in found:
        return [found["error"]]
    if len(found["nans"]) != bool(parts):
        return [f"{len(found['nans'])} reports"]
    lines, first = inspect.getsourcelines(function)
    places = [f".py:{first + index} " for index, line in enumerate(lines) if "# here" in line]
    missing = [part for nan in found["nans"] for part in [*parts, *places] if part not in nan["report"]]
    wrong = [name for nan in found["nans"] for name, value in fields.items() if nan[name] != value]
    return [f"no {part!r}" for part in missing] + [f"{name} is {found['nans'][0][name]}" for name in wrong]


def main(*, compare=False):
    """With `compare`, each case also runs without the flag, and must return the same."""
    flags = [True, False] if compare else [True]
    found = outcomes([(function, nans) for function, _, _ in CASES for nans in flags])
    failures = 0
    for function, parts, fields in CASES:
        checked, *plain = (next(found) for _ in flags)
        problems = faults(function, parts, fields, checked)
        problems += [f"without the flag: {one}" for one in plain if one != {**checked, "nans": []} and not problems]
        if problems:
            failures += 1
            reports = [nan["report"] for nan in checked.get("nans", [])]
            print(f"FAILED {function.__name__}:", *problems, *reports, checked.get("result") or "", sep="\n")
    print(f"{len(CASES) - failures} of {len(CASES)} cases passed")
    sys.exit(failures != 0)
