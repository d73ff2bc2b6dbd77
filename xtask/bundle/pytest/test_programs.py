"""The tests that are written in Rust and C++, each in a process of its own, and the examples."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

BUNDLE = Path(os.environ["GPU_BUNDLE"])
SCENARIOS = BUNDLE / "bin/gpulog-scenarios"


def listed(*command):
    names = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    assert names, f"{command[0]} has no tests"
    return names


def case(name, *values):
    return pytest.param(*values, id=name, marks=pytest.mark.named(name))


def output_of(*command, **variables):
    """It must succeed. Its output goes to a file, since a process that it leaves behind would keep a pipe open."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        environment = os.environ | variables
        status = subprocess.call(command, stdout=log, stderr=log, env=environment, preexec_fn=os.setpgrp)
        log.seek(0)
        output = log.read()
    print(output)
    if status != 0:
        pytest.fail(f"status {status}", pytrace=False)
    return output


def rust_cases():
    for line in listed(SCENARIOS, "--list", "gpu::"):
        test = line.removesuffix(": test")
        yield case(test.removeprefix("gpu::"), test)


def cpp_cases():
    for suite in sorted((BUNDLE / "tests").iterdir()):
        for test in listed(suite, "list"):
            yield case(test, suite, test)


@pytest.mark.parametrize("test", list(rust_cases()))
def test_rust(test):
    if " 1 passed;" not in output_of(SCENARIOS, "--exact", test):
        pytest.fail("it did not run", pytrace=False)


@pytest.mark.parametrize("suite, test", list(cpp_cases()))
def test_cpp(suite, test):
    output_of(suite, "run", test)


@pytest.mark.parametrize("name", ["trap", "arithmetic", "throw", "postmortem"])
def test_example(name):
    """Each checks its own results."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as rings:
        assert "Running on the GPU" in output_of(BUNDLE / "bin" / name, GPULOG_DIR=rings)
