"""What the tests of `gpulog run` share: its programs, and ways to run them."""

import glob
import importlib.util
import json
import os
import subprocess
import sys
import tempfile

import pytest

BUNDLE = os.environ.get("GPU_BUNDLE", "")
PROGRAMS = f"{BUNDLE}/lib/run"
GPULOG = f"{BUNDLE}/bin/gpulog"
BUILDS = ["plain", "rdc", "debug", "shared", "ptx", "rdc-ptx", "sanitized"]
# Seconds for one command.
TIME_LIMIT = os.environ.get("TIME_LIMIT", "60")
# Beside other tests, the polling thread may get no turn in the millisecond after a fault. A report then rightly names
# no launch, so a test can't learn from it whether gpulog names the right one.
POLLS_WERE_LATE, ATTEMPTS = "gpulog did not see how far the GPU had come", 3


def app(scenario, build="plain"):
    return [f"{PROGRAMS}/{build}", scenario]


def driver(scenario):
    return [f"{PROGRAMS}/driver", scenario, PROGRAMS]


def failing(scenario, folder=PROGRAMS):
    return [f"{PROGRAMS}/failing", scenario, folder]


def following(scenario):
    return [f"{PROGRAMS}/following", scenario, PROGRAMS]


def graphs(scenario):
    return [f"{PROGRAMS}/graphs", scenario, PROGRAMS]


def harmless(scenario):
    return ["env", f"KERNELS={PROGRAMS}/kernels.cubin", f"{PROGRAMS}/harmless", scenario]


def scratch():
    """A new folder, which goes at the end of the test."""
    return tempfile.mkdtemp(dir=os.environ["SCRATCH"])


def framework(module, scenario):
    if not importlib.util.find_spec(module):
        pytest.skip(f"{module} is not installed")
    return [sys.executable, f"{PROGRAMS}/frameworks.py", scenario]


def behind_gpulog(command, *flags):
    return [GPULOG, "run", *flags, "--", *command]


def outcome(command, folder=None, seconds=TIME_LIMIT):
    """Returns the status, stdout as bytes, and stderr as text."""
    ended = subprocess.run(["timeout", "-s", "KILL", str(seconds), *command], capture_output=True, cwd=folder)
    return ended.returncode, ended.stdout, ended.stderr.decode(errors="replace")


def run(command, status=0):
    """Returns stdout as bytes, and stderr as text. A run whose report says that its polls were late is repeated."""
    for attempts_left in reversed(range(ATTEMPTS)):
        earlier = set(rings())
        found, output, errors = outcome(command)
        if found != status or POLLS_WERE_LATE not in errors or not attempts_left:
            break
        for ring in set(rings()) - earlier:
            os.remove(ring)
    assert found == status, f"status {found} of {command}: {errors[-2000:]}"
    return output, errors


def rings():
    return glob.glob(f"{os.environ['GPULOG_DIR']}/*")


def events(command, *flags, status=0):
    output, _ = run(behind_gpulog(command, "--format", "json", *flags), status)
    return [json.loads(line) for line in output.split(b"\n") if line.startswith(b'{"event"')]


def expect_lines(found, expected):
    different = [(one[:200], other[:200]) for one, other in zip(found, expected, strict=False) if one != other]
    assert found == expected, f"{len(found)} lines for {len(expected)}; found and expected: {different[:6]}"


def cleanly(command, *flags):
    output, errors = run(behind_gpulog(command, *flags))
    assert "gpulog" not in errors.replace(BUNDLE, "") and not rings(), (errors[-2000:], rings())
    return output


def same_bytes(command, arrange=sorted):
    expect_lines(arrange(cleanly(command).split(b"\n")), arrange(run(command)[0].split(b"\n")))


def captures(command, messages):
    found = len(events(command))
    assert found == messages, f"{found} messages were captured, and not {messages}"


def same(command, messages, arrange=sorted):
    """The vendor's bytes, and all of them through the ring."""
    same_bytes(command, arrange)
    captures(command, messages)


def says(text, *parts):
    for part in parts:
        assert part in text, f"{part!r} is not in {text[-3000:]}"


def dump(*arguments):
    return run([GPULOG, "dump", *arguments])[0].decode()


def one_report(errors, *parts):
    assert errors.count("failed an assertion") == 1 and errors.count("Assertion `") == 1, errors[-3000:]
    says(errors, *parts)
    assert errors.rstrip().endswith(f"the log is kept: gpulog dump {rings()[0]}"), errors[-3000:]
