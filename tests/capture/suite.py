#!/usr/bin/env python3
"""The GPU suite of `gpulog run`: `run list`, or `run run NAME`. Most tests compare a program with and without it."""

import contextlib
import glob
import gzip
import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile

BUNDLE = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
GPULOG, PROGRAMS = f"{BUNDLE}/bin/gpulog", f"{BUNDLE}/lib/run"
BUILDS = ["plain", "rdc", "debug", "shared", "ptx", "rdc-ptx", "sanitized"]
SKIPPED = 77
# Seconds for one command.
TIME_LIMIT = int(os.environ.get("TIME_LIMIT", "60"))
# Tests of the other suites, which check their own events.
OWN_LOGGERS = "flood_waits|every_unit_prints|:trap|outlives_a_reset|two_modules|first_release|example_arithmetic"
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


def run(command, status=0):
    """Returns stdout as bytes, and stderr as text."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(["timeout", "-s", "KILL", str(TIME_LIMIT), *command], **pipes) as process:
        try:
            output, errors = process.communicate(timeout=TIME_LIMIT / 2)
        except subprocess.TimeoutExpired as late:
            # Now, since the whole test may be killed before this command is.
            print(f"{command} is slow or hangs:", (late.stderr or b"")[-1000:], flush=True)
            print(*where_threads_wait(process.pid), sep="\n", flush=True)
            output, errors = process.communicate()
    errors = errors.decode(errors="replace")
    assert process.returncode == status, f"status {process.returncode}: {errors[-2000:]}"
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


def each_build(build):
    # What CUDA needs of any program that is built with AddressSanitizer.
    os.environ["ASAN_OPTIONS"] = "protect_shadow_gap=0:detect_leaks=0"
    same(app("resources", build), 128 + 64 + 64 + 128)
    same(app("graph", build), 6)
    output, errors = run(behind_gpulog(app("assert", build)), 1)
    assert output == b"checking 4000\nthe wait gave 710\n", output
    one_report(errors, "thread_number() < length", "app.cu:", "`void bounds(unsigned int)`", "threads or more")


for name in BUILDS:
    TESTS[f"run:built_{name}"] = lambda name=name: each_build(name)


@test
def formats_give_the_vendors_bytes():
    same(app("formats"), 2 * 37 - 2, arrange=list)


@test
def odd_formats_are_left_to_the_vendor():
    output, errors = run(behind_gpulog(app("odd_formats")))
    assert sorted(output) == sorted(run(app("odd_formats"))[0])
    assert errors.count("gpulog:") == 1 and "left to the vendor's" in errors, errors


@test
def conversions_past_the_32nd_stand_for_themselves():
    assert cleanly(app("too_many")).decode() == "".join(f"{number} " for number in range(32)) + "%d = 32\n"


@test
def formats_that_are_built_at_run_time():
    expected = [f"format {thread:06} has {thread} and text"[thread % 3 :] for thread in range(400 * 256)]
    expect_lines(sorted(cleanly(app("built_formats")).decode().splitlines()), sorted(expected))
    arguments = {tuple(argument["type"] for argument in event["args"]) for event in events(app("built_formats"))}
    assert arguments == {("i32", "cstr")}, arguments


@test
def a_flood_loses_nothing_and_keeps_each_threads_order():
    rounds = [0] * (400 * 256)
    for line in cleanly(app("flood")).decode().splitlines():
        thread, number = map(int, line.split()[:2])
        text = f" {'some text'[thread % 256 % 9 :]}" if (thread + number) % 3 == 0 else ""
        assert line == f"{thread} {rounds[thread]}{text}", line
        rounds[thread] += 1
    assert set(rounds) == {20}


@test
def filters_apply():
    def places(terms):
        found = events(app("hello"), "--filter", terms)
        return sorted((event["block"][0], event["thread"][0]) for event in found if event["event"] == "message")

    assert places("block=1,thread=1..3") == [(1, 1), (1, 2)]
    assert len(places("text='%D, Thread'")) == 8 and places("text=absent") == [] and places("off") == []
    limited = events(app("hello"), "--filter", "limit=3")
    assert [event.get("count") for event in limited] == [None, None, None, 5], limited
    assert [argument["value"] for argument in limited[0]["args"]][0] == 1
    assert re.fullmatch(
        rb"(\[block [01],0,0 thread [0-3],0,0\] round 1.*\n){8}", cleanly(app("hello"), "--format", "text")
    )


@test
def a_kernel_that_a_kernel_launches():
    same(app("child_kernel", "rdc"), 2)


@test
def threads_with_streams_of_their_own():
    same(app("threads", "shared"), 8 * 20 * 6)


@test
def a_first_launch_beside_a_spinning_kernel():
    for connections in ["8", "1"]:
        os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = connections
        assert cleanly(app("spinner")) == b"releasing\nthe spinner was released\n" * 2
    assert len(events(app("spinner"))) == 2


@test
def markers_hold_up_no_other_stream():
    for connections in ["8", "1"]:
        os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = connections
        assert cleanly(app("many_spinners")) == b"20 spinners were released\n"


@test
def a_dependent_launch_still_starts_early():
    assert cleanly(app("early_start")) == run(app("early_start"))[0] == b"it started early\n"


@test
def a_green_context_is_followed():
    output, errors = run(behind_gpulog(app("green")), 1)
    assert output.count(b"round 1") == 2 and "not followed" not in errors, (output, errors)
    says(errors, "kernel `wild` faulted")


@test
def warps_that_keep_only_24_registers():
    assert sorted(cleanly(app("fewest_registers")).decode().splitlines()) == sorted(
        f"producer {thread} gave 0.500000" for thread in range(128)
    )


@test
def device_resets():
    same(app("resets"), 8)


for name, count in {"loads": 48, "launches": 14, "reloads": 40, "contexts": 12, "by_address": 4}.items():
    TESTS[f"run:driver_{name}"] = lambda name=name, count=count: same(driver(name), count)
for name, count in {"fork_and_exec": 6, "quick_exit": 2, "odd_images": 2}.items():
    TESTS[f"run:driver_{name}"] = lambda name=name, count=count: same(driver(name), count)


@test
def messages_keep_their_place_among_the_hosts():
    expected = "".join(f"before {number}\nhello {number}:0\nafter {number}\n" for number in range(100))
    expect_lines(cleanly(driver("order")).decode().splitlines(), expected.splitlines())


@test
def an_assertion_is_reported_before_the_program_aborts():
    _, errors = run(behind_gpulog(app("assert_and_abort")), -signal.SIGABRT)
    one_report(errors, "last messages:", "checking 3", "SIGABRT")
    (error,) = [event for event in events(app("assert"), status=1) if event["event"] == "error"]
    assert (error["function"], error["count"], error["exact"]) == ("void bounds(unsigned int)", 16000, False), error


@test
def failures_keep_their_codes():
    for scenario, code, words in [
        ("barrier", 710, "length != 0"),
        ("nameless", 710, "out of luck"),
        ("fault", 700, "illegal"),
    ]:
        output, errors = run(behind_gpulog(app(scenario)), 1)
        assert output.endswith(f"the wait gave {code}\n".encode()) and words in errors, (output, errors)


@test
def a_hang_shows_live_and_after_a_kill():
    program = subprocess.Popen(behind_gpulog(app("hang")), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        lines = sorted(program.stdout.readline() for _ in range(3))
        assert lines == [f"block {block} waits\n" for block in range(3)] and program.poll() is None
        os.kill(int(os.path.basename(rings()[0]).split("-")[1]), signal.SIGKILL)
        assert program.wait(20) == -signal.SIGKILL and rings()[0] in program.stderr.read()
    finally:
        program.kill()
    says(dump(rings()[0]), "killed", *lines)
    says(dump("--where", rings()[0]), '3 warps at printf("block %u waits')


@test
def ranks_share_one_self_test():
    os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(dir=SCRATCH)
    ranks = f"for rank in 0 1 2 3; do RANK=$rank {' '.join(app('hello'))} & done; wait"
    assert sorted(event["rank"] for event in events(["sh", "-c", ranks])) == sorted(list(range(4)) * 8)
    assert "printf and assert are captured" in run([GPULOG, "doctor"])[0].decode()


@test
def a_programs_own_logger_keeps_its_events():
    for suite in ["cpp-released", "cpp-units", "cpp-rdc", "gpulog-scenarios", "examples"]:
        names = run([f"{BUNDLE}/tests/{suite}", "list", "gpu"])[0].decode().split()
        for name in [name for name in names if re.search(OWN_LOGGERS, name)]:
            run(behind_gpulog([f"{BUNDLE}/tests/{suite}", "run", name, "gpu"], "--filter", "off,text=unknown"))


@test
def under_compute_sanitizer():
    if not shutil.which("compute-sanitizer"):
        print("compute-sanitizer is not on the PATH")
        sys.exit(SKIPPED)
    output = cleanly(["compute-sanitizer", "--error-exitcode=9", *app("hello")], "--format", "text")
    assert output.count(b"] round 1") == 8, output


@test
def torch_assert():
    _, errors = run(behind_gpulog(framework("torch", "torch_assert")), 1)
    one_report(errors, "device-side assert triggered", "in function `", "16,000 threads")
    assert len(errors.splitlines()) < 60


@test
def torch_trains_to_the_same_bits():
    command = framework("torch", "torch_train")
    assert cleanly(command) == run(command)[0]
    # It has kernels with the writer in them, or this would leave no ring.
    run(behind_gpulog(["sh", "-c", f"{' '.join(command)}; exit 1"]), 1)
    assert rings()


@test
def torch_with_a_graph_nccl_and_its_profiler():
    assert cleanly(framework("torch", "torch_tools")).endswith(b"8.0\nTrue\n")


@test
def torchrun():
    framework("torch", "")
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    found = events([sys.executable, *launcher, *framework("cupy", "cupy_print")[1:]])
    assert sorted((event["rank"], event["args"][0]["value"]) for event in found) == [(0, 0)] * 64 + [(1, 1)] * 64


@test
def inductor_assert():
    one_report(run(behind_gpulog(framework("torch", "inductor_assert")), 1)[1], "index out of bounds")


@test
def cupy_with_only_the_header():
    assert cleanly(framework("cupy", "cupy_macros")) == b"macro 0\nmacro 1\n"
    assert cleanly(framework("cupy", "cupy_macros"), "--filter", "text=MACRO,thread=1") == b"macro 1\n"


for name, count in {"triton": 512, "cupy": 64, "numba": 64, "jax": 128}.items():
    TESTS[f"run:{name}_print"] = lambda name=name, count=count: same(framework(name, f"{name}_print"), count)


def names(command, status, *parts, flags=()):
    """The report says so, and so does a dump of what is left."""
    says(run(behind_gpulog(command, *flags), status)[1], *parts)
    says(dump(rings()[0]), *parts)


for name, status, parts in [
    ("fault", 1, ["kernel `stray` faulted", "#200 `idle<float>`", "> #201 `stray`, grid (3,1,1)"]),
    ("fault_beside_a_kernel", 1, ["which kernel is unknown", "2 streams", "> #1 `stall`", "> #12 `stray`"]),
    ("fault_after_other_streams", 1, ["kernel `stray` faulted", "> #4 `stray`"]),
    ("fault_in_a_graph", 1, ["which kernel is unknown", "> #2 a graph", "with `stray`"]),
    ("assertion_beside_a_kernel", 1, ["kernel `check_index` failed an assertion"]),
    ("killed_behind_a_busy_stream", -signal.SIGKILL, ["> #1 `stall`"]),
]:
    TESTS[f"run:names_{name}"] = lambda name=name, status=status, parts=parts: names(failing(name), status, *parts)


@test
def files_of_a_fault():
    """With FIXTURES_DIR set to a folder, it also writes the fixtures of the command's tests there."""
    flags = ["--capacity", "64K", "--record", f"{SCRATCH}/fault.rec"]
    names(failing("fault_in_a_graph"), 1, "with `stray`", flags=flags)
    says(dump(flags[-1]), "with `stray`", "hello 0:1")
    if "FIXTURES_DIR" in os.environ:
        shutil.copy(flags[-1], os.environ["FIXTURES_DIR"])
        with open(rings()[0], "rb") as ring, open(f"{os.environ['FIXTURES_DIR']}/fault.ring.gz", "wb") as packed:
            packed.write(gzip.compress(ring.read()))


