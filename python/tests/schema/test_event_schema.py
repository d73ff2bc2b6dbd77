"""gpulog's JSON output follows `docs/events.schema.json`, and has no field that the schema lacks."""

import json
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import gpulog
import pytest
from event_schema import DEFINITIONS, KINDS, PUBLISHED, ROOT, SCHEMA, STRICT, definitions_in
from jsonschema import Draft202012Validator

TESTS = Path(__file__).parents[1]
FIXTURES = ROOT / "host-drain/cli/tests/fixtures"
GPULOG = shutil.which("gpulog", path=Path(sys.executable).parent) or "gpulog"
JSON = ["--format", "json"]

# The definitions that each test must find in its output.
EXPECTED = {
    "console": "message error lost origin xyz time message_argument failed_thread error_kind loss_cause",
    "its recording": "silent_blocks loss_total",
    "released logs": "summary error_summary where warp_group last_message ranks rank_group rank_file",
    "core dumps": "core core_group core_frame core_warp",
    "assertion": "message error summary launches",
    "freed memory": "launches launch launch_argument pointer pointee pointee_kind allocation address xid access",
    "graph": "nodes node stack frame",
    "hang": "host_stacks process host_thread ranks",
    "nan": "nan nonfinite_tensor infinite_input earlier_call operator operator_input bad_value",
}


def valid_events(output):
    events = [json.loads(line) for line in output.splitlines()]
    assert events
    for event in events:
        STRICT.validate(event)
    return events


def expect(scene, events):
    assert set(EXPECTED[scene].split()) - set().union(*map(definitions_in, events)) == set()


def dump(*arguments):
    return valid_events(subprocess.check_output([GPULOG, "dump", *JSON, *arguments], text=True))


def run(machine, scene):
    """The events of a scene of `failing_kernels.py`: as it runs, from its ring file, and from its recording."""
    program = [sys.executable, Path(__file__).with_name("failing_kernels.py"), scene]
    live = valid_events(machine.command("gpulog", "run", *JSON, "--record", "run.rec", "--", *program)[0])
    (ring,) = machine.rings.glob("*.ring")
    followed = valid_events(machine.command("gpulog", "tail", *JSON, ring)[0])
    assert all("error" in [event["event"] for event in events] for events in [live, followed])
    return live + followed + dump(ring) + dump(ring, "--where") + dump(machine.folder / "run.rec")


def test_the_schema_is_valid_and_describes_every_field():
    Draft202012Validator.check_schema(SCHEMA)
    for name, definition in DEFINITIONS.items():
        fields = definition.get("properties", {})
        assert all(part["description"] for part in [definition, *fields.values()]), name
        assert definition.get("required", []) == list(fields), name


def test_each_definition_is_expected_in_some_output():
    assert set(" ".join(EXPECTED.values()).split()) == set(DEFINITIONS) >= set(KINDS)


def test_the_console_of_a_logger(machine):
    if not shutil.which("g++"):
        pytest.skip("g++ is not on the PATH")
    source = Path(__file__).with_name("logging_kernels.cpp")
    machine.command("g++", "-std=c++17", "-I", gpulog.include_dir(), source, *gpulog.link_flags(), "-o", "program")
    output, _ = machine.command("env", "GPULOG_FORMAT=json", "GPULOG_RECORD=run.rec", "./program")
    events = valid_events(output)
    expect("console", events)
    values = [argument["value"] for argument in events[0]["args"]]
    assert values == [2**64 - 1, "NaN", True, "0x10", {"re": 1.5, "im": -2}, [1, "a"], None]
    expect("its recording", dump(machine.folder / "run.rec", "--where"))


def test_released_logs():
    logs = [path for path in sorted(FIXTURES.iterdir()) if ".core" not in path.suffixes]
    expect("released logs", dump("--last", "20", *logs) + dump("--where", *logs))


def test_core_dumps():
    expect("core dumps", dump(*FIXTURES.glob("*.core.gz")))


def test_printf_and_an_assertion(machine):
    expect("assertion", run(machine, "assertion"))


