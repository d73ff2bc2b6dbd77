"""`on_assert="exit"`, as a Python program sees it."""

import sys


def test_each_failure_is_raised_once_by_whoever_waits_first(machine):
    _, errors = machine.run("""
        import gpulog, pytest
        gpulog.enable(on_assert="exit")
        from tinycuda import CudaError, launch, synchronize

        launch("check_index", 1)
        pytest.raises(CudaError, synchronize).match("710")
        first = gpulog.last_error()
        assert (first.kernel, first.count, first.sticky) == ("check_index", 1, False), first
        assert first.caller.endswith("script.py:5"), first.caller
        gpulog.synchronize()

        launch("check_index", 0)
        second = pytest.raises(gpulog.KernelError, gpulog.synchronize).value
        assert second.count == 2 and second.caller.endswith("script.py:12"), second
        synchronize()
        gpulog.synchronize()

        with gpulog.capture() as log:
            launch("hello")
        assert len(log.messages) == 2
    """)
    assert errors.count("ran on partial results") == 2 and "can't use the GPU" not in errors, errors


def test_only_the_assertions_own_exception_has_its_report(machine):
    script = """
        import gpulog, pytest
        gpulog.enable(on_assert="exit")
        from tinycuda import CudaError, launch, synchronize
        for length, start in [(1, "kernel `check_index` failed"), (0, "the latest of this process's 2 failures")]:
            launch("check_index", length)
            (note,) = pytest.raises(CudaError, synchronize).value.__notes__
            assert note.startswith(f"gpulog: {start}") and f"in {2 - length} thread" in note, note
        raise CudaError("error 2")
    """
    _, errors = machine.run(script, status=1)
    assert errors.endswith("CudaError: error 2\n"), errors


KERNELS = """
    import triton, triton.language as tl
    @triton.jit(debug=True)
    def checked(x, size: tl.constexpr):
        values = tl.load(x + tl.arange(0, size))
        tl.device_assert(values < 10, "too large")
        tl.store(x, tl.max(values))
"""

FAILURES = """
    import pytest, torch, torch.nn.functional as F
    from kernels import checked

    bad, table = torch.tensor([1, 12] * 512).cuda(), torch.ones(10, 64, device="cuda")
    ones = lambda *shape: torch.ones(*shape, device="cuda", requires_grad=True)

    def replay():
        indices, graph = bad % 10, torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            F.embedding(indices, table) + 1
        graph.replay()
        indices.copy_(bad)
        graph.replay()

    STEPS = {
        "embedding": lambda: F.embedding(bad, table),
        "few_rows": lambda: F.embedding(bad[:4], table),
        "embedding_backward": lambda: F.embedding(bad, ones(10, 64)).sum().backward(),
        "embedding_bag": lambda: F.embedding_bag(bad.view(16, -1), table),
        "index": lambda: table[bad],
        "scatter": lambda: table[:, 0].clone().scatter_add_(0, bad, bad.float()),
        "gather": lambda: table[:, 0].gather(0, bad),
        "cross_entropy": lambda: F.cross_entropy(ones(1024, 10), bad),
        "cross_entropy_backward": lambda: F.cross_entropy(ones(1024, 10), bad).backward(),
        "binary_cross_entropy": lambda: F.binary_cross_entropy(table * 2, table),
        "multinomial": lambda: torch.multinomial(table * float("nan"), 1),
        "with_replacement": lambda: torch.multinomial(-table, 3, True),
        "one_hot": lambda: F.one_hot(bad, 10),
        "compiled": lambda: torch.compile(lambda rows, at: rows[at].sum(1))(table, bad),
        "printed_values": lambda: bad.repeat_interleave(bad, output_size=100),
        "triton": lambda: checked[(1,)](bad.clone(), 1024),
        "graph": replay,
    }

    @pytest.mark.parametrize("name", STEPS)
    @pytest.mark.parametrize("way", ["fails", "raises"])
    def test_step(name, way):
        if way == "fails":
            STEPS[name]()
            return
        with pytest.raises(RuntimeError, match="device-side assert triggered") as raised:
            STEPS[name]()
            bad.sum().item()
        assert "failed an assertion" in raised.value.__notes__[0] and "partial results" in raised.value.__notes__[0]
        assert bad.max().item() == 12 and (table @ table.T).sum().item() == 6400
"""


def test_pytest_goes_on_after_each_of_pytorchs_failures(gpu, needs):
    needs("torch", "triton")
    gpu.write(KERNELS, "kernels.py")
    tests = gpu.write(FAILURES, "test_failures.py")
    output, _ = gpu.command(sys.executable, "-m", "pytest", "--gpulog", "-v", "--show-capture=no", tests, status=1)
    outcomes = [line.split("[")[1].split()[:2] for line in output.splitlines() if line.startswith("test_failures.py::")]
    wrong = [name for name, outcome in outcomes if (outcome == "PASSED") != name.startswith("raises")]
    assert len(outcomes) == 34 and not wrong, f"{wrong}\n{output[-12000:]}"
    sections = output.split("_ test_step[")[1:]
    unexplained = [text[:1500] for text in sections if "kernel `" not in text or "partial results" not in text]
    assert len(sections) == 17 and not unexplained, unexplained