HANG_FLAGS = ("--hang-after", "2s", "--kill")
for name, command, status, flags, part in [
    ("hang", lambda: failing("long_hang"), 124, HANG_FLAGS, "> #201 `stall`"),
    ("runtime_hang", lambda: app("hang", "shared"), 124, HANG_FLAGS, "the first unfinished launch is `"),
    ("torch_fault", lambda: framework("torch", "torch_fault"), 1, [], "CUDAFunctorOnSelf_add"),
    ("torch_hang", lambda: framework("torch", "torch_hang"), 124, HANG_FLAGS, "spin_kernel`"),
    ("triton_fault", lambda: framework("triton", "triton_fault"), 1, [], "kernel `stray` faulted"),
    ("triton_hang", lambda: framework("triton", "triton_hang"), 124, HANG_FLAGS, "launch is `stall`"),
]:
    TESTS[f"run:names_{name}"] = lambda command=command, status=status, flags=flags, part=part: names(
        command(), status, part, flags=flags
    )


@test
def messages_name_their_kernels():
    for scenario, count in [("speak_in_turns", 120), ("speak_at_once", 1800)]:
        found = events(failing(scenario))
        assert len(found) == count and all(event["text"].startswith(event["kernel"] or "") for event in found)
        assert scenario == "speak_at_once" or all(event["kernel"] for event in found)


