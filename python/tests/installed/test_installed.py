"""What must work in every wheel, on every processor and Python. `cargo xtask release` runs this with each."""

import json
import signal
import sys
import sysconfig

import gpulog

COMMAND = [sys.executable, "-m", "gpulog"]
IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


def test_the_module_is_the_command(machine):
    assert machine.command(*COMMAND, "--version") == (f"gpulog {gpulog.__version__}\n", "")
    _, errors = machine.command(*COMMAND, "no-such-verb", status=2)
    assert "Usage: gpulog" in errors


def test_the_module_leaves_signals_as_the_command_does(machine):
    """Python ignores SIGPIPE, and a program must not inherit that."""
    machine.variables["LD_LIBRARY_PATH"] = ""
    status, _ = machine.command(*COMMAND, "run", "--", "grep", "SigIgn", "/proc/self/status")
    ignored = int(status.split()[1], 16)
    assert [number for number in [signal.SIGPIPE, signal.SIGXFSZ] if ignored >> (number - 1) & 1] == []


def test_a_failure_has_its_kernel_and_its_stack(machine):
    script = """
        import tinycuda
        def step():
            tinycuda.launch("hello")
            tinycuda.synchronize()
            tinycuda.launch("stray")
            tinycuda.synchronize()
        step()
    """
    output, _ = machine.run(script, status=1, before=[*COMMAND, "run", "--format", "json", "--"])
    *messages, error = map(json.loads, output.splitlines())
    assert [message["event"] for message in messages] == ["message", "message"]
    assert error["kernel"] == "stray"
    frames = error["stack"]["frames"]
    assert any("ffi_call" in str(frame["function"]) for frame in frames if frame["language"] == "native")
    if IS_FREE_THREADED:
        assert "free-threaded" in error["stack"]["missing"]
    else:
        assert error["caller"].endswith("script.py:5") and error["stack"]["missing"] is None


def test_threads_can_share_a_capture(machine):
    script = """
        import gpulog
        gpulog.enable()
        import sys, tinycuda
        from concurrent.futures import ThreadPoolExecutor

        def launch_and_read(number):
            tinycuda.launch("hello", number, threads=32)
            return len(log.messages)

        sys.setswitchinterval(1e-6)
        tinycuda.start()
        with gpulog.capture() as log, ThreadPoolExecutor(8) as threads:
            assert min(threads.map(launch_and_read, range(200))) >= 32
        print(len(log.messages), len({(message.launch, message.thread) for message in log.messages}))
    """
    assert machine.cleanly(script) == "6400 6400\n"


def test_the_gil_stays_as_it_was(machine):
    script = "import gpulog, sys; gpulog.enable(); print(sys.version_info < (3, 13) or sys._is_gil_enabled())"
    assert machine.cleanly(script) == f"{not IS_FREE_THREADED}\n"
