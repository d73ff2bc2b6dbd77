"""What is captured, and that it is what the vendor would have printed."""

import os
import re
import shutil
import signal
import subprocess
import sys

import pytest
from support import (
    BUILDS,
    BUNDLE,
    GPULOG,
    app,
    behind_gpulog,
    captures,
    cleanly,
    driver,
    dump,
    events,
    expect_lines,
    following,
    framework,
    harmless,
    one_report,
    outcome,
    rings,
    run,
    same,
    same_bytes,
    says,
    scratch,
)


@pytest.mark.parametrize("build", BUILDS)
def test_built(build, monkeypatch):
    # What CUDA needs of any program that is built with AddressSanitizer.
    monkeypatch.setenv("ASAN_OPTIONS", "protect_shadow_gap=0:detect_leaks=0")
    same(app("resources", build), 128 + 64 + 64 + 128)
    same(app("graph", build), 6)
    output, errors = run(behind_gpulog(app("assert", build)), 1)
    assert output == b"checking 4000\nthe wait gave 710\n", output
    one_report(errors, "thread_number() < length", "app.cu:", "`void bounds(unsigned int)`", "threads or more")


def test_formats_give_the_vendors_bytes():
    same(app("formats"), 2 * 37 - 2, arrange=list)


def test_odd_formats_are_left_to_the_vendor():
    output, errors = run(behind_gpulog(app("odd_formats")))
    assert sorted(output) == sorted(run(app("odd_formats"))[0])
    assert errors.count("gpulog:") == 1 and "left to the vendor's" in errors, errors


def test_conversions_past_the_32nd_stand_for_themselves():
    assert cleanly(app("too_many")).decode() == "".join(f"{number} " for number in range(32)) + "%d = 32\n"


def test_formats_that_are_built_at_run_time():
    expected = [f"format {thread:06} has {thread} and text"[thread % 3 :] for thread in range(400 * 256)]
    expect_lines(sorted(cleanly(app("built_formats")).decode().splitlines()), sorted(expected))
    arguments = {tuple(argument["type"] for argument in event["args"]) for event in events(app("built_formats"))}
    assert arguments == {("i32", "cstr")}, arguments


def test_a_flood_loses_nothing_and_keeps_each_threads_order():
    rounds = [0] * (400 * 256)
    for line in cleanly(app("flood")).decode().splitlines():
        thread, number = map(int, line.split()[:2])
        text = f" {'some text'[thread % 256 % 9 :]}" if (thread + number) % 3 == 0 else ""
        assert line == f"{thread} {rounds[thread]}{text}", line
        rounds[thread] += 1
    assert set(rounds) == {20}


def test_filters_apply():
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


def test_a_kernel_that_a_kernel_launches():
    same(app("child_kernel", "rdc"), 2)


def test_threads_with_streams_of_their_own():
    same(app("threads", "shared"), 8 * 20 * 6)


def test_a_first_launch_beside_a_spinning_kernel(monkeypatch):
    for connections in ["8", "1"]:
        monkeypatch.setenv("CUDA_DEVICE_MAX_CONNECTIONS", connections)
        assert cleanly(app("spinner")) == b"releasing\nthe spinner was released\n" * 2
    assert len(events(app("spinner"))) == 2


def test_following_holds_up_no_other_stream(monkeypatch):
    for connections in ["8", "1"]:
        monkeypatch.setenv("CUDA_DEVICE_MAX_CONNECTIONS", connections)
        assert cleanly(app("many_spinners")) == b"20 spinners were released\n"


def test_a_dependent_launch_still_starts_early():
    assert cleanly(app("early_start")) == run(app("early_start"))[0] == b"it started early\n"


def test_a_green_context_is_followed():
    output, errors = run(behind_gpulog(app("green")), 1)
    assert output.count(b"round 1") == 2 and "not followed" not in errors, (output, errors)
    says(errors, "kernel `wild` faulted")


def test_warps_that_keep_only_24_registers():
    assert sorted(cleanly(app("fewest_registers")).decode().splitlines()) == sorted(
        f"producer {thread} gave 0.500000" for thread in range(128)
    )


def test_device_resets():
    same_bytes(app("resets"))


def test_device_resets_are_captured():
    captures(app("resets"), 8)


DRIVER_MESSAGES = {
    "loads": 48,
    "launches": 14,
    "reloads": 40,
    "contexts": 12,
    "by_address": 4,
    "fork_and_exec": 6,
    "quick_exit": 2,
    "odd_images": 2,
}


@pytest.mark.parametrize("scenario", DRIVER_MESSAGES)
def test_driver(scenario):
    same(driver(scenario), DRIVER_MESSAGES[scenario])


def test_messages_keep_their_place_among_the_hosts():
    expected = "".join(f"before {number}\nhello {number}:0\nafter {number}\n" for number in range(100))
    expect_lines(cleanly(driver("order")).decode().splitlines(), expected.splitlines())