@test
def a_hang_is_reported_once_and_a_slow_stream_is_none():
    assert run(behind_gpulog(failing("short_hang"), "--hang-after", "1s"))[1].count("has finished none") == 1
    cleanly(failing("slow_but_moving"), *HANG_FLAGS)
    cleanly(failing("idle_with_no_wait"), *HANG_FLAGS)


@test
def the_odd_rank_comes_first():
    ranks = f"for rank in 0 1 2 3 4; do RANK=$rank {' '.join(failing('hang_by_rank'))} & done; wait"
    run(behind_gpulog(["sh", "-c", ranks], "--hang-after", "8s", "--kill"), 124)
    says(
        dump("--where", os.environ["GPULOG_DIR"]), "the rarest first:\n  rank 3: in `stray`", "ranks 0-2, 4: in `stall`"
    )


def to_the_line(command, status, *parts, flags=()):
    says(run(behind_gpulog(command, "--cores", "--save", SCRATCH, *flags), status)[1], *parts)
    (core,) = glob.glob(f"{SCRATCH}/gpulog-cores-*/*")
    says(dump(core), *parts)
    if "FIXTURES_DIR" in os.environ:
        shutil.copy(core, f"{os.environ['FIXTURES_DIR']}/{command[-2 if os.path.isdir(command[-1]) else -1]}.core")


for name in ["fault", "fault_in_a_graph"]:
    TESTS[f"run:core_of_a_{name}"] = lambda name=name: to_the_line(
        failing(name, f"{PROGRAMS}/lineinfo"), -signal.SIGABRT, "kernel `stray` faulted on GPU 0", "kernels.cu:"
    )


@test
def core_of_a_hang():
    parts = ["3 warps on the GPU", "of kernel `stall`", "inlined in `stall` at "]
    to_the_line(failing("long_hang", f"{PROGRAMS}/lineinfo"), 124, *parts, flags=HANG_FLAGS)


@test
def core_of_a_triton_fault():
    to_the_line(framework("triton", "triton_fault"), -signal.SIGABRT, "`stray` faulted on GPU 0", "frameworks.py:")


if sys.argv[1] == "list":
    print("\n".join(TESTS))
else:
    with tempfile.TemporaryDirectory() as SCRATCH, tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        os.environ["GPULOG_DIR"] = folder
        TESTS[sys.argv[2]]()
