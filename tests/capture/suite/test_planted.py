"""A failure at a random launch of a random program: the report has that launch, and never names another."""

import json
import os

from support import PROGRAMS, behind_gpulog, dump, outcome, rings

# The programs run one after another. The driver recovers from one fault at a time, and with eight processes that kept
# faulting at once, driver 580 has stopped answering.
SEEDS = range(int(os.environ.get("PLANTED_FAULTS", "8")))


def number_of(launch):
    """The first argument of each of the program's kernels tells its launches apart."""
    return launch["arguments"][0]["value"]


def candidate_kernels(error):
    for launch in error["launches"]["list"]:
        if launch["state"] == "candidate" and launch["kind"] == "kernel":
            yield launch
        elif launch["state"] == "candidate" and launch["kind"] == "graph":
            yield from (node for node in launch["nodes"]["candidates"] if node["kind"] == "kernel")


def is_named(seed):
    """Whether the report names the one launch. Otherwise it has it among the candidates."""
    status, output, errors = outcome(behind_gpulog([f"{PROGRAMS}/planted", str(seed)], "--format", "json"))
    assert status == 1, f"seed {seed}: status {status}: {errors}"
    plan, *events = output.decode().splitlines()
    number, kernel = plan.split()
    (error,) = [event for event in map(json.loads, events) if event["event"] == "error"]
    candidates = [number_of(launch) for launch in candidate_kernels(error)]
    assert number in candidates, f"seed {seed}: launch {number} is not among {candidates}:\n{dump(*rings())}"
    assert error["kernel"] in (None, kernel), f"seed {seed}: {error['kernel']} is named for {kernel}"
    for ring in rings():
        os.remove(ring)
    if error["arguments"] is None:
        return False
    assert number_of(error) == number, f"seed {seed}: launch {number_of(error)} is named for {number}"
    return True


def test_planted(record_property):
    record_property("remark", f"{sum(map(is_named, SEEDS))} of {len(SEEDS)} exact")
