"""The report of a real fault comes once, starts with the cause, fits a screen, and ends with the next step."""

import importlib.util
import signal
import sys

import pytest
from support import PROGRAMS, behind_gpulog, framework, rings, run, says, scratch


def report_of(command, *flags, status=1):
    """All that gpulog says on stderr, without its prefix."""
    _, errors = run(behind_gpulog(command, *flags), status)
    lines = [line.removeprefix("gpulog: ") for line in errors.splitlines() if line.startswith("gpulog: ")]
    assert len(lines) <= 24 and lines[-1].startswith(f"the log is kept: gpulog dump {rings()[0]}"), errors[-5000:]
    return "\n".join(lines)


def test_two_candidates_have_their_arguments():
    report = report_of([f"{PROGRAMS}/candidates", "two_kernels"])
    assert report.startswith("a kernel faulted: ") and report.count("with the arguments") == 2, report
    says(report, "int 4711", f"long {1 << 40}", "can't use the GPU again", "--cores` would decide")


def test_candidates_of_one_kernel_from_one_line_are_named_as_that():
    report = report_of([f"{PROGRAMS}/candidates", "one_kernel"])
    assert report.startswith("kernel `store` faulted: ") and report.count("launched from") == 1, report
    says(report, "3 launches are candidates, all of `store` from one line:", "candidates.cu:")


def test_a_full_stack_is_called_an_overflow():
    flags = ["--cores", "--save", scratch()]
    report = report_of([f"{PROGRAMS}/overflow"], *flags, status=-signal.SIGABRT)
    says(report, "kernel `too_deep` faulted on GPU 0: a stack overflow", "cudaLimitStackSize")


def test_a_bad_local_index_is_not_called_an_overflow():
    flags = ["--cores", "--save", scratch()]
    report = report_of([f"{PROGRAMS}/overflow", "index"], *flags, status=-signal.SIGABRT)
    says(report, "kernel `bad_index` faulted on GPU 0")
    assert "a stack overflow" not in report and "cudaLimitStackSize" not in report, report


def test_an_assertion_of_pytorchs_has_its_launch():
    report = report_of(framework("torch", "torch_assert"))
    assert report.count("failed an assertion") == 1, report
    says(report, "with the arguments", "launched from", "frameworks.py:", "can't use the GPU again")
    says(report, "use `gpulog run --operators` or `enable(operators=True)`\n")


def test_a_kernel_of_numbas_has_its_functions_name():
    if not importlib.util.find_spec("numba"):
        pytest.skip("numba is not installed")
    report = report_of([sys.executable, f"{PROGRAMS}/numba_fault.py"])
    assert report.startswith("kernel `__main__::far_store` faulted") and "[abi:" not in report, report
