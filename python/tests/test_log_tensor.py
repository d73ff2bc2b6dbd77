"""`log_tensor` and `assert_finite`. `logged_scenes.py` has most of the checks, for the CPU and for a GPU."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import gpulog
import pytest

SCENES = Path(__file__).with_name("logged_scenes.py")


def assert_scenes_pass(device, group, variables):
    # Inductor's pool of workers takes longer to start than these few kernels take to compile.
    variables = {**variables, "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    ran = subprocess.run([sys.executable, SCENES, device, group], env=variables, capture_output=True, text=True)
    assert re.search(r"^[1-9]\d* scenes, failed: \[\]$", ran.stdout, re.MULTILINE), ran.stderr[-2000:] + ran.stdout


@pytest.mark.parametrize("group", ["eager", "compiled"])
def test_torch_tensors_on_the_cpu(needs, group):
    needs("torch")
    if "GPU_IMAGES" in os.environ:
        pytest.skip("a GPU adds nothing to it")
    assert_scenes_pass("cpu", group, os.environ)


@pytest.mark.parametrize("group", ["eager", "compiled"])
def test_torch_tensors_on_a_gpu(gpu, needs, group):
    needs("torch")
    assert_scenes_pass("cuda", group, gpu.variables)


def test_torch_tensors_in_a_small_ring_and_a_recording(gpu, needs):
    needs("torch")
    script = """
        import gpulog, torch
        x, graph = torch.arange(5000.0, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            gpulog.log_tensor("first", x[:3])
        graph.replay()
        for _ in range(3):
            gpulog.log_tensor("cut", x)
        torch.cuda.synchronize()
    """
    flags = ["--capacity=64K", "--format=json", "--filter=limit=3", "--record=a.rec"]
    output, _ = gpu.run(script, before=["gpulog", "run", *flags])
    events = [json.loads(line) for line in output.splitlines()]
    texts = [event["text"] for event in events if event["event"] == "message"]
    assert texts[1:] == ["cut: float32 [5000], min 0.0, max 4999.0, 0 NaN, 0 inf"] * 2 and len(output) < 5000, output
    log = gpulog.open(gpu.folder / "a.rec")
    first, cut, _ = log.tensors()
    assert (first.values.tolist(), first.may_be_incomplete) == ([0, 1, 2], False)
    assert cut.may_be_incomplete and 1000 < cut.values.size < 2000 and cut.values.tolist() == [*range(cut.values.size)]
    assert sum(loss.count for loss in log.losses) == 1


def test_torch_goes_on_after_assert_finite_and_the_ring_has_the_values(gpu, needs):
    needs("torch")
    script = """
        import gpulog, os, pathlib
        gpulog.enable(on_assert="exit")
        import torch

        def failure_of(step):
            try:
                step()
                torch.cuda.synchronize()
            except RuntimeError as error:
                assert "device-side assert" in str(error), error
                return gpulog.last_error().text

        # More texts than a context keeps for its assertions.
        for index in range(40):
            x = torch.zeros(2, 40, dtype=torch.bfloat16, device="cuda")
            x[1, index:] = torch.inf
            text = failure_of(lambda: gpulog.assert_finite(f"x{index}", x))
            found = f"{40 - index} of 80 elements; the first is inf at [1, {index}]"
            assert text == f"x{index}: bfloat16 [2, 40] is not finite in {found}", text

        loss, graph = torch.zeros((), device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            gpulog.log_tensor("loss", loss)
            gpulog.assert_finite("loss", loss)
        texts = [failure_of(lambda: (loss.fill_(value), graph.replay())) for value in (1, torch.nan, 2, -torch.inf)]
        start = "loss: float32 [] is not finite in 1 of 1 elements; the first is"
        assert texts == [None, f"{start} NaN at []", None, f"{start} -inf at []"], texts

        [ring] = pathlib.Path(os.environ["GPULOG_DIR"]).rglob("*.ring")
        print(*(tensor.values for tensor in gpulog.open(ring).tensors()))
    """
    output, errors = gpu.run(script)
    lines = output.splitlines()
    assert lines[1] == "loss: float32 [], min NaN, max NaN, 1 NaN, 0 inf" and lines[4:] == ["1.0 nan 2.0 -inf"], output
    assert "x39: bfloat16 [2, 40] is not finite in 1 of 80" in errors and "can't use the GPU" not in errors, errors


def test_a_call_without_a_tensor_imports_no_framework():
    script = """
import gpulog, sys
try:
    gpulog.log_tensor("x", [1.0])
except TypeError as error:
    print(error, "torch" in sys.modules)
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed == "x must be a torch.Tensor, not list False\n"


def test_a_tensor_from_the_cpu_is_collected_or_printed(machine):
    script = """
        import array, gpulog
        gpulog.enable()

        def log(name, dtype, shape, values):
            scan = gpulog._native.CpuScan(gpulog._native.NamedTensor(name, dtype, shape))
            scan.add(values.tobytes())
            gpulog._capture.deliver(scan.message())

        with gpulog.capture() as captured:
            log("half", "float16", [2, 2], array.array("f", [0.5, float("nan"), -2, 1]))
            log("long", "int64", [9000], array.array("q", range(-1, 8999)))
        half, long = captured.tensors()
        assert half.summary == gpulog.TensorSummary("float16", (2, 2), -2, 1, 1, 0)
        assert (half.values.dtype, half.values[1].tolist(), half.may_be_incomplete) == ("float16", [-2, 1], False)
        assert (long.values.tolist(), long.summary.max, long.may_be_incomplete) == ([*range(-1, 8191)], 8998, True)
        log("mask\\n", "bool", [], array.array("I", [1]))
    """
    assert machine.cleanly(script) == "mask\\n: bool [], min true, max true\n"


def test_the_kernels_need_the_shim(machine):
    script = """
        import gpulog
        place = {"device": 0, "stream": 0, "address": 0, "strides": [], "scratch": 0}
        gpulog._native.log_on_gpu(gpulog._native.NamedTensor("x", "int8", []), place)
    """
    assert "call gpulog.enable() above `import torch`" in machine.run(script, status=1)[1]


@pytest.mark.parametrize("library", ["libc10_cuda.so", "libother.so"])
def test_the_kernels_are_loaded_before_the_first_launch_only_for_pytorch(machine, library):
    if "GPU_IMAGES" in os.environ or not shutil.which("cc"):
        pytest.skip("it needs the mock driver and a C compiler")
    machine.command("cc", "-shared", machine.write("", "empty.c"), f"-Wl,-soname,{library}", "-o", library)
    machine.variables |= {"MOCK_CUDA_LOG": "compiled", "CUDA_CACHE_DISABLE": "1"}
    script = f"""
        import ctypes, gpulog, pathlib
        gpulog.enable()
        import tinycuda
        ctypes.CDLL("./{library}")
        log = pathlib.Path("compiled")
        log.touch()
        tinycuda.start()
        before = log.read_text()
        tinycuda.launch("stall")
        after = log.read_text()
        tensor = gpulog._native.NamedTensor("n" * 256, "float8_e4m3fnuz", [2] * 62 + [1, 1])
        place = dict(device=0, stream=0, address=0, strides=[1] * 64, scratch=0)
        gpulog._native.log_on_gpu(tensor, place)
        gpulog._native.assert_finite_on_gpu(tensor, place)
        gpulog.synchronize()
        print("early" * (after != before), "late" * (log.read_text() != after))
    """
    assert machine.cleanly(script).split() == ["early" if library == "libc10_cuda.so" else "late"]
