"""Messages as objects, arrays, columns and a stream, and from files."""

import gzip
import struct
import zlib

import gpulog
import pytest

START = """
        import gpulog
        gpulog.enable({})
        import tinycuda"""


def started(script, arguments=""):
    return START.format(arguments) + script


def test_a_capture_has_exactly_its_blocks_messages(machine):
    script = """
        tinycuda.launch("stall", 200)
        tinycuda.launch("goodbye", 1, threads=1)
        with gpulog.capture() as outer:
            tinycuda.launch("hello", 2, threads=1)
            with gpulog.capture() as inner:
                tinycuda.launch("stall", 200)
                tinycuda.launch("hello", 3)
            assert len(outer.messages) == 3
        tinycuda.launch("goodbye", 4, threads=1)
        last = max(inner.messages, key=lambda message: message.thread)
        assert (last.text.strip(), last.args, last.block, last.thread) == ("hello 3:1", (3, 1), (0, 0, 0), (1, 0, 0))
        assert (last.kernel, last.level, last.device, len(inner.messages)) == ("hello", "info", 0, 2)
        assert repr(last).endswith("block=(0, 0, 0), thread=(1, 0, 0))") and not outer.errors + outer.losses
    """
    for arguments in ["", "output='python'"]:
        assert machine.cleanly(started(script, arguments)) == "goodbye 1\ngoodbye 4\n"


def test_tensors_are_exact_and_in_order_through_loops(machine):
    script = """
        import numpy
        with gpulog.capture() as log:
            tinycuda.launch("triton_like", 3, blocks=2, threads=32)
        tensors, prints = log.tensors(), [("x", 0), ("n, sum", 0), ("n, sum", 1)]
        order = [(pid, *one) for pid in range(2) for one in 3 * prints]
        assert [(tensor.program[0], tensor.name, tensor.operand) for tensor in tensors] == order
        for index, (x, n, total) in enumerate(zip(*[iter(tensors)] * 3)):
            pid, round = divmod(index, 3)
            assert numpy.array_equal(x.values, 100 * pid + 10 * round + numpy.arange(64).reshape(4, 16) / 128)
            assert (n.values.shape, n.values.dtype, n.values) == ((), numpy.int32, -round)
            assert total.values.tolist() == [2**64 - 1, 2**64 - 2]
        assert not any(tensor.may_be_incomplete for tensor in tensors) and tensors[0].kernel == "triton_like"
    """
    machine.cleanly(started(script))


@pytest.mark.parametrize("terms, missing", [("thread=0..24", 16), ("block=0", 0), ("limit=60", 4)])
def test_after_a_filter_an_array_says_that_it_may_be_incomplete(machine, terms, missing):
    script = f"""
        import numpy
        with gpulog.capture() as log:
            tinycuda.launch("triton_like", 1, threads=32)
        (x,) = [tensor for tensor in log.tensors() if tensor.name == "x"]
        assert all(tensor.may_be_incomplete for tensor in log.tensors()) and "may be incomplete" in str(x)
        assert (x.values.shape, numpy.ma.count_masked(x.values)) == ((4, 16), {missing}), x
    """
    machine.run(started(script, f"filter={terms!r}"))


def test_an_option_prints_arrays(machine):
    script = """
        tinycuda.launch("triton_like", 1, threads=32)
        gpulog.synchronize()
        print("after")
    """
    output = machine.cleanly(started(script, "tensors=True"))
    assert "idx (" not in output and "pid (0, 0, 0) done in 1\n" in output and output.endswith("after\n")
    assert "pid (0, 0, 0) x, shape (4, 16):\n[[0. " in output and "n, sum (operand 1), shape (2,):" in output


def test_arrow_has_the_same_messages_in_typed_columns(machine, needs):
    needs("pyarrow")
    script = """
        with gpulog.capture() as log:
            assert log.to_arrow().num_rows == 0
            tinycuda.launch("triton_like", 1, blocks=2, threads=32)
        table = log.to_arrow()
        table.validate(full=True)
        for row, message in zip(table.drop_columns("time").to_pylist(), log.messages, strict=True):
            assert (row["text"], row["block_x"], row["thread_x"]) == (message.text, message.block[0], message.thread[0])
            assert (row["kernel"], row["file"], row["line"], row["level"]) == ("triton_like", None, None, "info")
            arguments = [value for name, value in row.items() if name.startswith("arg") and value is not None]
            assert tuple(arguments) == message.args
        assert table["time"].cast("int64").to_pylist() == [message.time_ns for message in log.messages]
        assert {"arg0", "arg4_int64", "arg4_uint64", "arg5"} <= set(table.column_names)
    """
    machine.cleanly(started(script))


