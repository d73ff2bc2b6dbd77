"""A kernel's failure in scripts, in pytest and in a notebook, with the stack of its launch."""

import signal
import sys

import pytest

SHOWS_NOTES = sys.version_info >= (3, 11)

FAILING = """
import gpulog
gpulog.enable()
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
UNCHANGED = FAILING.replace("import gpulog\ngpulog.enable()", "#\n#")
RUN = ["gpulog", "run"]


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


def test_a_kernel_error_has_the_stack_and_the_arguments(machine):
    checks = """
try:
    gpulog.synchronize()
except gpulog.KernelError as error:
    frames = [(frame.function, frame.line) for frame in error.stack.frames if frame.file == __file__]
    assert frames == [("step", 10), ("<module>", 13)] and error.caller == f"{__file__}:10", error.stack
    assert [argument.bytes for argument in error.arguments] == [(300).to_bytes(4, "little")]
    assert error.sticky and error.node is None and error.hardware_error is None and not hasattr(error, "__notes__")
else:
    raise SystemExit("nothing has failed")
"""
    machine.run(FAILING.replace("tinycuda.synchronize()\n", checks))


@pytest.mark.parametrize("script, before", [(FAILING, []), (UNCHANGED, RUN)], ids=["enable", "run"])
def test_the_report_comes_once_and_its_summary_follows_the_traceback(machine, script, before):
    _, errors = machine.run(script, status=1, before=before)
    report, after = errors.split("tinycuda.CudaError: error 700\n")
    assert "the first unfinished launch is `stray`" in report and "script.py:13" in report
    assert errors.count("the first unfinished launch") == 1
    if SHOWS_NOTES or not before:
        first_words = "what failed on the GPU was launched from" if before else "kernel `stray` faulted"
        assert after.startswith(f"gpulog: {first_words}") and after.count("script.py:10") == 1
        assert 'tinycuda.launch("stray", argument())' in after
    if before:
        assert errors.count("kernel `stray` faulted") == 1 and errors.count("gpulog: ") <= 24


@pytest.mark.parametrize("script, before", [(FAILING, []), (UNCHANGED, RUN)], ids=["enable", "run"])
def test_an_exception_that_a_thread_catches_and_logs_has_the_report(machine, script, before):
    server = """
import logging, sys, threading
def serve():
    try:
        step()
        tinycuda.synchronize()
    except tinycuda.CudaError as error:
        logging.exception("the request has failed")
        if sys.version_info < (3, 11):
            print(*error.__notes__)
logging.basicConfig(stream=sys.stdout)
threading.Thread(target=serve).start()
"""
    logged, errors = machine.run(script.replace("step()\ntinycuda.synchronize()\n", server), before=before)
    note = logged.split("tinycuda.CudaError: error 700\n")[1]
    assert "gpulog: the first unfinished launch is `stray`" in note and "script.py:10" in note
    assert errors.count("the first unfinished launch") == 1


def test_a_program_in_which_no_kernel_fails_keeps_its_exceptions(machine):
    machine.run("""
        import gpulog
        gpulog.enable()
        import tinycuda
        tinycuda.launch("hello")
        tinycuda.synchronize()
        assert "__notes__" not in dir(tinycuda.CudaError("CUDA error"))
    """)


def test_another_exception_is_left_alone(machine):
    caught = "import contextlib\nwith contextlib.suppress(RuntimeError): tinycuda.synchronize()\nraise KeyError(1)"
    assert machine.run(FAILING.replace("tinycuda.synchronize()", caught), status=1)[1].endswith("KeyError: 1\n")


@pytest.mark.parametrize(
    "flags, variable, has_stack", [([], "off", False), (["--no-stacks"], "1", False), (["--stacks"], "off", True)]
)
def test_stacks_are_turned_off_and_on(machine, flags, variable, has_stack):
    machine.variables["GPULOG_STACKS"] = variable
    # With -S, Python finds no gpulog package.
    _, errors = machine.run(UNCHANGED, status=1, before=RUN + flags, options=["-S"])
    assert "kernel `stray` faulted" in errors and ("script.py:10" in errors) == has_stack


def test_a_program_that_is_all_in_site_packages_has_its_stack(machine):
    machine.write(UNCHANGED, "site-packages/installed.py")
    _, errors = machine.command(*RUN, sys.executable, "-m", "installed", status=1)
    assert "installed.py:10" in errors.split("Traceback")[0]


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
                yield content.get("name", "error"), content.get("text") or "\n".join(content["traceback"])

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
    traceback = next(index for index, (name, _) in enumerate(outputs) if name == "error")
    after = "".join(text for _, text in outputs[traceback:])
    assert after.count("gpulog: kernel `stray` faulted") == 1 and 'tinycuda.launch("stray")' in after
    assert "the first unfinished launch" not in after
    assert "the first unfinished launch is `stray`" in "".join(text for _, text in outputs)


def test_enable_gives_the_line_of_a_fault_from_a_core_dump(gpu):
    gpu.variables["IMAGES"] += "/lineinfo"
    report = gpu.run(FAILING.replace("enable()", "enable(cores=True)"), status=-signal.SIGABRT)[1]
    assert "kernel `stray` faulted on GPU 0" in report and "kernels.cu:" in report, report


def test_no_wait_succeeds_before_the_core_dump_under_enable(gpu):
    script = """
        import gpulog
        gpulog.enable(cores=True)
        import tinycuda
        tinycuda.launch("stray")
        tinycuda.synchronize()
        print("the wait has succeeded", flush=True)
    """
    output, report = gpu.run(script, status=-signal.SIGABRT)
    assert output == "" and "kernel `stray` faulted" in report, report


def test_enable_gives_the_line_of_an_assertion_from_a_core_dump(gpu):
    gpu.variables["IMAGES"] += "/lineinfo"
    script = FAILING.replace("enable()", "enable(cores=True)").replace('"stray"', '"check_index"')
    report = gpu.run(script.replace("return 300", "return 0"), status=-signal.SIGABRT)[1]
    assertion, _, dump = report.partition("the core dump of process")
    assert "index < length" in assertion and "kernels.cu:" in dump, report


NO_DUMP = "core dumps were on, but the driver wrote none"


def test_enable_says_when_the_driver_has_written_no_core_dump(mock):
    report = mock.run(FAILING.replace("enable()", "enable(cores=True)"), status=1)[1]
    assert "kernel `stray` faulted" in report and report.count(NO_DUMP) == 1, report
    assert "--cores" not in report, report
    assert NO_DUMP not in mock.run(FAILING, status=1)[1]


def test_a_core_dump_is_not_missed_of_a_process_that_had_them_off(mock):
    with_cores = mock.write("import gpulog; gpulog.enable(cores=True)", "with_cores.py")
    both = f"{sys.executable} {with_cores} && {sys.executable} {mock.write(UNCHANGED)}"
    report = mock.command(*RUN, "sh", "-c", both, status=1)[1]
    assert "kernel `stray` faulted" in report and NO_DUMP not in report, report
