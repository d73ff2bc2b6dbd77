"""Arrays from the formats of several releases of Triton: each is right, or says that it may not be."""

import os
import shutil
import subprocess
from pathlib import Path

import gpulog
import pytest

EXACT = {
    "float": [n / 4 for n in range(32)],
    "int": list(range(-5, 27)),
    "uint": [n * 100_000 for n in range(32)],
    "long": list(range(-5, 27)),
    "ulong": list(range(32)),
    "zeros": [0] * 32,
}
DOUBTFUL = {
    "float32 in hex": "without hex=True",
    "float16 in hex": "without hex=True",
    "float64 in hex": "these are bits",
    "fp8 in hex": "these are bits",
    "fp8": "bits of fp8",
    "bfloat16 of 3.0": "bfloat16",
    "int of 3.0": "negative numbers as unsigned",
    "long of 3.0": "negative numbers as unsigned",
    "bool of 3.2": "True as -1",
}


@pytest.fixture(scope="module")
def tensors(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("g++ is not on the PATH")
    folder, source = tmp_path_factory.mktemp("prints"), Path(__file__).with_name("prints.cpp")
    build = ["g++", "-std=c++17", "-I", gpulog.include_dir(), source, *gpulog.link_flags(), "-o", folder / "prints"]
    subprocess.run(build, check=True)
    subprocess.run(folder / "prints", env=os.environ | {"GPULOG_RECORD": str(folder / "a.rec")}, check=True)
    return gpulog.open(folder / "a.rec").tensors()


def test_numbers_that_can_mean_only_one_thing_are_exact(tensors):
    exact = {tensor.name: tensor.values.tolist() for tensor in tensors if tensor.doubt is None and tensor.name != "x"}
    assert exact == EXACT


@pytest.mark.parametrize("name", DOUBTFUL)
def test_numbers_that_triton_may_have_misprinted_are_flagged(tensors, name):
    [tensor] = [tensor for tensor in tensors if tensor.name == name]
    assert DOUBTFUL[name] in tensor.doubt and str(tensor).endswith(f"\nmay be wrong: {tensor.doubt}")


def test_two_prints_of_one_name_stay_apart(tensors):
    namesakes = [(tensor.values.tolist(), tensor.may_be_incomplete) for tensor in tensors if tensor.name == "x"]
    assert namesakes == [([1.0] * 16, False), ([2.0] * 32, False)]
