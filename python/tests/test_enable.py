"""Installing, enabling, settings and processes."""

import importlib.metadata
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import gpulog
import pytest

HELLO = """
import gpulog
gpulog.enable({})
import tinycuda
tinycuda.launch("hello", 7)
tinycuda.synchronize()
"""
SECOND_THREAD = "[block 0,0,0 thread 1,0,0] hello 7:1\n"


def lines(output):
    return sorted(output.splitlines())


def test_the_wheel_is_typed_and_has_no_dependency():
    assert Path(gpulog.__file__).with_name("py.typed").exists() and not importlib.metadata.requires("gpulog")
    assert all(getattr(gpulog, name).__doc__ for name in gpulog.__all__)


def test_importing_loads_no_driver_and_no_framework(machine):
    machine.cleanly("""
        import sys, gpulog
        assert "libcuda" not in open("/proc/self/maps").read() and not {"numpy", "pyarrow"} & set(sys.modules)
        assert gpulog.last_error() is None
    """)


def test_it_prints_filters_and_leaves_nothing(machine):
    assert lines(machine.cleanly(HELLO.format(""))) == ["hello 7:0", "hello 7:1"]
    assert machine.cleanly(HELLO.format("filter=' Thread=1 ', format='TEXT'")) == SECOND_THREAD


@pytest.mark.parametrize(
    "arguments, kind, words",
    [
        ({"filter": "blok=1"}, ValueError, 'filter="blok=1"'),
        ({"when_full": "explode"}, ValueError, 'when_full="explode": use one of wait, drop, overwrite'),
        ({"capacity": 12}, ValueError, "4 KiB to 16 GiB"),
        ({"dir": Path("/nowhere")}, ValueError, "no such folder"),
        ({"filter": "text=a\0"}, ValueError, "zero byte"),
        ({"output": "printer"}, ValueError, "one of auto, console"),
        ({"filter": 3}, TypeError, "filter must be str, not int"),
        ({"capacity": True}, TypeError, "capacity must be int or str, not bool"),
        ({"stacks": "yes"}, TypeError, "stacks must be bool, not str"),
        ({"output": sys.stdout}, TypeError, "output must be str or Logger"),
    ],
)
def test_bad_arguments_name_their_cause_and_change_nothing(arguments, kind, words):
    before = dict(os.environ)
    with pytest.raises(kind, match=re.escape(words)):
        gpulog.enable(**arguments)
    assert dict(os.environ) == before


def test_too_late_it_names_the_import_to_move_above(machine):
    machine.write("import tinycuda", "site-packages/cupy.py")
    _, errors = machine.run("import cupy, gpulog; gpulog.enable()", status=1)
    assert "move it above `import cupy`, or start the program with `gpulog run" in errors


def test_the_shim_of_another_release_is_refused(machine):
    empty = machine.write("", "shim.c")
    machine.command("cc", "-shared", "-Wl,-soname,libgpulog-shim.so", empty, "-o", "shim.so")
    before = ["env", f"LD_PRELOAD={machine.folder}/shim.so"]
    _, errors = machine.run("import gpulog; gpulog.enable()", status=1, before=before)
    assert "RuntimeError: this process runs under another release of gpulog" in errors


def test_with_no_driver_it_warns_and_goes_on(machine):
    machine.variables.pop("LD_LIBRARY_PATH", None)
    if "GPU_IMAGES" in os.environ or not machine.start(sys.executable, "-c", "import tinycuda").communicate()[1]:
        pytest.skip("this machine has a driver")
    output, errors = machine.run("""
        import gpulog
        gpulog.enable()
        with gpulog.capture() as log:
            pass
        print(log.messages)
    """)
    assert output == "[]\n" and errors.count("gpulog: the program runs unchanged: there is no libcuda") == 1


def test_under_gpulog_run_it_joins_and_flags_win(machine):
    script = "import tinycuda\n" + HELLO.format("filter='thread=1', format='json'")
    assert machine.cleanly(script, before=["gpulog", "run", "--format=text"]) == SECOND_THREAD


def test_once_cuda_has_started_a_change_is_refused_aloud(machine):
    _, errors = machine.run(HELLO.format("filter='info'") + "gpulog.enable(filter='info'); gpulog.enable(filter='off')")
    assert errors.count("script.py:6: RuntimeWarning: gpulog: filter was not changed, because CUDA has started") == 1


def test_children_are_covered(machine):
    output = machine.cleanly("""
        import multiprocessing, os, subprocess, sys
        def work(number):
            import tinycuda
            tinycuda.launch("hello", number)
            tinycuda.synchronize()
        if __name__ == "__main__":
            import gpulog
            gpulog.enable(filter="thread=1")
            for number, how in enumerate(["spawn", "fork", "forkserver"]):
                child = multiprocessing.get_context(how).Process(target=work, args=[number])
                child.start()
                child.join()
            subprocess.run([sys.executable, "-c", "import script; script.work(3)"], env=dict(os.environ), check=True)
    """)
    assert lines(output) == [f"hello {number}:1" for number in range(4)]


def test_a_child_that_cannot_see_the_driver_runs(mock):
    (mock.folder / "driver").mkdir()
    shutil.copy(f"{mock.variables['LD_LIBRARY_PATH']}/libcuda.so.1", mock.folder / "driver")
    mock.variables["LD_LIBRARY_PATH"] = str(mock.folder / "driver")
    mock.cleanly("""
        import shutil, subprocess, gpulog
        gpulog.enable()
        shutil.rmtree("driver")
        subprocess.run(["/bin/true"], check=True)
    """)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a child as another user")
