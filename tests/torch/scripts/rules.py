"""The rules for bad values, against PyTorch's operators: a value breaks a rule if and only if PyTorch refuses it."""

import json
import sys
from pathlib import Path

from probe import library

sys.path.append(str(Path(__file__).parents[3] / "python/tests"))
import bad_values  # noqa: E402

library.observe()
for case in bad_values.cases("cpu"):
    case.call(case.good)
    assert (found := json.loads(library.take_bad_values())) == [], (case, found)
    try:
        case.call(case.bad)
    except (RuntimeError, IndexError):
        found = set(json.loads(library.take_bad_values()))
        assert found == {f"aten::{case.operator} got {case.problem}: {case.text}"}, (case, found)
    else:
        raise AssertionError(f"PyTorch takes {case}")
