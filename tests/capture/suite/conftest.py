"""The tests of `gpulog run` on a GPU. The GPU bundle has the programs that they run."""

import os
import tempfile

import pytest


@pytest.fixture(autouse=True)
def own_folders(monkeypatch):
    if "GPU_BUNDLE" not in os.environ:
        pytest.skip("no GPU bundle, whose `run test` runs it")
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory(dir="/dev/shm") as rings:
        monkeypatch.setenv("SCRATCH", scratch)
        monkeypatch.setenv("GPULOG_DIR", rings)
        yield
