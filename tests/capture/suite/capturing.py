"""What is captured, and that it is what the vendor would have printed."""

import os
import re
import shutil
import signal
import subprocess
import sys

from support import (
    BUILDS,
    BUNDLE,
    GPULOG,
    SKIPPED,
    TESTS,
    app,
    behind_gpulog,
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
    says,
    scratch,
    test,
)

# Tests of the other suites, which check their own events.
OWN_LOGGERS = "flood_waits|every_unit_prints|:trap|outlives_a_reset|two_modules|first_release|example_arithmetic"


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
def following_holds_up_no_other_stream():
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
    os.environ["XDG_CACHE_HOME"] = scratch()
    ranks = f"for rank in 0 1 2 3; do RANK=$rank {' '.join(app('hello'))} & done; wait"
    assert sorted(event["rank"] for event in events(["sh", "-c", ranks])) == sorted(list(range(4)) * 8)
    assert "printf and assert are captured" in run([GPULOG, "doctor"])[0].decode()


def with_its_own_logger(suite):
    names = run([f"{BUNDLE}/tests/{suite}", "list", "gpu"])[0].decode().split()
    for name in [name for name in names if re.search(OWN_LOGGERS, name)]:
        run(behind_gpulog([f"{BUNDLE}/tests/{suite}", "run", name, "gpu"], "--filter", "off,text=unknown"))


for suite in ["cpp-released", "cpp-units", "cpp-rdc", "gpulog-scenarios", "examples"]:
    TESTS[f"run:own_logger_keeps_its_events_{suite}"] = lambda suite=suite: with_its_own_logger(suite)


@test
def under_compute_sanitizer():
    if not shutil.which("compute-sanitizer"):
        print("compute-sanitizer is not on the PATH")
        sys.exit(SKIPPED)
    output = cleanly(["compute-sanitizer", "--error-exitcode=9", *app("hello")], "--format", "text")
    assert output.count(b"] round 1") == 8, output
    for command in [
        following("no_call_fails"),
        app("graph"),
        app("resets"),
        app("fault"),
        framework("cupy", "cupy_print"),
    ]:
        checked = ["compute-sanitizer", "--report-api-errors=all", *command]
        vendors, ours = (
            re.findall(rb"Program hit .*|ERROR SUMMARY.*", outcome(one)[1]) for one in [checked, behind_gpulog(checked)]
        )
        assert vendors and ours == vendors, (command, ours, vendors)


@test
def under_nsight_compute():
    if not shutil.which("ncu"):
        print("ncu is not on the PATH")
        sys.exit(SKIPPED)
    # That metric has it add code to the kernel, and needs no hardware counter.
    profiled = ["ncu", "--clock-control=none", "--metrics=sass__inst_executed_local_loads", *harmless("stack_limits")]
    # Where the user may not profile, ncu ends with a status of its own.
    status, output, errors = outcome(behind_gpulog(profiled, "--format", "text"))
    assert status == outcome(profiled)[0] and output.count(b"the frame is intact") == 2, (status, output, errors)
    assert b"] a frame of 4096 bytes" in output, output


@test
def a_copy_to_pageable_memory_has_the_lines_before_it_out():
    expected = ["kernel 0", *(line for number in range(20) for line in [f"kernel {number}", "host"])]
    expect_lines(cleanly(harmless("pageable_copy")).decode().splitlines(), expected)


@test
def a_stopped_process_loses_no_line():
    assert len(cleanly(harmless("stopped_in_a_flood"), "--capacity", "1M").splitlines()) == 256 * 1000


@test
def a_slow_reader_loses_no_line():
    flood = " ".join(behind_gpulog(app("flood")))
    assert run(["sh", "-c", f"{flood} | (sleep 7; wc -l)"]) == (b"2048000\n", "")


@test
def a_reader_that_leaves_ends_the_program():
    flood = " ".join(behind_gpulog(app("flood")))
    assert run(["bash", "-c", f"{flood} | head -n 1 >/dev/null; echo ${{PIPESTATUS[0]}}"]) == (b"141\n", "")
    assert not rings()


@test
def a_limit_keeps_its_lines_through_a_trap():
    for limit in [1, 40]:
        output, _ = run(behind_gpulog(harmless("few_give_up"), "--filter", f"limit={limit}"), 1)
        assert output == b"giving up\n" * limit + b"the wait gave 719\n", output


@test
def texts_that_are_built_at_run_time_make_one_report():
    _, errors = run(behind_gpulog(harmless("built_texts")), 1)
    one_report(errors, "kernel `built_texts` failed an assertion in 24 threads")
    assert len(set(re.findall(r"gpulog: +(?:or: )?index 0010\d\d is out of range", errors))) == 5, errors
    says(dump(rings()[0]), "in 24 threads", "or: index 0010")
    assert run(behind_gpulog(harmless("many_built_texts")), 1)[1].count("failed an assertion") == 1


@test
def a_kernel_in_another_contexts_stream_is_captured():
    same(following("stream_of_another_context"), 1)


@test
def a_detached_context_is_let_go():
    same(following("detach"), 6)


@test
def a_green_context_that_ends_is_let_go():
    same(harmless("green_contexts"), 3)


@test
def torch_assert():
    _, errors = run(behind_gpulog(framework("torch", "torch_assert")), 1)
    one_report(errors, "device-side assert triggered", "in function `", "16,000 threads")
    assert len(errors.splitlines()) < 60


@test
def torch_trains_to_the_same_bits():
    command = framework("torch", "torch_train")
    assert cleanly(command) == run(command)[0]


@test
def torch_trains_with_a_ring():
    """The comparison above would show nothing if gpulog had passed that program by."""
    command = framework("torch", "torch_train")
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


def with_a_copy_of_the_driver(command, messages):
    folder = scratch()
    shutil.copy(re.search(r"driver +(\S+),", run([GPULOG, "doctor"])[0].decode())[1], f"{folder}/libcuda.so.1")
    with_copy = ["env", f"LD_LIBRARY_PATH={folder}:{os.environ.get('LD_LIBRARY_PATH', '')}"]
    output, loaded = run(behind_gpulog([*with_copy, "LD_DEBUG=libs", *command], "--format", "json"))
    assert output.count(b'{"event":"message"') == messages, output
    assert set(re.findall(r"calling init: (\S*libcuda\.so\.\S+)", loaded)) == {f"{folder}/libcuda.so.1"}


@test
def a_script_chooses_the_driver():
    with_a_copy_of_the_driver(app("hello"), 8)


@test
def a_script_chooses_the_driver_of_a_shared_runtime():
    with_a_copy_of_the_driver(app("hello", "shared"), 8)


@test
def a_script_chooses_the_driver_that_a_program_links():
    with_a_copy_of_the_driver(driver("hello"), 2)


@test
def a_cold_cache_shows_the_program_no_child():
    os.environ["XDG_CACHE_HOME"] = scratch()
    assert len(events(driver("childless"))) == 2


@test
def the_doctor_tries_the_runtimes_lookup():
    says(run([GPULOG, "doctor"])[0].decode(), "ok  lookup")


@test
def the_jit_log_has_its_register_report():
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    outputs = [run(driver("info_log"))[0], cleanly(driver("info_log"))]
    vendors, ours = (re.findall(rb"Used \d+ registers|cut to 8 bytes: .*", output) for output in outputs)
    assert vendors and ours == vendors, (ours, vendors)
