"""C++'s composite types keep their structure in JSON, OpenTelemetry and Python."""

import json

import gpulog

EVAL = {"value": 0.5, "slopes": [1, 2]}
IN_JSON = [{"re": 1.5, "im": -2}, {"re": 3, "im": 4}, [[1, "a"], [2, "b"]], 7, None, EVAL, "oil"]


def test_composites_keep_their_structure(machine, collector, record):
    log = record("a.rec", "structured")

    [message] = gpulog.open(machine.folder / log).messages
    some, none = ("Some", (7,)), ("None", ())
    assert message.args == (1.5 - 2j, {"re": 3, "im": 4}, [(1, "a"), (2, "b")], some, none, EVAL, "oil")

    events = map(json.loads, machine.command("gpulog", "dump", log, "--format", "json")[0].splitlines())
    [args] = [event["args"] for event in events if "args" in event]
    assert [arg["value"] for arg in args] == IN_JSON
    assert [arg["type"] for arg in args[:4]] == ["Complex<f64>", "Complex<i32>", "[(i32, cstr)]", "Option<i32>"]

    machine.command("gpulog", "dump", log, "--otlp")
    [sent] = [one for one in collector.taken if one["text"] == message.text]
    assert [sent[f"gpu.arg.{at}"] for at in range(len(IN_JSON))] == IN_JSON
