"""How pip builds a checkout. maturin builds only the extension, so `cargo xtask wheel` adds the rest."""

import shutil
import subprocess
import tempfile
from pathlib import Path


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    if shutil.which("cargo") is None:
        raise RuntimeError("building gpulog needs Rust's cargo on the PATH; a wheel does not")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cargo", "xtask", "wheel", "--for-pip", folder], check=True)
        (wheel,) = Path(folder).glob("*.whl")
        shutil.copy(wheel, wheel_directory)
        return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise NotImplementedError("gpulog has no source distribution: install a wheel, or from git")
