"""The tables of `docs/reference/json.md` are generated from the schema. `GPULOG_BLESS=1` rewrites them."""

import json
import os
import re
import textwrap

from event_schema import DEFINITIONS, ROOT, referenced

PAGE = ROOT / "docs/reference/json.md"
GENERATED = re.compile(r"(?P<start><!-- schema: (?P<names>[\w ]+) -->\n).*?(?P<end><!-- end of schema -->)", re.DOTALL)


def link(name):
    return f"[{name}](#{name})"


def type_of(schema):
    if name := referenced(schema):
        return link(name)
    if "anyOf" in schema:
        return " or ".join(map(type_of, schema["anyOf"]))
    if "const" in schema or "enum" in schema:
        values = schema.get("enum") or [schema["const"]]
        return ", ".join("null" if value is None else f"`{json.dumps(value)}`" for value in values)
    types = schema.get("type", "any")
    names = [types] if isinstance(types, str) else types
    return " or ".join(f"array of {type_of(schema['items'])}" if name == "array" else name for name in names)


def table(heading, rows):
    lines = [f"| {' | '.join(row)} |" for row in [heading, *rows]]
    return "\n".join([lines[0], "|" + "---|" * len(heading), *lines[1:]])


def section(name):
    definition = DEFINITIONS[name]
    introduction = definition["description"]
    if base := referenced(definition):
        introduction += f" The object also has the fields of {link(base)}."
    parts = [f"### `{name}`", textwrap.fill(introduction, 120, break_on_hyphens=False)]
    if "properties" in definition:
        # The heading already gives the value of `event`.
        fields = [(field, schema) for field, schema in definition["properties"].items() if field != "event"]
        rows = [(f"`{field}`", type_of(schema), schema["description"]) for field, schema in fields]
        parts.append(table(("Field", "Type", "Description"), rows))
    if "oneOf" in definition:
        parts.append(table(("Value", "Meaning"), [(type_of(one), one["description"]) for one in definition["oneOf"]]))
    return "\n\n".join(parts)


def regenerate(block):
    return "\n".join([block["start"], *(f"{section(name)}\n" for name in block["names"].split()), block["end"]])


def test_the_tables_match_the_schema():
    current = GENERATED.sub(regenerate, PAGE.read_text())
    if os.environ.get("GPULOG_BLESS"):
        PAGE.write_text(current)
    assert PAGE.read_text() == current, "run this test with GPULOG_BLESS=1 to update the page"


def test_the_page_has_each_definition_once():
    listed = [name for block in GENERATED.finditer(PAGE.read_text()) for name in block["names"].split()]
    assert sorted(listed) == sorted(DEFINITIONS)
