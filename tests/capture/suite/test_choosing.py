"""The filter's kernel= and rank=, among kernels of one module that run at once."""

import json

import pytest
from support import PROGRAMS, behind_gpulog, cleanly, dump, rings, run, says

CHOSEN = f"{PROGRAMS}/chosen"
SUM = "sum 1440"


def test_only_matching_kernels_print_and_the_others_still_work():
    def lines(terms):
        return sorted(cleanly([CHOSEN], "--filter", terms).decode().splitlines())

    assert lines("kernel=attn*") == ["attn 128 3", "attn 64 1", "shared 1", "shared 3", SUM]
    assert lines("kernel=model::attn<64>,plain") == ["attn 64 1", "shared 1", "shared 2", SUM, "unshared 2"]


@pytest.mark.parametrize("build", ["-rdc", "-debug"])
def test_kernels_that_share_a_function_are_chosen(build):
    """Only the message that `plain` sends from the shared function may pass too."""
    lines = sorted(cleanly([CHOSEN + build], "--filter", "kernel=attn*").decode().splitlines())
    assert [line for line in lines if line != "shared 2"] == ["attn 128 3", "attn 64 1", "shared 1", "shared 3", SUM]


@pytest.mark.parametrize("build", ["", "-rdc"], ids=["plain", "rdc"])
def test_another_rank_has_only_its_final_print_in_the_ring(build):
    output, errors = run(behind_gpulog(["env", "RANK=1", CHOSEN + build, "fail"], "--filter", "rank=0"), 1)
    assert output.decode().splitlines() == [SUM, "9 bits are too many"]
    says(errors, "printed an error and trapped", "9 bits are too many")
    events = [json.loads(line) for line in dump(rings()[0], "--format", "json").splitlines()]
    assert [event["text"].strip() for event in events if event["event"] == "message"] == ["9 bits are too many"]
