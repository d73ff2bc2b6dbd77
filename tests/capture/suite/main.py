#!/usr/bin/env python3
"""The GPU suite of `gpulog run`: `run list`, or `run run NAME`."""

import importlib
import os
import sys
import tempfile

from support import TESTS

for module in ["capturing", "naming", "differential"]:
    importlib.import_module(module)

if sys.argv[1] == "list":
    print("\n".join(TESTS))
else:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        os.environ.update(SCRATCH=scratch, GPULOG_DIR=folder)
        TESTS[sys.argv[2]]()
