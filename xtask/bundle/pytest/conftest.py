"""How pytest runs the tests of the GPU bundle: their names, their time limit and their report."""

import contextlib
import faulthandler
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

TIME_LIMIT = float(os.environ.get("TIME_LIMIT", "60"))
# Seconds that a test has to report on its own once its processes are killed.
GRACE = 3
# The prefix of a test's name, by the folder of its file.
PREFIXES = {"capture": "run:", "manual": "manual:", "python": "python:"}
# The names of the tests that take longest.
SLOW = re.compile("torch|transformers|inductor|triton|jax")
# The driver can lose a fault that it should dump, if another process faults within milliseconds. So the tests that dump
# core run one after the other, while the other jobs run long tests in which no kernel fails.
DUMPS_CORE = re.compile("core_|called_an_overflow|illegal-address")
NEVER_FAULTS = re.compile("healthy_models|train|planted_nans|(triton|numba|jax)_print|nsight|context.*is_let_go")
# What is shown of a failure's log.
LOG_LINES, LOG_COLUMNS = 80, 500
# While a test runs, pytest captures the usual descriptor.
REAL_STDERR = pytest.StashKey[int]()


def pytest_addoption(parser):
    parser.addoption("--name", action="append", default=[], help="run the test of this name, or all of its cases")
    parser.addoption("--list", action="store_true", help="print the names of the tests, and run none")


def pytest_configure(config):
    config.stash[REAL_STDERR] = os.dup(sys.__stderr__.fileno())
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Report())


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    """A pytest that a test starts loads its plugins, and is no worker of this one."""
    for name in [name for name in os.environ if name.startswith(("PYTEST_DISABLE", "PYTEST_XDIST"))]:
        monkeypatch.delenv(name)


def names_of(item):
    """The name of a test's function, and then its own: `run:built` and `run:built_rdc`."""
    if marker := item.get_closest_marker("named"):
        return marker.args
    function = PREFIXES.get(item.path.parent.name, "") + item.originalname.removeprefix("test_")
    if not hasattr(item, "callspec"):
        return (function,)
    return function, function + "_" + re.sub(r"[^\w-]+", "_", item.callspec.id)


def place_in_order(item):
    """With several jobs, a slow test that starts last would keep the others' cores idle."""
    return [not kind.search(names_of(item)[-1]) for kind in (DUMPS_CORE, NEVER_FAULTS, SLOW)]


# Before xdist reads the groups.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        name = names_of(item)[-1]
        item.user_properties.append(("name", name))
        if DUMPS_CORE.search(name):
            item.add_marker(pytest.mark.xdist_group("core_dumps"))
    if wanted := set(config.getoption("name")):
        if unknown := wanted.difference(*map(names_of, items)):
            raise pytest.UsageError(f"there is no test {', '.join(sorted(unknown))}: `run list` names the tests")
        items[:] = [item for item in items if wanted.intersection(names_of(item))]
    items.sort(key=place_in_order)
    if config.getoption("list"):
        for item in items:
            print(names_of(item)[-1])


def pytest_runtestloop(session):
    return True if session.config.getoption("list") else None


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report):
    """No dots."""
    return report.outcome, "", ""


def descendants():
    """The processes that this one has started, and theirs in turn."""
    parents = {}
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            parents[int(status.parent.name)] = int(status.read_text().rpartition(")")[2].split()[1])
    found = [os.getpid()]
    for process in found:
        found += [child for child, parent in parents.items() if parent == process]
    return found[1:]


def where_threads_wait(process):
    """A line for each thread: its name, and its system call."""
    for task in Path(f"/proc/{process}/task").glob("*"):
        words = [f"{task}:"]
        for name in ["comm", "syscall", "wchan"]:
            with contextlib.suppress(OSError):
                words += (task / name).read_text().split()[:2]
        yield " ".join(words)


def ring_folders(processes):
    """The values of `GPULOG_DIR` that these processes were started with."""
    variables = set()
    for process in processes:
        with contextlib.suppress(OSError):
            variables.update(Path(f"/proc/{process}/environ").read_bytes().split(b"\0"))
    return sorted(entry.partition(b"=")[2] for entry in variables if entry.startswith(b"GPULOG_DIR="))


def what_the_rings_hold(processes):
    """The errors, unfinished launches and host stacks of a test's processes. These show a hang in the driver."""
    if not (folders := ring_folders(processes)):
        return ""
    command = ["timeout", "-s", "KILL", str(GRACE - 1), "gpulog", "dump", "--where", *folders]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace").stdout


def kill(process):
    """With its group, which may have orphans. A hung kernel ignores gentler signals."""
    with contextlib.suppress(ProcessLookupError):
        if (group := os.getpgid(process)) != os.getpgrp():
            os.killpg(group, signal.SIGKILL)
        os.kill(process, signal.SIGKILL)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Kills a test's processes at the time limit. The test then fails, with what they have written."""
    threads, alarms = [], 0

    def on_alarm(*_):
        nonlocal alarms
        alarms += 1
        processes = descendants()
        if alarms == 1:
            for process in processes:
                with contextlib.suppress(OSError):
                    threads.extend(where_threads_wait(process))
            item.add_report_section("call", "rings", what_the_rings_hold(processes))
        for process in processes:
            kill(process)
        if alarms > 1:
            raise TimeoutError("the test goes on, though its processes were killed")

    signal.signal(signal.SIGALRM, on_alarm)
    signal.setitimer(signal.ITIMER_REAL, TIME_LIMIT, GRACE)
    # For a test that is stuck in native code, where no handler runs. This ends the process.
    faulthandler.dump_traceback_later(TIME_LIMIT + 4 * GRACE, exit=True, file=item.config.stash[REAL_STDERR])
    try:
        return (yield)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        faulthandler.cancel_dump_traceback_later()
        if alarms:
            item.add_report_section("call", "threads", "\n".join(threads))
            pytest.fail(f"it was killed at the time limit of {TIME_LIMIT:g} s")


def last_lines(text):
    return [line[:LOG_COLUMNS] for line in text.splitlines()[-LOG_LINES:]]


class Report:
    """A line for each test as it ends, with the log if it has failed: the whole run may be cut off."""

    def __init__(self):
        self.passed, self.skipped = set(), set()
        # Their logs, by name.
        self.failed = {}

    def fail(self, name, report):
        log = [f"---- {name} ----"]
        for text in [report.longreprtext, *(text for _, text in report.sections)]:
            log += last_lines(text)
        self.failed[name] = "\n".join(log)
        self.passed.discard(name)
        print(self.failed[name], end="\n\n", flush=True)

    def pytest_collectreport(self, report):
        if report.failed:
            self.fail(report.nodeid, report)

    def pytest_runtest_logreport(self, report):
        # The report of a worker that has crashed has no properties.
        name = dict(report.user_properties).get("name", report.nodeid)
        if report.failed:
            print(f"FAILED  {name} (after {report.duration:.0f} s)")
            self.fail(name, report)
        elif report.skipped:
            self.skipped.add(name)
            print(f"SKIPPED {name}: {report.longrepr[2].removeprefix('Skipped: ')}", flush=True)
        elif report.when == "call":
            self.passed.add(name)
            remarks = [value for key, value in report.user_properties if key == "remark"]
            print(f"ok      {name} ({report.duration:.0f} s)", *remarks, flush=True)

    def pytest_unconfigure(self, config):
        if not config.getoption("list"):
            for log in self.failed.values():
                print(f"\n{log}")
            print(f"{len(self.passed)} passed, {len(self.failed)} failed, {len(self.skipped)} skipped")
