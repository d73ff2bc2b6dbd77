"""What the tests of `gpulog run` share: its programs, and ways to run them."""

import contextlib
import glob
import importlib.util
import json
import os
import subprocess
import sys
import tempfile

PROGRAMS = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
BUNDLE = os.path.dirname(os.path.dirname(PROGRAMS))
GPULOG = f"{BUNDLE}/bin/gpulog"
BUILDS = ["plain", "rdc", "debug", "shared", "ptx", "rdc-ptx", "sanitized"]
SKIPPED = 77
# Seconds for one command.
TIME_LIMIT = int(os.environ.get("TIME_LIMIT", "60"))
TESTS = {}


def test(function):
    TESTS[f"run:{function.__name__}"] = function
    return function


def app(scenario, build="plain"):
    return [f"{PROGRAMS}/{build}", scenario]


def driver(scenario):
    return [f"{PROGRAMS}/driver", scenario, PROGRAMS]


def failing(scenario, folder=PROGRAMS):
    return [f"{PROGRAMS}/failing", scenario, folder]


def following(scenario):
    return [f"{PROGRAMS}/following", scenario, PROGRAMS]


def harmless(scenario):
    return ["env", f"KERNELS={PROGRAMS}/kernels.cubin", f"{PROGRAMS}/harmless", scenario]


def scratch():
    """A new folder, which goes at the end of the test."""
    return tempfile.mkdtemp(dir=os.environ["SCRATCH"])


def framework(module, scenario):
    if not importlib.util.find_spec(module):
        print(f"{module} is not installed")
        sys.exit(SKIPPED)
    return [sys.executable, f"{PROGRAMS}/frameworks.py", scenario]


def behind_gpulog(command, *flags):
    return [GPULOG, "run", *flags, "--", *command]


def where_threads_wait(group):
    """A line for each thread in a process group: its name, and its system call."""
    for task in glob.glob("/proc/[0-9]*/task/*"):
        with contextlib.suppress(OSError):
            if os.getpgid(int(task.split("/")[2])) == group:
                found = subprocess.run(["cat", "comm", "syscall", "wchan"], cwd=task, capture_output=True, text=True)
                yield f"{task}: {' '.join(found.stdout.split())}"


def outcome(command, folder=None):
    """Returns the status, stdout as bytes, and stderr as text."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": folder}
    with subprocess.Popen(["timeout", "-s", "KILL", str(TIME_LIMIT), *command], **pipes) as process:
        try:
            output, errors = process.communicate(timeout=TIME_LIMIT / 2)
        except subprocess.TimeoutExpired as late:
            # Now, since the whole test may be killed before this command is.
            print(f"{command} is slow or hangs:", (late.stderr or b"")[-1000:], flush=True)
            print(*where_threads_wait(process.pid), sep="\n", flush=True)
            output, errors = process.communicate()
    return process.returncode, output, errors.decode(errors="replace")


def run(command, status=0):
    """Returns stdout as bytes, and stderr as text."""
    found, output, errors = outcome(command)
    assert found == status, f"status {found}: {errors[-2000:]}"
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


def same(command, messages, arrange=sorted):
    """The vendor's bytes, and all of them through the ring."""
    expect_lines(arrange(cleanly(command).split(b"\n")), arrange(run(command)[0].split(b"\n")))
    found = len(events(command))
    assert found == messages, f"{found} messages were captured, and not {messages}"


def says(text, *parts):
    for part in parts:
        assert part in text, f"{part!r} is not in {text[-3000:]}"


def dump(*arguments):
    return run([GPULOG, "dump", *arguments])[0].decode()


def one_report(errors, *parts):
    assert errors.count("failed an assertion") == 1 and errors.count("Assertion `") == 1, errors[-3000:]
    says(errors, *parts)
    assert errors.rstrip().endswith(f"the log is kept: gpulog dump {rings()[0]}"), errors[-3000:]
