"""The plugin, in runs of pytest that these tests start."""

import os
import re
import sys

import pytest

# The GPU bundle has no old pytest, and a GPU would add nothing to those runs.
RELEASES = ["installed"] if "GPU_IMAGES" in os.environ else ["installed", "oldest"]


@pytest.fixture(params=RELEASES)
def run_pytest(request, machine):
    """Runs some tests with this pytest, and with the oldest that is supported. Returns the outcomes and the output."""
    if request.param == "oldest":
        if "OLDEST_PYTEST" not in os.environ:
            pytest.skip("OLDEST_PYTEST names no folder with pytest 6.2")
        machine.variables["PYTHONPATH"] += os.pathsep + os.environ["OLDEST_PYTEST"]
        # The installed pytest-xdist can't be loaded into it.
        machine.variables["PYTEST_ADDOPTS"] = "-p no:xdist -p no:xdist.looponfail"

    def run(tests, *options, status=1):
        command = [sys.executable, "-m", "pytest", "-v", "--show-capture=no", machine.write(tests, "test_kernels.py")]
        output, _ = machine.command(*command, *options, status=status)
        assert ("pytest-6.2" in output and "pluggy-1.0" in output) == (request.param == "oldest")
        return re.findall(r"^test_kernels.py::test_(\w+ [A-Z]+)", output, re.MULTILINE), output

    return run


def test_pytest_runs_as_ever_without_the_option(run_pytest):
    tests = "def test_passes(): pass\ndef test_fails(): raise RuntimeError('CUDA')"
    outcomes, output = run_pytest(tests, "-Werror::pytest.PytestWarning")
    assert outcomes == ["passes PASSED", "fails FAILED"] and "- gpulog -" not in output


def test_pytest_has_a_fixture_and_shows_the_report(run_pytest, machine):
    machine.write("import tinycuda", "conftest.py")
    tests = """
        import tinycuda
        def test_prints(capgpu):
            tinycuda.launch("hello", 5, threads=1)
            assert [message.args for message in capgpu.messages] == [(5, 0)]
        def test_faults():
            tinycuda.launch("stray")
            tinycuda.synchronize()
    """
    outcomes, output = run_pytest(tests, "--gpulog")
    assert outcomes == ["prints PASSED", "faults FAILED"]
    assert "- gpulog -" in output and "kernel `stray` faulted" in output
    assert "the fixture capgpu needs `pytest --gpulog`" in run_pytest(tests, "-k", "prints")[1]


@pytest.mark.parametrize(
    "culprit, outcome",
    [
        ('(): launch("stray")', "FAILED"),
        ('(capgpu): launch("stray"); capgpu.messages', "FAILED"),
        ('(): launch("stray"); pytest.raises(CudaError, synchronize)', "PASSED"),
    ],
    ids=["never_waits", "reads_the_capture", "expects_it"],
)
def test_pytest_blames_the_test_whose_kernel_failed(run_pytest, culprit, outcome):
    tests = f"""
        import pytest
        from tinycuda import CudaError, launch, synchronize
        def test_before(): launch("hello")
        def test_culprit{culprit}
        def test_without_the_gpu(capgpu): pass
        def test_with_the_gpu(): launch("hello"); synchronize()
    """
    outcomes, output = run_pytest(tests, "--gpulog")
    assert outcomes == ["before PASSED", f"culprit {outcome}", "without_the_gpu PASSED", "with_the_gpu FAILED"]
    own, later = output.split("_ test_with_the_gpu _")
    assert bool(re.search(r"kernel `\w+` (faulted|failed)", own)) == (outcome == "FAILED")
    assert "may not be the cause: a kernel failed earlier, in test_kernels.py::test_culprit." in later


ASSERTING_TESTS = """
    import pytest
    from tinycuda import CudaError, launch, synchronize
    def test_never_waits(): launch("check_index", 1)
    def test_second(): launch("hello"); synchronize()
    def test_waits(): launch("check_index", 0); synchronize()
    def test_expects_it(): launch("check_index", 0); pytest.raises(CudaError, synchronize)
    def test_reads_the_capture(capgpu): launch("check_index", 0, threads=3); capgpu.messages
    def test_fails_by_itself(): raise CudaError("error 2")
    def test_last(capgpu): launch("hello"); synchronize(); assert len(capgpu.messages) == 2
"""


def test_pytest_goes_on_after_a_failed_assertion(run_pytest):
    outcomes, output = run_pytest(ASSERTING_TESTS, "--gpulog")
    assert [outcome.split()[0] for outcome in outcomes if "PASSED" in outcome] == ["second", "expects_it", "last"]
    sections = dict(re.findall(r"^_+ test_(\w+) _+$(.*?)(?=^_+ test_|^=)", output, re.MULTILINE | re.DOTALL))
    assert len(outcomes) == 7 and "may not be the cause" not in output and "can't use" not in output, output
    for test, threads in [("never_waits", "1 thread"), ("waits", "2 threads"), ("reads_the_capture", "3 threads")]:
        assert f"kernel `check_index` failed an assertion in {threads}\n" in sections[test], output
    assert "assertion" not in sections["fails_by_itself"]


def test_pytest_leaves_the_users_own_choice_of_a_trap(machine):
    machine.variables["GPULOG_ON_ASSERT"] = "trap"
    tests = machine.write(ASSERTING_TESTS, "test_kernels.py")
    output, _ = machine.command(sys.executable, "-m", "pytest", "--gpulog", tests, "-k", "never or second", status=1)
    assert "2 failed" in output and "a kernel failed earlier, in test_kernels.py::test_never_waits" in output


def test_a_hardware_error_is_blamed_on_no_kernel_of_a_test():
    from gpulog import KernelError
    from gpulog._blame import Failure

    event = dict.fromkeys(["kernel", "file", "line", "count", "device", "caller"])
    event |= {"kind": "fault", "text": "ECC", "threads": [], "hardware": True, "report": "all", "summary": "some"}
    failure = Failure(KernelError(event), "test_b", was_raised=False, other_suspect="test_a")
    note = failure.note_for_later_tests()
    assert failure.report() == "all" and "hardware error" in note and "kernel" not in note and "test_a" not in note


def test_pytest_goes_on_past_a_kernel_that_stays(machine):
    tests = """
        import gpulog._blame, os, tinycuda
        gpulog._blame.PATIENCE = 0.05
        def test_leaves_a_kernel(): tinycuda.launch("stall", 600_000)
        def test_next(): os._exit(7)
    """
    machine.command(sys.executable, "-m", "pytest", "--gpulog", machine.write(tests, "test_kernels.py"), status=7)


def test_pytest_has_no_warning_if_gpulog_was_imported_first(machine):
    machine.write("def test_passes(): pass", "test_kernels.py")
    machine.run("import gpulog, pytest; raise SystemExit(pytest.main(['-Werror', 'test_kernels.py']))")
