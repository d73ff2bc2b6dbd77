"""The archive for C++, which `cargo xtask test` has unpacked in `CPP_PREFIX`, and the source distribution."""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import gpulog
import pytest

ROOT = Path(__file__).resolve().parents[2]

PLUGIN = """
#include <gpulog/kernels.hpp>
extern "C" void kernel() { GPULOG_PRINT("{} from a plugin", 1.5); }
"""
PROGRAM = """
#include <dlfcn.h>
#include <gpulog/gpulog.hpp>
int main() {
    gpulog::Logger log;
    const auto kernel = reinterpret_cast<void (*)()>(dlsym(dlopen("./libplugin.so", RTLD_NOW), "kernel"));
    log.run(1, 1, [=] { kernel(); });
}
"""
PROJECT = f"""
cmake_minimum_required(VERSION 3.18)
project(linking CXX)
find_package(gpulog {gpulog.__version__} EXACT REQUIRED)
add_library(plugin MODULE plugin.cpp)
target_link_libraries(plugin PRIVATE gpulog::headers)
add_library(main OBJECT main.cpp)
target_link_libraries(main PRIVATE gpulog::static)
add_executable(static_by_cmake $<TARGET_OBJECTS:main>)
target_link_libraries(static_by_cmake PRIVATE gpulog::static)
add_executable(shared_by_cmake $<TARGET_OBJECTS:main>)
target_link_libraries(shared_by_cmake PRIVATE gpulog::gpulog dl)
"""


def output_of(*command, **how):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **how).stdout


@pytest.fixture
def prefix():
    return Path(os.environ["CPP_PREFIX"])


def test_both_libraries_work_wherever_the_archive_is(prefix, tmp_path, monkeypatch):
    for tool in ["cmake", "make", "g++", "pkg-config"]:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
    moved = shutil.copytree(prefix, tmp_path / "moved here", symlinks=True)
    for name, text in {"plugin.cpp": PLUGIN, "main.cpp": PROGRAM, "CMakeLists.txt": PROJECT}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    monkeypatch.setenv("PKG_CONFIG_PATH", str(moved / "lib/pkgconfig"))
    output_of("cmake", ".", f"-DCMAKE_PREFIX_PATH={moved}")
    output_of("cmake", "--build", ".")
    for package, program in {"gpulog": "shared_by_pkg_config", "gpulog-static": "static_by_pkg_config"}.items():
        flags = output_of("pkg-config", "--libs", package).strip()
        output_of("sh", "-c", f"g++ CMakeFiles/main.dir/main.cpp.o -o {program} {flags} -ldl")

    def check(*programs):
        for program in programs:
            with tempfile.TemporaryDirectory(dir="/dev/shm") as rings:
                printed = output_of(f"./{program}", env={"GPULOG_DIR": rings})
            assert printed == "[block 0,0,0 thread 0,0,0] 1.5 from a plugin\n", program

    check("shared_by_cmake", "shared_by_pkg_config")
    shutil.rmtree(moved)
    check("static_by_cmake", "static_by_pkg_config")


def test_the_static_library_exports_only_gpulogs_functions(prefix):
    def symbols(*arguments):
        return {line.split()[-1] for line in output_of("nm", "--defined-only", *arguments).splitlines() if " " in line}

    exported = symbols("--extern-only", prefix / "lib/libgpulog.a")
    assert exported == symbols("--dynamic", prefix / "lib/libgpulog.so")
    assert "gpulog_logger_new" in exported and all(name.startswith("gpulog_") for name in exported)


def test_the_archive_has_the_command_and_a_man_page_for_each_verb(prefix):
    assert output_of(prefix / "bin/gpulog", "--version") == f"gpulog {gpulog.__version__}\n"
    pages = {page.name: page.read_text() for page in (prefix / "share/man/man1").iterdir()}
    verbs = ["run", "doctor", "dump", "tail", "list", "clean", "completions"]
    assert pages.keys() == {"gpulog.1", *(f"gpulog-{verb}.1" for verb in verbs)}
    assert r"\-\-hang\-after" in pages["gpulog-run.1"]


def test_the_source_distribution_has_the_whole_workspace(tmp_path, monkeypatch):
    """`cargo xtask release` also builds a wheel from it, which takes minutes."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    output_of(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", tmp_path, ROOT)
    name = f"gpulog-{gpulog.__version__}"
    with tarfile.open(tmp_path / f"{name}.tar.gz") as source:
        files = {member.name.removeprefix(f"{name}/") for member in source if member.isfile()}
        assert source.extractfile(f"{name}/Cargo.toml").read() == (ROOT / "Cargo.toml").read_bytes()
    assert files == {"PKG-INFO", *output_of("git", "ls-files", cwd=ROOT).splitlines()}
