"""The manual's links, and the code that checks its examples."""

import ast
import re

import pytest
from outputs import matches
from pages import FENCE, PAGES, ROOT, Command, File, name_of, steps

ALL_PAGES = [*PAGES, ROOT / "CHANGELOG.md"]


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each link into the repository, as a path and an anchor."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "code", prose(page))):
        path, _, anchor = link.partition("#")
        if "://" not in path:
            yield (page.parent / path).resolve() if path else page, anchor


def test_links_lead_somewhere():
    broken = [
        f"{name_of(page)}: {target.name}#{anchor}"
        for page in ALL_PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken, "\n".join(broken)


def test_the_contents_list_every_page():
    contents = ROOT / "docs/README.md"
    listed = {target for target, _ in links(contents)}
    assert [name_of(page) for page in PAGES[1:] if page not in {contents, *listed}] == []


def test_python_in_the_manual_parses():
    blocks = [block for page in PAGES for block in FENCE.finditer(page.read_text()) if block["language"] == "python"]
    assert blocks
    for block in blocks:
        compile(block["text"], "the manual", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


def test_steps_are_read_in_order():
    page = (
        "```python\n# a.py\npass\n```\n```python\n# Not a file.\n```\n"
        "<!-- example: gpu fails -->\n```console\n$ first \\\n    more\n$ second\none\n\ntwo\n```\n"
    )
    file, first, second = steps(page)
    assert file == File("a.py", "# a.py\npass\n")
    assert first == Command("first \\\n    more", "", first.span, frozenset({"gpu"}), fails=False)
    assert second == Command("second", "one\n\ntwo\n", second.span, frozenset({"gpu"}), fails=True)
    assert page[slice(*second.span)] == second.output


@pytest.mark.parametrize(
    "shown, printed",
    [
        ("a\n...\nd\n", "a\nb\nc\nd\n"),
        ("a\n  ...\nd\n", "a\nd\n"),
        ("a ... c\n", "a b c\n"),
        ("at 0x7f3a3c000000 in process 12\n", "at 0x7e0000001000 in process 4711\n"),
        ("/dev/shm/gpulog-855-0.ring\n", "/dev/shm/gpulog-4711-0.ring\n"),
    ],
)
def test_output_may_differ_where_runs_do(shown, printed):
    assert matches(shown, printed)


@pytest.mark.parametrize(
    "shown, printed",
    [
        ("", "a\n"),
        ("a\n", ""),
        ("a\nb\n", "b\na\n"),
        ("x = 1\n", "x = 2\n"),
        ("a ... c\n", "a b\nb c\n"),
        ("a.c", "abc"),
    ],
)
def test_other_differences_are_found(shown, printed):
    assert not matches(shown, printed)