def test_a_child_of_another_user_runs(machine):
    machine.cleanly("""
        import subprocess, gpulog
        gpulog.enable()
        subprocess.run(["/bin/true"], user=65534, group=65534, extra_groups=[], cwd="/", check=True)
    """)


def test_the_rings_of_finished_children_do_not_wait_for_the_end(machine):
    machine.write(
        """
        import os, signal, sys, tinycuda
        tinycuda.launch("hello", 1)
        tinycuda.synchronize()
        if sys.argv[1] == "busy":
            tinycuda.launch("stall", 5_000)
            tinycuda.launch("hello", 2)
        os.kill(os.getpid(), signal.SIGTERM)
    """,
        "child.py",
    )
    _, errors = machine.run("""
        import glob, os, subprocess, sys, time, gpulog
        gpulog.enable()
        for state in ["idle", "busy", "idle"]:
            subprocess.run([sys.executable, "child.py", state])
        def sizes():
            found = subprocess.run(["du", "-k", *glob.glob(os.environ["GPULOG_DIR"] + "/*.ring")], capture_output=True)
            return [int(line.split()[0]) for line in found.stdout.splitlines()]
        while len(kibibytes := sizes()) != 1 or kibibytes[0] > 256:
            time.sleep(0.05)
    """)
    (ring,) = machine.rings.iterdir()
    assert f"the log is kept: gpulog dump {ring}" in errors
    assert "hello 1:1" in machine.command("gpulog", "dump", ring)[0]


def test_forked_loaders_repeat_nothing_and_hang_nothing(machine):
    output = machine.cleanly("""
        import multiprocessing, os, sys, warnings, gpulog
        warnings.simplefilter("ignore", DeprecationWarning)
        gpulog.enable(output="python")
        import tinycuda
        for number in range(20):
            with gpulog.capture() as log:
                tinycuda.launch("hello", number, threads=64)
                with multiprocessing.get_context("fork").Pool(2) as pool:
                    assert pool.map(abs, [-1, -2]) == [1, 2]
                if os.fork() == 0:
                    sys.exit(0)
                assert os.wait()[1] == 0
            assert len(log.messages) == 64
            tinycuda.launch("goodbye", number, threads=1)
    """)
    assert output == "".join(f"goodbye {number}\n" for number in range(20))


def test_the_exit_loses_nothing(machine):
    output = machine.cleanly("""
        import gpulog
        gpulog.enable(output="python")
        import tinycuda
        for number in range(40):
            tinycuda.launch("stall", 10)
            tinycuda.launch("hello", number, threads=256)
    """)
    assert lines(output) == sorted(f"hello {number}:{thread}" for number in range(40) for thread in range(256))


def test_a_blocking_launch_has_its_lines_out_before_an_abrupt_exit(machine):
    script = """
        import os
        os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
        import gpulog
        gpulog.enable()
        import tinycuda
        tinycuda.launch("hello", 1)
        os._exit(0)
    """
    assert lines(machine.run(script)[0]) == ["hello 1:0", "hello 1:1"]


def test_ctrl_c_ends_a_wait_and_keeps_what_came(machine):
    script = machine.write("""
        import signal
        # Python leaves it ignored, if a shell runs the tests in the background.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        import gpulog
        gpulog.enable()
        import tinycuda
        try:
            with gpulog.capture() as log:
                tinycuda.launch("hello", 1)
                tinycuda.synchronize()
                tinycuda.launch("stall", 30_000)
                tinycuda.launch("hello", 2)
                print("waiting", flush=True)
        except KeyboardInterrupt:
            print(len(log.messages), flush=True)
    """)
    process = machine.start(sys.executable, script)
    try:
        assert process.stdout.readline() == "waiting\n"
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=25)
    finally:
        process.kill()
    assert (process.returncode, output) == (0, "2\n") and "a kernel may still run" in errors


def test_an_extension_builds_and_loads_with_only_the_include_folder(machine):
    machine.write('#include <gpulog/gpulog.hpp>\n__global__ void k() { GPULOG_PRINTF("%d", 1); }', "own.cu")
    machine.run("""
        import ctypes, subprocess, sys, gpulog
        compile = ["nvcc", "-std=c++17", "-Xcompiler=-fPIC", "-I", gpulog.include_dir(), "-c", "own.cu"]
        subprocess.run(compile, check=True)
        link = ["nvcc", "-shared", "own.o", "-o"]
        subprocess.run([*link, "at_once.so"], check=True)
        ctypes.CDLL("./at_once.so")
        flags = [f"-Xlinker={flag.removeprefix('-Wl,')}" for flag in gpulog.link_flags()]
        subprocess.run([*link, "later.so", *flags], check=True)
        subprocess.run([sys.executable, "-c", "import ctypes; ctypes.CDLL('./later.so')"], check=True)
        assert open(gpulog.include_dir() + "/gpulog/device.hpp").read() == gpulog.DEVICE_HEADER
    """)


@pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not on the PATH")
def test_the_link_flags_keep_the_library_for_host_code(tmp_path):
    source, program = tmp_path / "host.cpp", tmp_path / "host"
    source.write_text('#include <gpulog/gpulog.hpp>\nint main() { GPULOG_PRINT("pressure {}", -2.5); }')
    build = ["g++", "-std=c++17", "-I", gpulog.include_dir(), "-Wl,--as-needed", source, *gpulog.link_flags()]
    subprocess.run([*build, "-o", program], check=True)
    assert subprocess.run(program, capture_output=True, text=True, check=True).stdout == "pressure -2.5\n"
