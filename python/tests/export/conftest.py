"""Exports, read back by the collectors' and Perfetto's own definitions. No GPU adds anything to these."""

import shutil
import subprocess
from pathlib import Path

import gpulog
import pytest
from collector import Collector


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("g++ is not on the PATH")
    program, source = tmp_path_factory.mktemp("scenes") / "scenes", Path(__file__).with_name("scenes.cpp")
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-I", gpulog.include_dir()]
    subprocess.run(["g++", *flags, source, *gpulog.link_flags(), "-o", program], check=True)
    return str(program)


@pytest.fixture
def record(machine, scenes):
    def record(name, *scene, variables=()):
        command = ["env", f"GPULOG_RECORD={name}", "GPULOG=debug", *variables, scenes, *map(str, scene)]
        machine.command(*command, status=-9 if scene[0] == "hang" else 0)
        return name

    return record


@pytest.fixture
def collector(machine):
    """The machine's programs send to it, if they are asked to send."""
    for name in list(machine.variables):
        if name.startswith("OTEL_") or name.lower().endswith("_proxy"):
            del machine.variables[name]
    with Collector() as collector:
        machine.variables["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url
        yield collector
