"""The operator and the module of a failure, with PyTorch on the CPU and the mock driver."""

import sys
from pathlib import Path


def test_a_failure_names_its_operator_and_its_module(machine, needs):
    needs("torch")
    output, _ = machine.command(sys.executable, str(Path(__file__).with_name("scenes.py")))
    assert output.endswith("failed: []\n"), output
