"""How pip builds a checkout or a source distribution.

maturin builds only the extension, so `cargo xtask wheel` adds the rest.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    return _build(["cargo", "xtask", "wheel", "--for-pip", sys.executable], wheel_directory)


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    # maturin requires the folder in which a wheel's files are staged.
    Path("python/staged").mkdir(exist_ok=True)
    return _build(["maturin", "sdist", "--out"], sdist_directory)


def _build(command: list[str], destination: str) -> str:
    """Runs a command that writes one file into the folder in its last argument, and returns the file's name."""
    if shutil.which("cargo") is None:
        raise RuntimeError("building gpulog from source needs Rust's cargo on the PATH; installing a wheel does not")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*command, folder], check=True)
        (built,) = Path(folder).iterdir()
        shutil.copy(built, Path(destination) / built.name)
        return built.name
