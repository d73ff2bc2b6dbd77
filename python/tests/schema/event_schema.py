"""`docs/events.schema.json`, and a stricter form of it that accepts no unknown field."""

import copy
import json
from pathlib import Path

from jsonschema import Draft202012Validator

ROOT = Path(__file__).resolve().parents[3]
SCHEMA = json.loads((ROOT / "docs/events.schema.json").read_text())
DEFINITIONS = SCHEMA["$defs"]
KINDS = SCHEMA["properties"]["event"]["enum"]


def referenced(schema):
    """The name of the definition that a schema refers to, if any."""
    return schema.get("$ref", "").removeprefix("#/$defs/")


def closed():
    """`origin` stays open, since it only adds its fields to other objects."""
    schema = copy.deepcopy(SCHEMA)
    for name, definition in schema["$defs"].items():
        if "properties" in definition and name != "origin":
            if base := referenced(definition):
                definition["properties"] |= dict.fromkeys(DEFINITIONS[base]["properties"], True)
            definition["additionalProperties"] = False
    return schema


PUBLISHED = Draft202012Validator(SCHEMA)
STRICT = Draft202012Validator(closed())


def definitions_in(event):
    """The names of the definitions that a valid event has a value for."""

    def walk(schema, value):
        if value is None:
            return
        if name := referenced(schema):
            yield name
            yield from walk(DEFINITIONS[name], value)
        for alternative in schema.get("anyOf", []):
            yield from walk(alternative, value)
        for field, of_field in schema.get("properties", {}).items():
            yield from walk(of_field, value[field])
        if "items" in schema:
            for item in value:
                yield from walk(schema["items"], item)

    return set(walk({"$ref": f"#/$defs/{event['event']}"}, event))
