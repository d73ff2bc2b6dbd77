"""Under `--operators`, any failure names its operator and its module, and still fits a screen."""

import importlib.util
import sys

import pytest
from support import PROGRAMS, behind_gpulog, outcome

# What `gpulog run` adds at its end, and the line in a traceback.
LATER_LINES = 4


def expect_reports(expected):
    """For each scenario, how its report starts and what else it has."""
    if not importlib.util.find_spec("torch") or not importlib.util.find_spec("triton"):
        pytest.skip("torch or triton is not installed")
    command = [sys.executable, f"{PROGRAMS}/module_faults.py", *expected]
    status, _, errors = outcome(behind_gpulog(command, "--operators"))
    said = dict(part.split("\n", 1) for part in errors.split("=== ")[1:])
    wrong = []
    for scenario, (opening, *parts) in expected.items():
        lines = said.get(scenario, "").splitlines()
        lines = [line.removeprefix("gpulog: ") for line in lines if line.startswith("gpulog: ")]
        report = "\n".join(lines)
        has_all = report.startswith(opening) and all(part in report for part in parts)
        if not has_all or len(lines) + LATER_LINES > 24 or "--operators" in report:
            wrong.append(scenario)
            print(f"{scenario}, in {len(lines)} lines:", *said.get(scenario, "").splitlines()[:12], sep="\n")
    assert "end" in said, (status, errors[-2000:])
    assert not wrong


def test_torch_failures_have_their_operator_and_module():
    inputs = "index: int64 [4, 8]"
    expect_reports(
        {
            "triton_kernel": ["a launch in `1.0` failed on the GPU\nkernel `read_at` faulted"],
            "custom_operator": ["`demo::stray` in `1.0` failed on the GPU\n  x: bfloat16 [4, 8]\nkernel `read_at`"],
            "backward_pass": ["`aten::", " in the backward pass of `1.0` (`GatherBackward0`) ", inputs],
            "recomputation": ["`aten::gather` in `1.0.0` (run again for the backward pass) ", inputs],
            "graph": ["`aten::gather` in `1.0` ", inputs, "> node ", "captured from"],
        }
    )


def test_inductors_kernel_is_called_compiled_code():
    expect_reports({"compiled": ["a launch in `1.0._orig_mod` failed on the GPU\n  in compiled code", "`triton_"]})
