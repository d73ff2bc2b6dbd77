"""Follows each page of the manual as a reader would: saves its files, runs its commands, and compares their output.

`CPP_PREFIX` is an unpacked archive for C++. `GPULOG_BLESS=1` writes the output into the page where it differs.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from outputs import matches
from pages import PAGES, ROOT, Command, File, name_of, steps

IS_IN_BUNDLE = "GPU_BUNDLE" in os.environ
# Any other need is a Python module.
TOOLS = ["cargo", "cmake", "g++", "gcc", "nvcc", "pkg-config"]
# On a busy machine, a report may rightly list several launches where the page shows one. Such a command is repeated.
POLLS_WERE_LATE, ATTEMPTS = "gpulog did not see how far the GPU had come", 3


def groups_of_examples():
    """A page has a test for each set of needs among its commands."""
    for page in PAGES:
        needs = {step.needs for step in steps(page.read_text()) if isinstance(step, Command)}
        for need in sorted(map(sorted, needs)):
            # CI runs the others.
            if "gpu" in need or not IS_IN_BUNDLE:
                yield pytest.param(page, frozenset(need), id="-".join([name_of(page), *need]))


def skip_unless_there(needs, commands):
    if "gpu" in needs and not IS_IN_BUNDLE:
        pytest.skip("no GPU")
    used_tools = {tool for tool in TOOLS for command in commands if tool in command.text}
    for name in sorted(needs - {"gpu"} | used_tools):
        if not (shutil.which(name) if name in TOOLS else importlib.util.find_spec(name)):
            pytest.skip(f"{name} is not installed")


class Terminal:
    """A reader's shell, in an empty folder, with gpulog installed as `docs/guide/install.md` says."""

    def __init__(self, home, rings):
        self.folder, self.rings = home / "work", rings
        self.folder.mkdir()
        prefix = os.environ["CPP_PREFIX"]
        self.variables = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "CMAKE_PREFIX_PATH": prefix,
            "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
            "GPULOG_DIR": rings,
            "LC_ALL": "C.UTF-8",
            # As on a wide terminal.
            "COLUMNS": "100",
            "PYTHONUNBUFFERED": "1",
        }
        if not IS_IN_BUNDLE:
            # Cargo has pointed this at its own folders.
            self.variables.pop("LD_LIBRARY_PATH", None)
            # An example that can use either shows the CPU's output.
            self.variables["CUDA_VISIBLE_DEVICES"] = ""

    def use_the_checkouts_crates(self):
        config = self.folder.parent / ".cargo/config.toml"
        config.parent.mkdir()
        crates = {"gpulog": ROOT, "gpulog-build": ROOT / "device-fmt/build"}
        config.write_text("".join(f'patch.crates-io.{name}.path = "{path}"\n' for name, path in crates.items()))
        # The workspace's versions of all other crates, which `cargo xtask outside` has built in that folder.
        shutil.copy(ROOT / "Cargo.lock", self.folder)
        self.variables |= {"CARGO_TARGET_DIR": str(ROOT / "target/outside"), "CARGO_PROFILE_DEV_DEBUG": "false"}

    def save(self, file):
        path = self.folder / file.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(file.text)

    def run(self, command):
        for _ in range(ATTEMPTS):
            output = self.run_once(command)
            if POLLS_WERE_LATE not in output:
                break
        return output

    def run_once(self, command):
        """The output goes to a file, since a process that the command leaves behind would keep a pipe open."""
        shell = ["timeout", "-s", "KILL", "600", "bash", "-o", "pipefail", "-c", command.text]
        with tempfile.TemporaryFile("a+", errors="replace") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            status = subprocess.call(shell, cwd=self.folder, env=self.variables, **streams)
            log.seek(0)
            output = log.read().replace(self.rings, "/dev/shm").replace(f"{self.folder}/", "")
        assert (status != 0) == command.fails, f"`{command.text}` exited with status {status}:\n{output}"
        return output


def bless(page, differences):
    text = page.read_text()
    for command, output in reversed(differences):
        start, end = command.span
        text = text[:start] + output + text[end:]
    page.write_text(text)


@pytest.mark.parametrize("page, needs", list(groups_of_examples()))
def test_page(page, needs, tmp_path):
    # A command that needs less may build what a later one runs. Its output has a test of its own.
    chosen = [step for step in steps(page.read_text()) if isinstance(step, File) or step.needs <= needs]
    skip_unless_there(needs, [step for step in chosen if isinstance(step, Command)])
    differences = []
    with tempfile.TemporaryDirectory(dir="/dev/shm") as rings:
        terminal = Terminal(tmp_path, rings)
        if "cargo" in needs:
            terminal.use_the_checkouts_crates()
        for step in chosen:
            if isinstance(step, File):
                terminal.save(step)
            else:
                output = terminal.run(step)
                if step.needs == needs and not matches(step.output, output):
                    differences.append((step, output))
    if os.environ.get("GPULOG_BLESS"):
        bless(page, differences)
    elif differences:
        printed = "\n".join(f"$ {command.text}\n{output}" for command, output in differences)
        pytest.fail(f"{name_of(page)} shows other output than this:\n{printed}", pytrace=False)
