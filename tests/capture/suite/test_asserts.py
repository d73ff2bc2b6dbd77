"""`--on-assert exit`: failed threads exit, one wait returns the error, and the context lives."""

import json

import pytest
from support import PROGRAMS, behind_gpulog, dump, outcome, rings, run, says

WAITS = ["context", "stream", "stream query", "event", "event query", "copy"]


def asserts(scenario, *flags):
    return behind_gpulog([f"{PROGRAMS}/asserts", scenario, PROGRAMS], "--on-assert", "exit", *flags)


def go_on(scenario, *flags):
    """The program's own lines, and the errors."""
    output, remarks = run(asserts(scenario, "--format", "json", *flags))
    lines = output.decode().splitlines()
    events = [json.loads(line) for line in lines if line.startswith("{")]
    errors = [event for event in events if event["event"] == "error"]
    assert not any(error["sticky"] for error in errors) and "went on after" in remarks, remarks
    return [line for line in lines if not line.startswith("{")], errors


def counts(errors):
    return [(error["kernel"], error["count"], error["exact"]) for error in errors]


def test_every_kind_of_wait_returns_the_error_once():
    lines, errors = go_on("every_wait")
    assert lines == [f"{wait}: 710 0" for wait in WAITS] + ["healthy: 0 0"]
    assert counts(errors) == [("check_all", count, True) for count in range(1, 7)]
    assert {error["text"] for error in errors} == {"index < length"}
    says(dump(rings()[0]), "kernel `check_all` failed an assertion in 6 threads\n", "exited")


@pytest.mark.parametrize(
    "scenario, waits, expected",
    [
        ("other_calls", 1, [("check_all", 63)]),
        ("queued", 1, [("check_then_sync", 182), ("check_all", 28)]),
        ("graph", 2, [("check_all", 118)] * 4),
        ("many", 1, [("check_all", 1)] * 300),
        ("large", 1, [("check_then_sync", 16_384 * 256 - 1_000)]),
    ],
    ids=["other_calls", "queued", "graph", "many", "large"],
)
def test_each_failed_launch_is_counted_exactly(scenario, waits, expected):
    lines, errors = go_on(scenario, "--no-stacks")
    assert [line.split(": ")[1] for line in lines] == ["710 0"] * waits
    assert counts(errors) == [(kernel, count, True) for kernel, count in expected]


@pytest.mark.parametrize(
    "scenario, limits", [("prints", range(1, 21)), ("graph_with_prints", [10] * 4)], ids=["launches", "graph"]
)
def test_each_report_has_what_its_own_launch_has_printed(scenario, limits):
    _, errors = go_on(scenario)
    failed = [error["block"][0] * 64 + error["thread"][0] for error in errors]
    assert len(failed) == len(limits), errors
    expected = [f"0\nfinal: index {at} final: is not below {limit}" for at, limit in zip(failed, limits, strict=True)]
    assert [error["text"] for error in errors] == expected


def test_each_report_has_the_text_that_its_own_launch_has_built():
    _, errors = go_on("texts")
    assert [(error["text"], error["other_texts"]) for error in errors] == [(f"below {n:02}", []) for n in range(1, 41)]


def test_a_graph_that_has_passed_its_failed_node_may_take_its_time():
    assert go_on("long_graph", "--hang-after", "500ms")[0] == ["long graph: 710 0"]


@pytest.mark.parametrize("scenario", ["stuck_at_a_barrier", "stuck_on_a_full_gpu", "stuck_behind_a_free"])
def test_a_launch_that_needs_its_failed_threads_is_ended(scenario):
    status, output, errors = outcome(asserts(scenario, "--hang-after", "1s"))
    assert status == 1 and b" 0" not in output, (status, output, errors)
    says(errors, "has not finished 1s after its failed threads exited", "failed an assertion", "can't use the GPU")
    assert "partial results" not in errors and "` faulted" not in errors, errors
