"""Every scenario of every unchanged program, with and without `gpulog run`.

Both runs have to end, with the same status, and print the same bytes in the same order. The tables below have the
exceptions, so a new scenario is compared in full unless it is added to one.

The run with gpulog gets one attempt. The run without it is only the reference, and is made again if the driver has
spoiled it.
"""

import collections
import glob
import os
import signal

import pytest
from support import (
    BUNDLE,
    PROGRAMS,
    TIME_LIMIT,
    app,
    behind_gpulog,
    driver,
    expect_lines,
    failing,
    following,
    graphs,
    harmless,
    outcome,
    scratch,
)


def outputs(scenario):
    return [f"{PROGRAMS}/outputs", scenario, f"{PROGRAMS}/kernels.cubin"]


UNCHANGED_PROGRAMS = [app, driver, failing, following, graphs, harmless, outputs]
# The statuses of a program that has met an error which is not its subject, and of one that needs a newer driver.
BROKEN, UNSUPPORTED = 2, 77

# Several warps or host threads print at once, in an order that differs between two runs of the vendor's too.
UNORDERED = {
    "app": {"few_built_formats", "hello", "resources", "shared_formats", "threads"},
    "failing": {"speak_in_turns", "speak_at_once", "fault_in_a_graph"},
    # The vendor keeps its lines past a small copy to pageable memory, and gpulog does not.
    "harmless": {"stopped_in_a_flood", "pageable_copy"},
    "outputs": {"assign_after_the_launch"},
}
# The vendor loses lines if no more than a query follows the kernel. gpulog has to print at least the rest.
LOSSY = {"driver": {"no_wait", "order"}}
# A trap cuts some threads' lines off, and which differs from run to run.
CUT_OFF = {"harmless": {"few_give_up", "many_give_up"}}
NOT_COMPARED = {
    "app": {
        "too_many": "the vendor prints garbage",
        "built_formats": "the vendor garbles lines once its buffer of strings has wrapped",
        "flood": "the vendor's printf can crash the process once its buffer of strings has wrapped",
        "fewest_registers": "the vendor's printf faults",
        "hang": "it only waits to be killed",
    },
    "driver": {
        "overfill_a_pipe": "it needs a reader of its own",
        "info_log": "the log has the compiler's times",
        "lookup_versions": "it names the library that has each function",
    },
    "failing": {"long_hang": "it only waits to be killed", "hang_by_rank": "it only waits to be killed"},
    "graphs": {
        **dict.fromkeys(
            ["updates_with_no_clone", "with_no_context", "fault_beside_another_exit"],
            "it is only for the mock driver",
        ),
        "hang": "it only waits to be killed",
        **dict.fromkeys(
            [
                "fault_in_a_chain",
                "fault_in_a_later_replay",
                "fault_after_updates",
                "fault_in_a_branch",
                "fault_behind_a_programmatic_edge",
                "fault_in_a_child",
                "fault_in_a_while",
                "killed_in_a_graph",
            ],
            "it prints nothing, and `test_graphs` checks its status",
        ),
    },
    "harmless": {"many_built_texts": "on a busy GPU the vendor's assert gives error 719 at times, in place of 710"},
    "following": {
        "fault_in_a_copy": "only the mock driver takes that copy",
        "fault_in_a_copy_beside_a_kernel": "only the mock driver takes that copy",
    },
}
VARIABLES = {"blocking_launches": {"CUDA_LAUNCH_BLOCKING": "1"}}
# Seconds for a run without gpulog. After a hang, this leaves time for a second one and for the run with gpulog.
REFERENCE_LIMIT = float(TIME_LIMIT) / 3


def observe(command, seconds=TIME_LIMIT):
    """Its status, and its lines with those of any file that it writes."""
    folder = scratch()
    status, output, errors = outcome(command, folder, seconds)
    for path in sorted(glob.glob(f"{folder}/*")):
        with open(path, "rb") as file:
            output += f"in {os.path.basename(path)}:\n".encode() + file.read()
    return status, output.split(b"\n"), errors


def reference(program, scenario, record_property):
    """The status and the lines of a run without gpulog. On a shared GPU, the driver can hang after a fault."""
    for _ in range(2):
        status, lines, errors = observe(program(scenario), REFERENCE_LIMIT)
        if status == UNSUPPORTED:
            pytest.skip("it needs a newer driver")
        # Two runs that break in the same way would show nothing.
        assert status != BROKEN, f"it fails without gpulog: {errors[-2000:]}"
        if status != -signal.SIGKILL or "killed" in scenario:
            return status, lines
        record_property("remark", "it hung without gpulog, so that run was repeated")
    pytest.fail(f"it hung twice without gpulog: {errors[-2000:]}")


def scenarios(program):
    status, names, errors = outcome(program("list"))
    assert status == 0, errors
    return names.decode().split()


def cases():
    if not BUNDLE:
        # The programs name their scenarios. This case stands for them all, and is skipped.
        yield pytest.param(None, None, id="scenarios")
        return
    for program in UNCHANGED_PROGRAMS:
        found = scenarios(program)
        assert found, f"{program.__name__} has no scenarios"
        for scenario in found:
            if scenario not in NOT_COMPARED.get(program.__name__, ()):
                yield pytest.param(program, scenario, id=f"{program.__name__}_{scenario}")


def test_each_exception_names_a_scenario():
    known = {program.__name__: set(scenarios(program)) for program in UNCHANGED_PROGRAMS}
    for table in [UNORDERED, LOSSY, CUT_OFF, NOT_COMPARED]:
        for program, names in table.items():
            assert set(names) <= known[program]


@pytest.mark.parametrize("program, scenario", list(cases()))
def test_same(program, scenario, monkeypatch, record_property):
    def is_in(table):
        return scenario in table.get(program.__name__, ())

    for name, value in VARIABLES.get(scenario, {}).items():
        monkeypatch.setenv(name, value)
    expected_status, expected = reference(program, scenario, record_property)
    status, found, errors = observe(behind_gpulog(program(scenario)))
    # After a failed assertion the vendor at times loses earlier lines. A line that gpulog lacks never leads here.
    if not is_in(LOSSY) and not is_in(CUT_OFF) and collections.Counter(expected) < collections.Counter(found):
        record_property("remark", "it had fewer lines without gpulog, so that run was repeated")
        expected_status, expected = reference(program, scenario, record_property)
    assert status == expected_status, f"status {status}, and {expected_status} without gpulog: {errors[-2000:]}"
    if is_in(LOSSY):
        assert any(found), "gpulog prints nothing"
        # The vendor's buffer may have wrapped in the middle of its first line.
        missing = collections.Counter(expected[1:]) - collections.Counter(found)
        assert not missing, f"{missing.total()} lines are missing, such as {list(missing)[:6]}"
    elif is_in(CUT_OFF):
        expect_lines(sorted(set(found)), sorted(set(expected)))
    elif is_in(UNORDERED):
        expect_lines(sorted(found), sorted(expected))
    else:
        expect_lines(found, expected)
