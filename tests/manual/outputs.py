"""Compares the output that the manual shows with the output of a run."""

import re

# What differs between two correct runs.
VARYING = re.compile(
    "|".join(
        [
            r"\b0x[0-9a-f]{8,}\b",
            r"\d{4}-\d\d-\d\dT\d\d:\d\d:[\d.]+Z",
            r"(?<=gpulog-)[\w.-]*\d(?=\.ring|\.rec)",
            r"(?<=process )\d+( on [\w.-]+(?=,|$))?",
            r"(?<=stream )\d+",
            r"(?<=NVIDIA )[A-Z]+\d+[\w -]*",
        ]
    )
)


def lines_of(output: str) -> list[str]:
    return [VARYING.sub("*", line).rstrip() for line in output.rstrip("\n").splitlines()]


def matches(shown: str, printed: str) -> bool:
    """In `shown`, a line of only `...` stands for any lines, and `...` within a line for any text in that line."""
    pattern = ""
    for line in lines_of(shown):
        if line.strip() == "...":
            pattern += r"(?:.*\n)*?"
        else:
            pattern += ".*".join(map(re.escape, line.split("..."))) + r"\n"
    return re.fullmatch(pattern, "".join(line + "\n" for line in lines_of(printed))) is not None
