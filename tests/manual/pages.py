"""Reads the examples in a page of the manual. `docs/design/contributing.md` describes how to write them."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

FENCE = re.compile(r"^(?:<!-- example: (?P<tags>.*) -->\n)?```(?P<language>.*)\n(?P<text>(?s:.*?))^```$", re.MULTILINE)
FILE_NAME = re.compile(r"(?:#!.*\n)?(?://|#) (?P<name>[\w./-]+\.\w+)\n")
COMMAND = re.compile(r"^\$ (?P<command>(?:.*\\\n)*.*)\n(?P<output>(?:(?!\$ ).*\n)*)", re.MULTILINE)


@dataclass(frozen=True)
class File:
    """A code block whose first line is a comment with only a file name."""

    name: str
    text: str


@dataclass(frozen=True)
class Command:
    """A line of a `console` block, with the output below it."""

    text: str
    output: str
    # Where the output is in the page's text.
    span: tuple[int, int]
    # `gpu`, or the names of tools and Python modules.
    needs: frozenset[str]
    fails: bool


def steps(page: str) -> list[File | Command]:
    found: list[File | Command] = []
    for block in FENCE.finditer(page):
        if block["language"] == "console":
            found += commands(block)
        elif named := FILE_NAME.match(block["text"]):
            found.append(File(named["name"], block["text"]))
    return found


def commands(block: re.Match[str]) -> list[Command]:
    if not block["text"].startswith("$ "):
        raise ValueError(f"a console block must start with a command:\n{block[0]}")
    tags = frozenset((block["tags"] or "").split())
    lines = list(COMMAND.finditer(block.string, *block.span("text")))
    return [
        Command(
            text=line["command"],
            output=line["output"],
            span=line.span("output"),
            needs=tags - {"fails"},
            fails="fails" in tags and line is lines[-1],
        )
        for line in lines
    ]


def name_of(page: Path) -> str:
    """As in `guide/hang`."""
    return str(page.relative_to(ROOT).with_suffix("")).removeprefix("docs/")
