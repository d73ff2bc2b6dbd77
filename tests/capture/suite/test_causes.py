"""A print followed by a trap, a refused launch, and the kernel log's entry for a fault."""

import os
import re

import pytest
from support import PROGRAMS, behind_gpulog, dump, framework, outcome, rings, run, says, scratch


def causes(scenario):
    return [f"{PROGRAMS}/causes", scenario, PROGRAMS]


def test_a_print_and_its_trap_are_one_error():
    output, errors = run(behind_gpulog(causes("many_give_up")), 1)
    assert output.count(b"bits are unsupported") == 1, output[:2000]
    found = re.search(r"kernel `give_up` printed an error and trapped in ([\d,]+) threads or more", errors)
    assert found and int(found[1].replace(",", "")) >= 32, errors
    line = output.decode().splitlines()[0]
    says(errors, line)
    says(dump(rings()[0]), found[0], line)


def test_an_assertion_has_what_its_own_thread_has_printed():
    output, errors = run(behind_gpulog(causes("check_values")), 1)
    assert output.count(b"is not below 10") == 1, output
    thread = re.search(r"block \(0,0,0\), thread \((\d+),0,0\)", errors)
    assert thread, errors
    says(errors, "kernel `check_values` failed an assertion in 54 threads")
    says(errors, f"final: index {thread[1]} final: is not below 10")


@pytest.mark.parametrize("flags", [[], ["--filter", "kernel=chat*"]], ids=["all", "filtered"])
def test_an_assertion_of_a_tile_is_one_error(flags):
    output, errors = run(behind_gpulog(causes("check_tile"), *flags), 1)
    assert output.count(b"too large") <= 2, output[:2000]
    says(errors, "kernel `check_tile` printed an error and trapped in", "final.py:6: tile block: [", "too large")


@pytest.mark.parametrize(
    "scenario, line",
    [
        ("check_scalar", "position: []: too large"),
        ("one_lane_speaks", "final: from one lane"),
        ("one_lane_of_each_warp_speaks", "final: from one lane"),
        ("one_lane_of_each_warp_explains", "final: the byte has 5 bits"),
    ],
    ids=["converged", "alone", "in_each_warp", "with_a_string"],
)
def test_other_lanes_do_not_trap_ahead_of_a_print(scenario, line):
    says(run(causes(scenario), 1)[0].decode(), line)
    output, errors = run(behind_gpulog(causes(scenario)), 1)
    assert output.decode().count(line) == 1, output[:2000]
    says(errors, "printed an error and trapped", line)


def test_a_print_that_only_comes_last_is_no_cause():
    output, errors = run(behind_gpulog(causes("chat_then_trap")), 1)
    assert output.count(b"at step 7\n") == 32, output
    assert "kernel `chat_then_trap` faulted" in errors and "printed an error" not in errors, errors


def test_pytorchs_check_with_values_is_one_error():
    python = framework("torch", "")[0]
    script = "import torch; torch.full((4096,), 2, device='cuda').repeat_interleave(torch.full((4096,), 2, "
    script += "device='cuda'), output_size=100).sum().item()"
    output, errors = run(behind_gpulog([python, "-c", script]), 1)
    assert output.count(b"[CUDA_KERNEL_ASSERT]") == 1, output[:2000]
    assert re.search(r"gpulog: +\[CUDA_KERNEL_ASSERT\].*\(100\).*\(8192\)", errors), errors[-3000:]


def test_a_refused_launch_is_explained_and_keeps_its_error():
    output, errors = run(behind_gpulog(causes("refused")))
    assert output == run(causes("refused"))[0] and errors.count("was refused") == 2, errors
    says(errors, "`bounded` was refused: too large a block: 256 threads, and this kernel allows at most 128")
    says(errors, "too large a grid: 70,000 in y, and the device allows at most 65,535", "launched from")


def test_launches_that_the_runtime_makes_are_explained_too():
    output, errors = run(behind_gpulog([f"{PROGRAMS}/refused"]))
    assert output == run([f"{PROGRAMS}/refused"])[0]
    says(errors, "`heavy` was refused: out of registers: a block of 1,024 threads with", "launched from")
    says(errors, "`light` was refused: too large a grid: 70,000 in y", "`light` was refused: too much shared memory")


def faulting_page_is_reported():
    _, output, errors = outcome(behind_gpulog(causes("write_to_freed_memory")))
    page = output.decode().split()[1]
    says(errors, f"a write to the page at {page}", "freed")


def test_the_faulting_page_comes_from_the_kernel_log():
    try:
        os.close(os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK))
    except OSError as error:
        pytest.skip(f"the kernel log can't be read: {error}")
    faulting_page_is_reported()


def test_the_faulting_page_comes_from_a_file_in_its_place(monkeypatch):
    log = f"{scratch()}/kmsg"
    open(log, "w").close()
    monkeypatch.setenv("GPULOG_KMSG", log)
    fault = "MMU Fault: ENGINE GRAPHICS GPCCLIENT_T1_0 faulted @ {page}. Fault is of type FAULT_PDE"
    monkeypatch.setenv("ENTRY", f"({{gpu}}): 31, pid={{pid}}, name=causes, {fault} ACCESS_TYPE_VIRT_WRITE")
    faulting_page_is_reported()
