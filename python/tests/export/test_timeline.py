"""`gpulog dump --timeline`, read with Perfetto's definitions."""

import os
import pty
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from google.protobuf.unknown_fields import UnknownFieldSet
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as perfetto

FIXTURES = Path(__file__).parents[3] / "host-drain/cli/tests/fixtures"
Event = perfetto.TrackEvent


@dataclass
class Slice:
    name: str
    category: str
    notes: dict
    begin: int
    end: int | None


@dataclass
class Track:
    name: str
    pid: int
    children: list = field(default_factory=list)
    slices: list = field(default_factory=list)
    instants: list = field(default_factory=list)

    def __getitem__(self, name):
        [child] = [child for child in self.children if child.name == name]
        return child

    def names(self):
        return [piece.name for piece in self.slices]

    def launches(self):
        pieces = [piece for child in self.children if child.name == "launches" for piece in child.slices]
        return sorted(pieces, key=lambda piece: piece.begin)


def plain(note):
    if note.dict_entries:
        return {entry.name: plain(entry) for entry in note.dict_entries}
    return [plain(element) for element in note.array_values] or getattr(note, note.WhichOneof("value"))


def check_is_all_known(message):
    assert len(UnknownFieldSet(message)) == 0
    for kind, value in message.ListFields():
        for part in (value if kind.is_repeated else [value]) if kind.message_type else []:
            check_is_all_known(part)


def read(path):
    """The processes. As Perfetto does, it sorts events by time, and keeps the file's order within one time."""
    trace, processes, tracks = perfetto.Trace.FromString(path.read_bytes()), [], {}
    for packet in trace.packet[:2000]:
        check_is_all_known(packet)
    for said in (packet.track_descriptor for packet in trace.packet if packet.HasField("track_descriptor")):
        assert said.uuid not in tracks
        tracks[said.uuid] = Track(said.name or said.process.process_name, said.process.pid)
        (processes if said.HasField("process") else tracks[said.parent_uuid].children).append(tracks[said.uuid])
    for packet in sorted((one for one in trace.packet if one.HasField("track_event")), key=lambda one: one.timestamp):
        event, track = packet.track_event, tracks[packet.track_event.track_uuid]
        is_open = bool(track.slices) and track.slices[-1].end is None
        if event.type == Event.TYPE_SLICE_END:
            assert is_open
            track.slices[-1].end = packet.timestamp
            continue
        notes = {note.name: plain(note) for note in event.debug_annotations}
        assert event.type == Event.TYPE_INSTANT or (event.type == Event.TYPE_SLICE_BEGIN and not is_open)
        pieces = track.instants if event.type == Event.TYPE_INSTANT else track.slices
        pieces.append(Slice(event.name, event.categories[0], notes, packet.timestamp, None))
    return processes


@pytest.fixture
def draw(machine):
    def draw(*arguments):
        output, draw.said = machine.command("gpulog", "dump", *arguments, "--timeline", "out.pftrace")
        assert output == ""
        return read(machine.folder / "out.pftrace")

    return draw


def test_a_message_lasts_until_its_warp_s_next_and_the_last_of_a_hang_stays_open(record, draw):
    [process] = draw(record("a.rec", "hang", 3, 2))
    warps = process["CPU"]["phases"]
    assert [warp.name for warp in warps.children] == [f"block ({x},0,0) warp {w}" for x in range(3) for w in range(2)]
    odd, usual = warps["block (2,0,0) warp 1"], warps["block (2,0,0) warp 0"]
    assert (usual.names(), odd.names()[3:]) == (["load", "loaded", "sum"] * 2, ["load", "loaded"])
    _, first, second = process["CPU"].launches()
    assert [piece.end for piece in odd.slices[:2]] == [piece.begin for piece in odd.slices[1:3]]
    assert (odd.slices[2].end, odd.slices[4].end) == (first.end, None) and first.end <= second.begin
    assert (first.name, first.notes["messages"], second.notes["messages"]) == ("phases", 18, 17)
    assert process["CPU"].instants[-1].name == "killed"


def test_after_a_clean_exit_nothing_is_open_however_many_launches(record, draw):
    [process] = draw(record("a.rec", "launches", 200))
    [warp] = process["CPU"]["phases"].children
    assert len(warp.slices) == 600 and all(piece.end for piece in warp.slices)
    assert [piece.notes["messages"] for piece in process["CPU"].launches()] == [3] * 200


def test_arguments_keep_their_types(record, draw):
    [piece] = draw(record("a.rec", "typed"))[0]["CPU"]["typed"].children[0].slices
    assert piece.notes["args"] == {"0": -3, "1": 2**64 - 1, "2": 0.5, "3": 'a\x1b"b', "4": 0x10}
    assert piece.category == "warn" and piece.notes["source"].endswith("scenes.cpp:14")


