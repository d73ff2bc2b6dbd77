"""A kernel's failure in scripts, in pytest and in a notebook, with its line of Python."""

import gpulog
import pytest

FAILING = """
import gpulog
gpulog.enable(stacks=True)
import tinycuda

def argument():
    tinycuda.launch("hello", 1, threads=1)
    return 300

def step():
    tinycuda.launch("stray", argument())
    tinycuda.launch("hello", 2)

step()
tinycuda.synchronize()
"""


def test_synchronize_and_capture_raise_a_kernel_error(machine):
    machine.run("""
        import gpulog, pickle, pytest
        gpulog.enable()
        import tinycuda
        with pytest.raises(gpulog.KernelError) as raised, gpulog.capture() as log:
            tinycuda.launch("hello", 1)
            tinycuda.launch("check_index", 1)
        error = pickle.loads(pickle.dumps(raised.value))
        assert (error.kind, error.kernel, error.count) == ("assertion", "check_index", 1) and error.line > 0
        assert error.text.startswith("index < length") and "kernels." in error.file and "last messages:" in str(error)
        assert error.threads == [((0, 0, 0), (1, 0, 0))] and len(log.messages) == 2 and len(log.errors) == 1
        with pytest.raises(gpulog.KernelError) as again:
            gpulog.synchronize()
        assert again.value.text == gpulog.last_error().text == error.text
    """)


def test_a_traceback_is_followed_by_the_kernel_and_its_line(machine):
    _, errors = machine.run(FAILING, status=1)
    report, after = errors.split("tinycuda.CudaError: error 700\n")
    assert "the first unfinished launch is `stray`" in report and after.startswith("gpulog: kernel `stray` faulted")
    assert after.endswith('script.py:10\ngpulog:     tinycuda.launch("stray", argument())\n')


def test_another_exception_is_left_alone(machine):
    caught = "import contextlib\nwith contextlib.suppress(RuntimeError): tinycuda.synchronize()\nraise KeyError(1)"
    assert machine.run(FAILING.replace("tinycuda.synchronize()", caught), status=1)[1].endswith("KeyError: 1\n")


def test_run_with_stacks_needs_no_change_to_the_script(machine):
    if "site-packages" not in gpulog.__file__:
        pytest.skip("an interpreter reads .pth files only in its site-packages")
    script, run = FAILING.replace("import gpulog\ngpulog.enable(stacks=True)", "#\n#"), ["gpulog", "run", "--stacks"]
    _, errors = machine.run(script, status=1, before=run)
    assert "script.py:10\n" in errors.split("tinycuda.CudaError")[1]
    _, errors = machine.run(script, status=1, before=run, options=["-S"])
    assert "launched from an unknown line: --stacks needs a Python that has the gpulog package" in errors


def test_a_launch_with_no_frame_of_the_users_says_so(machine):
    script = """
        import gpulog
        gpulog.enable(stacks=True)
        import concurrent.futures, tinycuda
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            thread.submit(lambda: tinycuda.launch("hello")).result()
            thread.submit(tinycuda.launch, "stray").result()
        gpulog.synchronize()
    """
    _, errors = machine.run(script, status=1)
    assert "launched from a thread with no Python frame of yours, as in a backward pass" in errors


@pytest.fixture
def notebook(machine, needs):
    """Runs a cell, and yields its outputs as they come."""
    needs("ipykernel")
    from jupyter_client.manager import start_new_kernel

    # Under pytest it would leave the descriptors alone, as it does nowhere else.
    variables = {name: value for name, value in machine.variables.items() if name != "PYTEST_CURRENT_TEST"}
    manager, client = start_new_kernel(env=variables | {"IPYTHONDIR": str(machine.folder)}, cwd=machine.folder)

    def run(cell):
        request = client.execute(cell)
        while True:
            message = client.get_iopub_msg(timeout=60)
            content = message["content"] if message["parent_header"].get("msg_id") == request else {}
            if content.get("execution_state") == "idle":
                return
            if "text" in content or "ename" in content:
                yield content.get("name", "error"), content.get("text", content.get("ename"))

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_notebook_gets_output_in_its_cell_while_the_kernel_runs(notebook, machine):
    assert list(notebook("import gpulog; gpulog.enable(stacks=True); import os, time, tinycuda")) == []
    cell = notebook('tinycuda.launch("goodbye", 1, threads=1)\nwhile not os.path.exists("seen"): time.sleep(0.01)')
    assert next(cell) == ("stdout", "goodbye 1\n")
    (machine.folder / "seen").touch()
    assert list(cell) == []
    cell = notebook('tinycuda.launch("goodbye", 2, threads=1); tinycuda.synchronize()')
    assert list(cell) == [("stdout", "goodbye 2\n")]
    outputs = list(notebook('x = 1\ntinycuda.launch("stray")\ntinycuda.synchronize()'))
    assert ("error", "CudaError") in outputs and outputs[-1][1].endswith(
        '.py:2\ngpulog:     tinycuda.launch("stray")\n'
    )
    assert "the first unfinished launch is `stray`" in "".join(text for _, text in outputs)
