"""The GPU bundle's `run`, over scripts that stand in for the test programs."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

SOURCES = Path(__file__).parent.parent / "bundle"
SCRIPTS = {
    "bin/nvidia-smi": 'test -z "$NO_GPU" && echo "GPU 0: a stand-in"',
    "bin/gpulog": 'echo "asked for $*"',
    "bin/gpulog-scenarios": """
        case "$*" in
            --list*) printf 'gpu::%s: test\\n' passes is_ignored ;;
            *passes) echo "test result: ok. 1 passed; 0 failed" ;;
            *) echo "test result: ok. 0 passed; 0 failed; 1 ignored" ;;
        esac""",
    "tests/cpp": """
        case "$*" in
            list) printf 'cpp:%s\\n' fails waits hangs ;;
            *fails) echo "the reason" >&2; exit 1 ;;
            *waits) until test -e "$GPU_BUNDLE/go"; do sleep 0.01; done ;;
            *hangs) trap '' TERM; (sleep 600 & echo $! >"$GPU_BUNDLE/orphan"); echo "last words"
                GPULOG_DIR=rings sleep 600 ;;
        esac""",
}
PYTHON_TESTS = """
import pytest
@pytest.mark.parametrize("case", ["one", "and two"])
def test_cases(case): pass
def test_skips(): pytest.skip("it has a reason")
"""


@pytest.fixture
def bundle(tmp_path):
    """One that is unpacked, with its wheel installed."""
    shutil.copytree(SOURCES, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in ["bin", "tests", "lib/site", "pytest/python"]:
        (tmp_path / folder).mkdir(parents=True)
    for name, script in SCRIPTS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    for name, text in {"commit": "1", "unpacked": "1", "pytest/python/test_it.py": PYTHON_TESTS}.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def start(bundle, *arguments, **variables):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen([bundle / "run", *arguments], env=environment, text=True, **pipes)


def run(bundle, *arguments, status, **variables):
    process = start(bundle, *arguments, **variables)
    output = process.communicate()[0]
    assert process.returncode == status, output
    return output


def test_the_bundle_names_its_tests_and_refuses_other_names(bundle):
    names = run(bundle, "list", status=0).splitlines()
    assert {"passes", "cpp:fails", "example_trap", "python:cases_one", "python:cases_and_two"} < set(names)
    assert len(set(names)) == len(names) == 12
    assert "there is no test pases" in run(bundle, "test", "passes", "pases", status=2)


def test_the_bundle_fails_with_no_gpu(bundle):
    assert run(bundle, "test", "python:cases", status=1, NO_GPU="1").endswith("0 passed, 2 failed\n")


def test_the_bundle_counts_each_outcome_and_shows_a_failure_at_once(bundle):
    names = ["passes", "is_ignored", "cpp:fails", "cpp:waits", "python:cases", "python:skips"]
    process, output = start(bundle, "test", *names, JOBS="2"), ""
    # No summary can come while `cpp:waits` runs.
    while "the reason" not in output:
        output += next(process.stdout)
    (bundle / "go").touch()
    output += process.stdout.read()
    assert process.wait() == 1 and output.endswith("\n4 passed, 2 failed, 1 skipped\n"), output
    assert sorted(re.findall(r"^FAILED  (\S+)", output, re.MULTILINE)) == ["cpp:fails", "is_ignored"]
    assert "SKIPPED python:skips: it has a reason\n" in output


TESTS_THAT_NAME_THEIR_JOB = """
import pytest
@pytest.fixture(autouse=True)
def name_the_job(record_property, worker_id): record_property("remark", worker_id)
def test_a_kernel_faults(): pass
def test_a_model_trains(): pass
@pytest.mark.parametrize("case", range(4))
def test_core_of_a_fault(case): pass
"""


def test_one_job_runs_the_tests_that_dump_core_while_another_starts_with_no_fault(bundle):
    (bundle / "pytest/python/test_order.py").write_text(TESTS_THAT_NAME_THEIR_JOB)
    names = ["python:a_kernel_faults", "python:a_model_trains", "python:core_of_a_fault"]
    output, tests_by_job = run(bundle, "test", *names, status=0, JOBS="2"), {}
    for name, job in re.findall(r"^ok +python:(\S+) \(.*\) (\S+)$", output, re.MULTILINE):
        tests_by_job.setdefault(job, []).append(name)
    dumps = [f"core_of_a_fault_{case}" for case in range(4)]
    assert sorted(tests_by_job.values()) == [["a_model_trains", "a_kernel_faults"], dumps], output


def has_ended(process):
    try:
        return ") Z " in Path(f"/proc/{process}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_the_bundle_kills_a_test_at_its_time_limit(bundle):
    output = run(bundle, "test", "cpp:hangs", status=1, TIME_LIMIT="2")
    assert "killed at the time limit of 2 s" in output and "last words" in output and ": sleep" in output
    assert "asked for dump --where rings" in output
    deadline = time.monotonic() + 60
    while not has_ended(int((bundle / "orphan").read_text())):
        assert time.monotonic() < deadline, "a process has outlived its test"
        time.sleep(0.01)


# Each run performs the next line of the file `with` or `without`, and removes that line.
UNCHANGED_PROGRAM = """#!/bin/sh
test "$1" = list && exec echo scene
steps="$GPU_BUNDLE/${SIDE:-without}"
step=$(head -n 1 "$steps") && sed -i 1d "$steps" && eval "$step"
"""
KILLED = "kill -KILL $$"


@pytest.mark.parametrize(
    "without, with_gpulog, status, words",
    [
        pytest.param(["echo a"], "echo a", 0, "1 passed", id="same"),
        pytest.param(["exec sleep 600", "echo a"], "echo a", 0, "it hung without gpulog", id="reference_hangs"),
        pytest.param([KILLED, KILLED], None, 1, "it hung twice without gpulog", id="reference_hangs_twice"),
        pytest.param(["true", "echo a"], "echo a", 0, "fewer lines without gpulog", id="reference_loses_a_line"),
        pytest.param(["echo a"], KILLED, 1, "status -9, and 0 without gpulog", id="gpulog_hangs"),
        pytest.param(["echo a"], "true", 1, "1 lines for 2", id="gpulog_loses_a_line"),
        pytest.param(["echo a", "echo a"], "echo a; echo a", 1, "3 lines for 2", id="gpulog_adds_a_line"),
        pytest.param(["echo a; echo b"], "echo b; echo a", 1, "3 lines for 3", id="gpulog_reorders"),
    ],
)
def test_the_differential_test_repeats_only_a_spoiled_reference(bundle, without, with_gpulog, status, words):
    capture = bundle / "pytest/capture"
    for folder in [capture, bundle / "lib/run"]:
        folder.mkdir()
    for name in ["conftest.py", "support.py", "test_differential.py"]:
        shutil.copy(SOURCES.parent.parent / "tests/capture/suite" / name, capture)
    for name in ["plain", "driver", "failing", "following", "graphs", "harmless", "outputs"]:
        (bundle / "lib/run" / name).write_text(UNCHANGED_PROGRAM)
        (bundle / "lib/run" / name).chmod(0o755)
    (bundle / "bin/gpulog").write_text('#!/bin/sh\nshift 2; SIDE=with exec "$@"\n')
    # Exactly these runs are to be made, so each side ends with a step that has to be left over.
    sides = {"without": without, "with": [with_gpulog] if with_gpulog else []}
    for side, steps in sides.items():
        (bundle / side).write_text("\n".join([*steps, "echo spare"]))

    assert words in run(bundle, "test", "run:same_app_scene", status=status, TIME_LIMIT="15")
    assert [(bundle / side).read_text() for side in sides] == ["echo spare"] * 2
