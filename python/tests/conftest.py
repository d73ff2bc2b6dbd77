"""Most tests run a script of their own, since `enable` changes a whole process.

Its kernels run on the mock driver in the folder `MOCK_DRIVER`, or on a GPU with the images in `GPU_IMAGES`.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

# Beside other tests on a GPU, the polling thread may get no turn in the millisecond after a fault. A report then
# rightly names no launch, so a test can't learn from it whether gpulog names the right one.
POLLS_WERE_LATE, ATTEMPTS = "gpulog did not see how far the GPU had come", 3


class Machine:
    def __init__(self, folder, rings, variables):
        self.folder, self.rings = folder, Path(rings)
        self.attempts = ATTEMPTS if "GPU_IMAGES" in os.environ else 1
        # So that it counts as a library, and no line of it as the user's.
        (folder / "site-packages").mkdir()
        shutil.copy(Path(__file__).with_name("tinycuda.py"), folder / "site-packages")
        paths = [str(folder / "site-packages"), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.variables = os.environ | variables | {"GPULOG_DIR": rings, "PYTHONPATH": os.pathsep.join(paths)}
        self.variables["TMPDIR"] = rings
        self.variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def write(self, script, name="script.py"):
        (self.folder / name).write_text(textwrap.dedent(script).lstrip("\n"))
        return str(self.folder / name)

    def start(self, *command):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=self.variables, cwd=self.folder, text=True, **pipes)

    def entries(self):
        return {*self.folder.iterdir(), *self.rings.iterdir()}

    def command(self, *command, status=0):
        """A command whose report says that its polls were late is repeated, unless it has hung or crashed."""
        for attempts_left in reversed(range(self.attempts)):
            earlier = self.entries()
            process = self.start("timeout", "-s", "KILL", "100", *command)
            output, errors = process.communicate()
            # A script that checks the report itself ends with status 1.
            if process.returncode not in (status, 1) or POLLS_WERE_LATE not in output + errors or not attempts_left:
                break
            subprocess.run(["rm", "-rf", "--", *(self.entries() - earlier)], check=True)
        assert process.returncode == status, output[-3000:] + errors[-3000:]
        return output, errors

    def run(self, script, *, status=0, before=(), options=()):
        return self.command(*before, sys.executable, *options, self.write(script), status=status)

    def cleanly(self, script, **how):
        """It says nothing on stderr, and leaves no ring."""
        output, errors = self.run(script, **how)
        assert (errors, list(self.rings.iterdir())) == ("", [])
        return output


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    if "GPU_IMAGES" in os.environ:
        return {"IMAGES": os.environ["GPU_IMAGES"]}
    if "MOCK_DRIVER" not in os.environ:
        pytest.skip("nvcc is not on the PATH")
    mock, cache = os.environ["MOCK_DRIVER"], str(tmp_path_factory.mktemp("cache"))
    return {"IMAGES": mock, "LD_LIBRARY_PATH": mock, "XDG_CACHE_HOME": cache}


@pytest.fixture
def machine(tmp_path, driver):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as rings:
        yield Machine(tmp_path, rings, driver)


@pytest.fixture
def gpu(request):
    if "GPU_IMAGES" not in os.environ:
        pytest.skip("no GPU")
    return request.getfixturevalue("machine")


@pytest.fixture
def mock(request):
    if "GPU_IMAGES" in os.environ:
        pytest.skip("only the mock driver does this on demand")
    return request.getfixturevalue("machine")


@pytest.fixture
def needs():
    """Unlike `importorskip` it imports nothing, which would load the driver here."""

    def needs(*modules):
        for module in modules:
            if not importlib.util.find_spec(module):
                pytest.skip(f"{module} is not installed")

    return needs
