"""The fixture `machine` repeats a command for one reason only."""

import pytest

LATE = "echo gpulog did not see how far the GPU had come"


@pytest.mark.parametrize(
    "ending, runs",
    [(f"{LATE}; exit 1", 3), ("echo which kernel is unknown; exit 1", 1), (f"{LATE}; kill -KILL $$", 1)],
    ids=["late", "other_failure", "killed"],
)
def test_only_a_command_with_late_polls_is_repeated_and_it_can_still_fail(machine, ending, runs):
    machine.attempts, count = 3, machine.folder / "count"
    count.touch()
    # Each attempt fails to make these folders, unless those of the one before are gone.
    script = f'mkdir made "$GPULOG_DIR/made" && echo >>count; {ending}'
    with pytest.raises(AssertionError):
        machine.command("sh", "-c", script)
    assert count.read_text().count("\n") == runs