def test_events_follow_the_stream_and_survive_a_timeout(machine):
    script = """
        import asyncio
        async def main():
            events = gpulog.events()
            try:
                await asyncio.wait_for(anext(events), 0.05)
            except asyncio.TimeoutError:
                tinycuda.launch("hello", 1)
                tinycuda.launch("check_index", 1)
            seen = []
            async for event in events:
                seen.append(type(event).__name__)
                if isinstance(event, gpulog.KernelError):
                    events.close()
            print(seen)
        asyncio.run(main())
    """
    output, _ = machine.run(started(script))
    assert "hello 1:0\n" in output and output.endswith("['Message', 'Message', 'KernelError']\n")


def test_logging_gets_a_record_for_each_line(machine):
    script = """
        import contextlib, logging
        logging.basicConfig(level=logging.INFO, format="%(name)s %(levelname)s %(funcName)s %(message)s")
        tinycuda.launch("triton_like", 0, threads=32)
        gpulog.synchronize()
        tinycuda.launch("check_index", 1)
        with contextlib.suppress(gpulog.KernelError):
            gpulog.synchronize()
    """
    output, errors = machine.run(started(script, "output='logging'"))
    # The driver prints a line of its own for the assertion, before the report or after it.
    records = "\n".join(line for line in errors.splitlines() if line.startswith("gpulog "))
    expected = "gpulog INFO triton_like pid (0, 0, 0) done in 0\ngpulog ERROR check_index kernel `check_index` failed"
    assert output == "" and expected in records


def test_an_output_that_breaks_says_so_and_the_console_goes_on(machine):
    script = """
        import io, sys
        sys.stdout = io.StringIO()
        sys.stdout.close()
        for number in range(2):
            tinycuda.launch("goodbye", number, threads=1)
            gpulog.synchronize()
    """
    output, errors = machine.run(started(script, "output='python'"))
    assert output == "goodbye 1\n" and "lost up to 1 message" in errors


def test_open_reads_a_ring_and_a_recording(machine):
    script = """
        tinycuda.launch("triton_like", 1, threads=32)
        tinycuda.launch("check_index", 1)
        tinycuda.synchronize()
    """
    machine.run(started(script, "record='run.rec'"), status=1)
    paths = [next(machine.rings.glob("*.ring")), machine.folder / "run.rec", machine.folder / "run.rec.gz"]
    paths[2].write_bytes(gzip.compress(paths[1].read_bytes()))
    for path in paths:
        log = gpulog.open(path)
        assert (log.state, len(log.messages), len(log.tensors())) == ("faulted", 226, 3)
        assert [error.kernel for error in log.errors] == ["check_index"] and "faulted" in str(log)
        assert [group.warps for group in log.where().groups] == [1] and "1 warp at printf(" in str(log.where())


def test_open_says_what_it_skips_of_a_newer_release(machine):
    script = """
        tinycuda.launch("triton_like", 1, threads=32)
        tinycuda.synchronize()
    """
    machine.run(started(script, "record='run.rec'"))
    path, payload = machine.folder / "run.rec", b"\x81\x18\x28"
    known = gpulog.open(path)
    head = struct.pack("<III", 3, len(payload), zlib.crc32(payload))
    path.write_bytes(path.read_bytes() + 2 * (head + struct.pack("<I", zlib.crc32(head)) + payload))
    log = gpulog.open(path)
    [notice] = log.notices
    assert notice.text.endswith("frames of kind 40") and "frames of kind 40" in str(log)
    assert (known.notices, log.losses) == ([], []) and len(log.messages) == len(known.messages) > 0


def test_open_refuses_what_is_no_log(tmp_path):
    (tmp_path / "notes").write_text("no log at all")
    with pytest.raises(ValueError, match="notes: this is not a gpulog ring file or recording"):
        gpulog.open(tmp_path / "notes")
    with pytest.raises(FileNotFoundError):
        gpulog.open(tmp_path / "nothing")
    with pytest.raises(TypeError):
        gpulog.open(3)