def test_a_write_to_freed_memory(machine):
    machine.variables["GPULOG_KMSG"] = machine.write("", name="kmsg")
    expect("freed memory", run(machine, "write_to_freed_memory"))


def test_a_fault_in_a_graph(machine):
    expect("graph", run(machine, "fault_in_a_graph"))


def test_ranks_that_hang(machine):
    script = f"for rank in 0 1; do RANK=$rank {sys.executable} {TESTS}/stalls/job.py all_reduce read_batch & done; wait"
    machine.command("gpulog", "run", "--hang-after", "1s", "--kill", "sh", "-c", script, status=124)
    expect("hang", dump(machine.rings, "--where"))


def cbor(value):
    """Enough of CBOR for short lists, short strings and small numbers."""

    def head(major, number):
        return bytes([major << 5 | number]) if number < 24 else bytes([major << 5 | 24, number])

    if value is None or isinstance(value, bool):
        return {False: b"\xf4", True: b"\xf5", None: b"\xf6"}[value]
    if isinstance(value, int):
        return head(0, value)
    if isinstance(value, str):
        return head(3, len(value)) + value.encode()
    return head(4, len(value)) + b"".join(map(cbor, value))


def frame(*fields):
    """A frame of a recording of version 3, as `docs/reference/files.md` describes it."""
    payload = cbor(fields)
    head = struct.pack("<3I", 3, len(payload), zlib.crc32(payload))
    return head + struct.pack("<I", zlib.crc32(head)) + payload


def test_the_first_nan_and_its_operators(tmp_path):
    """Only PyTorch produces these, so the test writes the recording itself. `log/src/model` has the fields' order."""
    tensor, unknown_tensor = ["self", "float16", [4, 8]], ["other"]
    bad_value = ["an index out of range", "self", [0, 1], "9", "weight has 7 rows"]
    operator = ["aten::div", "blocks.1", [tensor, unknown_tensor], 2, "DivBackward0", bad_value, "none", True, False]
    earlier_call = [["aten::exp", None, [], 0, None, None, None, False, False], "train.py:7 in `step`"]
    stack = [[[1, "step", "train.py", 8, "x / y"]]]
    infinite_inputs = [[[tensor, 2, [3, 0]], earlier_call], [[unknown_tensor, 1, []]]]
    nan = [operator, stack, [tensor, 8, [3, 0]], False, False, True, infinite_inputs, earlier_call]
    start = [0, "python", "node1", 77, 5, 1, "a GPU"]
    recording = tmp_path / "nan.rec"
    recording.write_bytes(b"GPULOGRC" + struct.pack("<Q", 1) + frame(0, start) + frame(11, nan))
    expect("nan", dump(recording))
    assert dump("--where", recording, FIXTURES / "trap.rec")[-1]["missing"]


@pytest.fixture(scope="module")
def samples():
    """A valid `summary`, `message` and `error`."""
    return {event["event"]: event for event in dump(FIXTURES / "trap.rec")}


@pytest.mark.parametrize(
    "kind, change",
    [
        ("message", {"event": "rumour"}),
        ("message", {"event": "lost"}),
        ("message", {"level": "loud"}),
        ("message", {"block": [0, 0]}),
        ("message", {"block": None}),
        ("message", {"pid": "77"}),
        ("message", {"time": "yesterday"}),
        ("message", {"args": [{"name": None, "type": "u32"}]}),
        ("error", {"kind": "timeout"}),
        ("error", {"count": 0}),
        ("error", {"stack": {"frames": [{}], "missing": None}}),
        ("summary", {"messages": -1}),
    ],
)
def test_a_wrong_value_is_rejected(samples, kind, change):
    assert not PUBLISHED.is_valid(samples[kind] | change)


def test_a_missing_field_is_rejected(samples):
    for event in samples.values():
        for missing in event:
            assert not PUBLISHED.is_valid({field: event[field] for field in event if field != missing}), missing


def test_only_the_published_schema_accepts_a_new_field(samples):
    error = samples["error"]
    for event in [error | {"new": 1}, error | {"threads": [error["threads"][0] | {"new": 1}]}]:
        assert PUBLISHED.is_valid(event) and not STRICT.is_valid(event)