def test_each_rank_is_a_process_with_its_errors_and_losses(machine, record, draw):
    whole = (machine.folder / record("a.rec", "count", 3, variables=["RANK=0"])).read_bytes()
    (machine.folder / "a.rec").write_bytes(whole.replace(b"n = %d", b"? = %d"))
    first, second = draw("a.rec", record("b.rec", "fail", 1, variables=["RANK=1"]))
    assert first.name.startswith("rank 0: scenes") and second.name.startswith("rank 1") and first.pid != second.pid
    assert "lost" in [piece.category for piece in first["CPU"].instants]
    for track in second["CPU"], second["CPU"]["fail"].children[0]:
        assert (track.instants[0].name, track.instants[0].notes["args"]) == ("pressure -1.5", {"0": -1.5})


def test_filters_apply_and_a_hidden_message_still_ends_the_one_before(record, draw):
    log = record("a.rec", "hang", 3, 2)
    [process] = draw(log, "--level", "info", "--block", "2", "--thread", "32..64")
    [odd] = process["CPU"]["phases"].children
    assert odd.names() == ["load", "sum", "load"] and odd.slices[0].end <= odd.slices[1].begin and odd.slices[2].end
    assert sum(len(warp.slices) for warp in draw(log, "--last", "4")[0]["CPU"]["phases"].children) == 4
    assert draw(log, "--kernel", "none")[0]["CPU"].children == [] and "matched none" in draw.said


def test_past_the_limit_the_odd_warp_stays_and_the_rest_is_counted(record, draw):
    [process] = draw(record("a.rec", "hang", 3000, 2900))
    warps = process["CPU"]["phases"]
    assert warps["block (2900,0,0) warp 1"].names()[-1] == "loaded" and process["CPU"]["count"].children
    assert 2048 <= len(warps.children) < 4096
    shown = 1 + sum(len(warp.slices) for warp in warps.children)
    left_out = f"left out {1 + 2 * 6000 * 3 - 1 - shown:,} messages"
    assert left_out in draw.said and any(left_out in piece.name for piece in process["CPU"].instants)


@pytest.mark.parametrize("name", ["trap.ring", "trap.rec"])
def test_a_gpu_s_file_has_every_message(machine, draw, name):
    [[gpu]] = [process.children for process in draw(FIXTURES / name)]
    kernels = [child for child in gpu.children if child.name != "launches"]
    pieces = [piece for kernel in kernels for warp in kernel.children for piece in warp.slices]
    printed = machine.command("gpulog", "dump", FIXTURES / name, "--format", "json")[0].count('"event":"message"')
    assert sum(1 + len(piece.notes.get("other_threads", [])) for piece in pieces) == printed > 0
    assert gpu.name.startswith("GPU 0") and "failure" in [piece.category for piece in gpu.instants]


def test_a_launch_that_hangs_in_silence_is_open_and_a_finished_one_is_not(machine, draw):
    script = 'import tinycuda as t; t.launch("hello"); t.synchronize(); t.launch("stall", 60_000); t.synchronize()'
    machine.run(script, before=["gpulog", "run", "--hang-after", "0.3", "--kill"], status=124)
    [[gpu]] = [process.children for process in draw(machine.rings)]
    [stream] = [child for child in gpu.children if child.name.startswith("stream")]
    assert [(piece.name[:5], piece.end) for piece in stream.slices] == [("stall", None)]
    assert stream.instants[0].notes["state"] == "finished"
    assert stream.slices[0].notes["arguments"] == ["60000"] and "script.py:" in stream.slices[0].notes["stack"]
    [warp] = [warp for child in gpu.children for warp in child.children]
    # The two threads print in either order.
    assert sorted(warp.names()) == ["hello 0:0", "hello 0:1"] and all(piece.end for piece in warp.slices)


def test_only_a_timeline_is_replaced_and_a_full_disk_is_an_error(machine, record):
    log, other = record("a.rec", "typed"), machine.folder / record("b.rec", "typed")
    before = other.read_bytes()
    assert "is not a timeline" in machine.command("gpulog", "dump", "--timeline", other, log, status=1)[1]
    assert other.read_bytes() == before
    assert "No space" in machine.command("gpulog", "dump", log, "--timeline", "/dev/full", status=1)[1]


def peak_kib(machine, *arguments):
    with subprocess.Popen(["gpulog", "dump", *arguments], env=machine.variables, cwd=machine.folder) as process:
        peak = 0
        while process.poll() is None:
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = int(found[1]) if found else peak
    assert process.returncode == 0
    return peak


def test_memory_does_not_grow_with_the_messages_and_a_terminal_shows_progress(machine, record):
    logs = [record("a.rec", "count", 250_000), record("b.rec", "count", 1_500_000)]
    few, many = [peak_kib(machine, log, "--timeline", "/dev/null") for log in logs]
    assert 0 < many < few + 8192
    screen, terminal = pty.openpty()
    command, variables = ["gpulog", "dump", "a.rec", "--timeline", "/dev/null"], machine.variables | {"TERM": "xterm"}
    subprocess.run(command, env=variables, cwd=machine.folder, stderr=terminal, check=True, timeout=100)
    assert b"drawing" in os.read(screen, 4096)
