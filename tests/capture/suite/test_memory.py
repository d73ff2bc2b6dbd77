"""A failed launch's arguments, and what its pointers point into."""

import importlib.util
import re
import sys

import pytest
from support import PROGRAMS, behind_gpulog, dump, rings, run, says


def report_of(command, *flags):
    """The report, and a dump of the ring."""
    return run(behind_gpulog(command, *flags), 1)[1], dump(rings()[0])


def memory(scenario):
    return [f"{PROGRAMS}/memory", scenario]


@pytest.mark.parametrize("blocks", ["0", "1"])
def test_use_after_free(blocks):
    for text in report_of(["env", f"CUDA_LAUNCH_BLOCKING={blocks}", *memory("use_after_free")]):
        says(text, "float* 0x", "the start of 64 MiB that were freed at ", "remesh", "long 4096")


def test_a_free_in_front_of_the_launch():
    says(report_of(memory("free_before_launch"))[0], "the start of 1 MiB from a memory pool that were freed")


def test_a_free_behind_the_launch():
    report, _ = report_of(memory("free_behind_launch"))
    says(report, "the start of 1 MiB from a memory pool allocated", "long 1099511627776")
    assert "freed" not in report, report


def test_unmapped_memory():
    says(report_of(memory("unmapped"))[0], "the start of 2 MiB that were unmapped")


def test_each_candidate_has_its_arguments():
    says(report_of(memory("two_streams"))[0], "long 1099511627776", "long 1234")


def test_every_sort_of_argument():
    _, dumped = report_of(memory("every_sort"))
    says(dumped, "probably a pointer at byte 8", "1 KiB into 64 MiB allocated", "Mode {3}", "bool true", "float 0.25")
    says(dumped, "4 KiB of a module's variable", "4 KiB of pinned host memory", "in ordinary host memory")
    assert re.search(r"float const\* 0x0 +null", dumped), dumped
    # The block on the device heap is valid, though no call of the program's has allocated it.
    assert re.search(r"void\* 0x\w+ +in no allocation that gpulog has seen", dumped) and "freed" not in dumped, dumped


def test_triton_kernel():
    if not importlib.util.find_spec("triton"):
        pytest.skip("triton is not installed")
    _, dumped = report_of([sys.executable, f"{PROGRAMS}/triton_freed.py"])
    says(dumped, "probably a pointer: the start of 64 MiB that were freed at ", "triton_freed.py:22")
    says(dumped, "1001", "(or 1.5 as a float)")