def test_an_assertion_is_reported_before_the_program_aborts():
    _, errors = run(behind_gpulog(app("assert_and_abort")), -signal.SIGABRT)
    one_report(errors, "last messages:", "checking 3", "SIGABRT")
    (error,) = [event for event in events(app("assert"), status=1) if event["event"] == "error"]
    assert (error["function"], error["count"], error["exact"]) == ("void bounds(unsigned int)", 16000, False), error


def test_failures_keep_their_codes():
    for scenario, code, words in [
        ("barrier", 710, "length != 0"),
        ("nameless", 710, "out of luck"),
        ("fault", 700, "illegal"),
    ]:
        output, errors = run(behind_gpulog(app(scenario)), 1)
        assert output.endswith(f"the wait gave {code}\n".encode()) and words in errors, (output, errors)


def test_a_hang_shows_live_and_after_a_kill():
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


def test_ranks_share_one_self_test(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", scratch())
    ranks = f"for rank in 0 1 2 3; do RANK=$rank {' '.join(app('hello'))} & done; wait"
    assert sorted(event["rank"] for event in events(["sh", "-c", ranks])) == sorted(list(range(4)) * 8)
    assert "printf and assert are captured" in run([GPULOG, "doctor"])[0].decode()


def needs_tool(name):
    if not shutil.which(name):
        pytest.skip(f"{name} is not on the PATH")


def with_everything_filtered(*command):
    """Runs a test of another suite, which checks that its own Logger still gets its events."""
    return run(behind_gpulog(command, "--filter", "off,text=unknown"))


@pytest.mark.parametrize(
    "test",
    [
        "cpp:flood_waits",
        "cpp:nvrtc_flood_waits",
        "cpp:trap",
        "cpp:a_logger_outlives_a_reset",
        "cpp-units:every_unit_prints",
        "cpp-rdc:every_unit_prints",
    ],
)
def test_own_logger_keeps_its_events(test):
    with_everything_filtered(f"{BUNDLE}/tests/{test.split(':')[0]}", "run", test)


def test_own_logger_keeps_its_events_in_rust():
    output, _ = with_everything_filtered(f"{BUNDLE}/bin/gpulog-scenarios", "--exact", "gpu::two_modules")
    says(output.decode(), " 1 passed;")


def test_own_logger_keeps_its_events_in_an_example():
    output, errors = with_everything_filtered(f"{BUNDLE}/bin/arithmetic")
    assert "Running on the GPU" in errors and output.count(b"] M = ") == 8, (output, errors)


def test_under_compute_sanitizer():
    needs_tool("compute-sanitizer")
    output = cleanly(["compute-sanitizer", "--error-exitcode=9", *app("hello")], "--format", "text")
    assert output.count(b"] round 1") == 8, output


SANITIZED = {
    "no_call_fails": lambda: following("no_call_fails"),
    "graph": lambda: app("graph"),
    "resets": lambda: app("resets"),
    "fault": lambda: app("fault"),
    "cupy": lambda: framework("cupy", "cupy_print"),
}


@pytest.mark.parametrize("program", SANITIZED)
def test_compute_sanitizer_finds_the_same_errors(program):
    needs_tool("compute-sanitizer")
    checked = ["compute-sanitizer", "--report-api-errors=all", *SANITIZED[program]()]
    vendors, ours = (
        re.findall(rb"Program hit .*|ERROR SUMMARY.*", outcome(one)[1]) for one in [checked, behind_gpulog(checked)]
    )
    assert vendors and ours == vendors, (ours, vendors)


def test_under_nsight_compute():
    needs_tool("ncu")
    # That metric has it add code to the kernel, and needs no hardware counter.
    profiled = ["ncu", "--clock-control=none", "--metrics=sass__inst_executed_local_loads", *harmless("stack_limits")]
    # Where the user may not profile, ncu ends with a status of its own.
    status, output, errors = outcome(behind_gpulog(profiled, "--format", "text"))
    assert status == outcome(profiled)[0] and output.count(b"the frame is intact") == 2, (status, output, errors)
    assert b"] a frame of 4096 bytes" in output, output


def test_a_copy_to_pageable_memory_has_the_lines_before_it_out():
    expected = ["kernel 0", *(line for number in range(20) for line in [f"kernel {number}", "host"])]
    expect_lines(cleanly(harmless("pageable_copy")).decode().splitlines(), expected)


def test_a_stopped_process_loses_no_line():
    assert len(cleanly(harmless("stopped_in_a_flood"), "--capacity", "1M").splitlines()) == 256 * 1000


def test_a_slow_reader_loses_no_line():
    flood = " ".join(behind_gpulog(app("flood")))
    assert run(["sh", "-c", f"{flood} | (sleep 7; wc -l)"]) == (b"2048000\n", "")


def test_a_reader_that_leaves_ends_the_program():
    flood = " ".join(behind_gpulog(app("flood")))
    assert run(["bash", "-c", f"{flood} | head -n 1 >/dev/null; echo ${{PIPESTATUS[0]}}"]) == (b"141\n", "")
    assert not rings()


def test_a_limit_keeps_its_lines_through_a_trap():
    for limit in [1, 40]:
        output, _ = run(behind_gpulog(harmless("few_give_up"), "--filter", f"limit={limit}"), 1)
        assert output == b"giving up\n" * limit + b"the wait gave 719\n", output


def test_texts_that_are_built_at_run_time_make_one_report():
    _, errors = run(behind_gpulog(harmless("built_texts")), 1)
    one_report(errors, "kernel `built_texts` failed an assertion in 24 threads")
    assert len(set(re.findall(r"gpulog: +(?:or: )?index 0010\d\d is out of range", errors))) == 5, errors
    says(dump(rings()[0]), "in 24 threads", "or: index 0010")
    output, errors = run(behind_gpulog(harmless("many_built_texts")), 1)
    assert output == b"the wait gave 710\n" and errors.count("failed an assertion") == 1, errors


def test_a_kernel_in_another_contexts_stream_is_captured():
    same(following("stream_of_another_context"), 1)


def test_a_detached_context_is_let_go():
    same(following("detach"), 6)


def test_a_green_context_that_ends_is_let_go():
    same(harmless("green_contexts"), 3)


def test_torch_assert():
    _, errors = run(behind_gpulog(framework("torch", "torch_assert")), 1)
    one_report(errors, "device-side assert triggered", "in function `", "16,000 threads")
    assert len(errors.splitlines()) < 60


def test_torch_trains_to_the_same_bits():
    command = framework("torch", "torch_train")
    assert cleanly(command) == run(command)[0]


def test_torch_trains_with_a_ring():
    """The comparison above would show nothing if gpulog had passed that program by."""
    command = framework("torch", "torch_train")
    run(behind_gpulog(["sh", "-c", f"{' '.join(command)}; exit 1"]), 1)
    assert rings()


def test_torch_with_a_graph_nccl_and_its_profiler():
    assert cleanly(framework("torch", "torch_tools")).endswith(b"8.0\nTrue\n")


def test_torchrun():
    framework("torch", "")
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    found = events([sys.executable, *launcher, *framework("cupy", "cupy_print")[1:]])
    assert sorted((event["rank"], event["args"][0]["value"]) for event in found) == [(0, 0)] * 64 + [(1, 1)] * 64


def test_inductor_assert():
    one_report(run(behind_gpulog(framework("torch", "inductor_assert")), 1)[1], "index out of bounds")


def test_cupy_with_only_the_header():
    assert cleanly(framework("cupy", "cupy_macros")) == b"macro 0\nmacro 1\n"
    assert cleanly(framework("cupy", "cupy_macros"), "--filter", "text=MACRO,thread=1") == b"macro 1\n"


def test_triton_print():
    same(framework("triton", "triton_print"), 512)


def test_cupy_print():
    same(framework("cupy", "cupy_print"), 64)


def test_numba_print():
    same(framework("numba", "numba_print"), 64)


def test_jax_print():
    same(framework("jax", "jax_print"), 128)


def with_a_copy_of_the_driver(command, messages):
    folder = scratch()
    shutil.copy(re.search(r"driver +(\S+),", run([GPULOG, "doctor"])[0].decode())[1], f"{folder}/libcuda.so.1")
    with_copy = ["env", f"LD_LIBRARY_PATH={folder}:{os.environ.get('LD_LIBRARY_PATH', '')}"]
    output, loaded = run(behind_gpulog([*with_copy, "LD_DEBUG=libs", *command], "--format", "json"))
    assert output.count(b'{"event":"message"') == messages, output
    assert set(re.findall(r"calling init: (\S*libcuda\.so\.\S+)", loaded)) == {f"{folder}/libcuda.so.1"}


def test_a_script_chooses_the_driver():
    with_a_copy_of_the_driver(app("hello"), 8)


def test_a_script_chooses_the_driver_of_a_shared_runtime():
    with_a_copy_of_the_driver(app("hello", "shared"), 8)


def test_a_script_chooses_the_driver_that_a_program_links():
    with_a_copy_of_the_driver(driver("hello"), 2)


def test_a_cold_cache_shows_the_program_no_child(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", scratch())
    assert len(events(driver("childless"))) == 2


def test_the_doctor_tries_the_runtimes_lookup():
    says(run([GPULOG, "doctor"])[0].decode(), "ok  lookup")


def test_the_jit_log_has_its_register_report(monkeypatch):
    monkeypatch.setenv("CUDA_CACHE_DISABLE", "1")
    outputs = [run(driver("info_log"))[0], cleanly(driver("info_log"))]
    vendors, ours = (re.findall(rb"Used \d+ registers|cut to 8 bytes: .*", output) for output in outputs)
    assert any(line.startswith(b"Used") for line in vendors) and ours == vendors, (ours, vendors)
