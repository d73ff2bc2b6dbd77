#!/usr/bin/env python3
"""These tests as a suite of the GPU bundle: `python list`, or `python run NAME`."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

LIBRARIES = Path(__file__).resolve().parent.parent / "lib"
SKIPPED = 77
TESTS = {
    f"python:{name}": f"{file}::test_{name}"
    for file in sorted(LIBRARIES.glob("python/test_*.py"))
    for name in re.findall(r"^def test_(\w+)", file.read_text(), re.MULTILINE)
}

if sys.argv[1] == "list":
    print("\n".join(TESTS))
else:
    with tempfile.TemporaryDirectory() as site:
        install = ["pip", "install", "--quiet", "--no-index", "--target", site, *LIBRARIES.glob("python/*.whl")]
        subprocess.run([sys.executable, "-m", *install], check=True)
        os.environ["PYTHONPATH"] = os.pathsep.join([site, *filter(None, [os.environ.get("PYTHONPATH")])])
        os.environ |= {"GPU_IMAGES": str(LIBRARIES / "run"), "PATH": f"{site}/bin:{os.environ['PATH']}"}
        pytest = ["pytest", "-q", "-p", "no:cacheprovider", TESTS[sys.argv[2]]]
        done = subprocess.run([sys.executable, "-m", *pytest], capture_output=True, text=True)
    print(done.stdout, done.stderr)
    sys.exit(done.returncode or (SKIPPED if "\nSKIPPED " in done.stdout else 0))
