"""The real frameworks, on a GPU."""

import sys


def test_torch_with_a_bad_index(gpu, needs):
    needs("torch")
    script = """
        import gpulog
        gpulog.enable()
        import torch
        table, tokens = torch.nn.Embedding(10, 64).cuda(), torch.tensor([1, 12] * 500).cuda()
        vectors = table(tokens)
        print((vectors * 2).sum().item())
    """
    report, traceback = gpu.run(script, status=1)[1].split("Traceback (most recent call last)")
    assert "failed an assertion in 16,000 threads" in report and "script.py:5" in report
    summary = traceback[traceback.index("gpulog: ") :]
    assert summary.count("failed an assertion") == 1 and "vectors = table(tokens)" in summary
    assert "unfinished launch" not in summary


def test_transformers_in_a_server_that_logs_the_error(gpu, needs):
    needs("torch", "transformers")
    script = """
        import logging, sys, threading, torch
        from transformers import GPT2Config, GPT2Model
        model = GPT2Model(GPT2Config(vocab_size=50, n_positions=8, n_embd=32, n_layer=1, n_head=2)).cuda()

        def serve(tokens):
            try:
                hidden = model(tokens).last_hidden_state
                print(hidden.sum().item())
            except RuntimeError:
                logging.exception("the request is too long")

        logging.basicConfig(stream=sys.stdout)
        threading.Thread(target=serve, args=[torch.ones(2, 20, dtype=torch.long, device="cuda")]).start()
    """
    logged, errors = gpu.run(script, before=["gpulog", "run"])
    for report in logged[logged.index("gpulog: ") :], errors:
        assert report.index("self.wpe(position_ids)") < report.index("script.py:7"), report
    assert errors.count("self.wpe(position_ids)") == 1


def test_torch_in_a_backward_pass(gpu, needs):
    needs("torch")
    script = """
        import gpulog
        gpulog.enable()
        import torch
        values, index = torch.ones(8, device="cuda", requires_grad=True), torch.arange(8, device="cuda")
        values.gather(0, index).sum().backward()
        loss = values.gather(0, index).sin().sum()
        index.data.add_(100)
        loss.backward()
        gpulog.synchronize()
    """
    report = gpu.run(script, status=1)[1].split("Traceback (most recent call last)")[0]
    assert "GatherBackward0" in report and "script.py:8" in report and "script.py:5" not in report, report


def test_torch_compiles_and_loads_data_and_fails_at_the_users_line(gpu, needs):
    needs("torch")
    gpu.run("""
        import gpulog
        gpulog.enable(output="python")
        import torch
        table = torch.ones(4, 8, device="cuda")
        look_up = torch.compile(lambda rows: torch.nn.functional.embedding(rows, table) * 2, fullgraph=True)
        for batch in torch.utils.data.DataLoader(torch.ones(8, dtype=torch.long), batch_size=2, num_workers=2):
            assert look_up(batch.cuda()).sum() == 32
        try:
            look_up(torch.tensor([1, 9]).cuda())
            gpulog.synchronize()
        except gpulog.KernelError as error:
            assert error.caller in (f"{__file__}:5", f"{__file__}:9"), error.caller
            assert "script.py:9" in str(error) and "<string>" not in str(error), error
        else:
            raise SystemExit("nothing has failed")
    """)


def test_cupy_and_numba_in_an_installed_program_have_the_report_in_their_errors(gpu, needs):
    needs("cupy", "numba")
    program = """
        import cupy, numba.cuda, traceback
        numba.cuda.synchronize()
        stray = cupy.RawKernel('extern "C" __global__ void stray(int* word) { *word = 1; }', "stray")
        stray((1,), (1,), (cupy.uint64(16),))
        for wait in cupy.cuda.runtime.deviceSynchronize, numba.cuda.synchronize:
            try:
                wait()
            except Exception:
                print(traceback.format_exc(), end="\\f")
    """
    gpu.write(program, "site-packages/installed.py")
    tracebacks = gpu.command("gpulog", "run", sys.executable, "-m", "installed")[0].split("\f")[:-1]
    assert len(tracebacks) == 2
    for traceback in tracebacks:
        assert "installed.py:4" in traceback.partition("gpulog: kernel `stray` faulted")[2], traceback


def test_torch_under_pytest_fails_the_test_that_never_waits(gpu, needs):
    needs("torch")
    tests = """
        import torch
        def test_bad_index():
            torch.ones(4, device="cuda")[torch.tensor([9], device="cuda")]
        def test_later():
            torch.ones(4, device="cuda").sum().item()
    """
    command = [sys.executable, "-m", "pytest", "--gpulog", gpu.write(tests, "test_it.py")]
    for variables, outcome in [
        ({}, "1 failed, 1 passed"),
        ({"GPULOG_ON_ASSERT": "trap"}, "a kernel failed earlier, in test_it.py::test_bad_index"),
    ]:
        gpu.variables |= variables
        output, _ = gpu.command(*command, status=1)
        assert "FAILED test_it.py::test_bad_index" in output and "failed an assertion" in output, output
        assert outcome in output, output


def test_torch_after_its_import_is_too_late(gpu, needs):
    needs("torch")
    assert "move it above `import torch`" in gpu.run("import torch, gpulog; gpulog.enable()", status=1)[1]


def test_torch_extension_with_gpulogs_macros(gpu, needs):
    needs("torch")
    source = """
        #include <gpulog/gpulog.hpp>
        __global__ void say() { GPULOG_PRINTF("own %d", 5); }
        extern "C" void launch() { say<<<1, 1>>>(); }
    """
    gpu.write(source, "own.cu")
    gpu.run("""
        import ctypes, gpulog
        gpulog.enable()
        from torch.utils.cpp_extension import load
        folders = [gpulog.include_dir()]
        library = load("own", ["own.cu"], extra_include_paths=folders, is_python_module=False, build_directory=".")
        with gpulog.capture() as log:
            ctypes.CDLL(library).launch()
        assert [message.args for message in log.messages] == [(5,)]
    """)


def test_triton_tensors(gpu, needs):
    needs("torch", "triton")
    gpu.run("""
        import gpulog
        gpulog.enable()
        import torch, triton, triton.language as tl

        @triton.jit
        def kernel(values):
            x = tl.load(values + 64 * tl.program_id(0) + 16 * tl.arange(0, 4)[:, None] + tl.arange(0, 16)[None, :])
            for step in range(3):
                tl.device_print("x", x + step, step)

        values = torch.rand(2, 4, 16, device="cuda")
        with gpulog.capture() as log:
            kernel[(2,)](values)
        tensors = log.tensors()
        assert len(tensors) == 12 and not any(tensor.may_be_incomplete for tensor in tensors)
        for x, step in zip(tensors[::2], tensors[1::2]):
            assert (x.values == (values[x.program[0]] + int(step.values)).cpu().numpy()).all()
        assert [int(step.values) for step in tensors[1::2]] == [0, 1, 2] * 2 and log.messages[0].kernel == "kernel"
        assert all(tensor.doubt is None for tensor in tensors)

        @triton.jit
        def others(values):
            x = tl.load(values + tl.arange(0, 64)) + 1
            tl.device_print("hex", x, hex=True)
            tl.device_print("fp8", x.to(tl.float8e5))
            tl.device_print("same name", tl.load(values + tl.arange(0, 16)))
            tl.device_print("same name", x)

        with gpulog.capture() as log:
            others[(1,)](values)
        in_hex, fp8, short, long = log.tensors()
        assert "hex=True" in in_hex.doubt and "fp8" in fp8.doubt
        flat = values.flatten()
        assert (short.values.tolist(), long.values.tolist()) == (flat[:16].tolist(), (flat[:64] + 1).tolist())

        # Once a kernel has failed, Triton's own exception has the report.
        import pytest
        with pytest.raises(gpulog.KernelError):
            flat[torch.tensor([999], device="cuda")]
            gpulog.synchronize()
        with pytest.raises(RuntimeError, match="Triton Error") as raised:
            others[(1,)](values)
        assert "failed an assertion" in raised.value.__notes__[0]
    """)


def test_cupy_with_the_header(gpu, needs):
    needs("cupy")
    gpu.run("""
        import gpulog
        gpulog.enable(filter="thread=1")
        import cupy
        source = gpulog.DEVICE_HEADER + 'extern "C" __global__ void k() { GPULOG_PRINTF("%d", threadIdx.x); }'
        with gpulog.capture() as log:
            cupy.RawKernel(source, "k", ("-std=c++17",))((1,), (2,), ())
        assert [(message.text, message.kernel) for message in log.messages] == [("1", "k")]
    """)


def test_jax_pallas(gpu, needs):
    needs("jax")
    gpu.variables["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    gpu.run("""
        import gpulog
        gpulog.enable()
        import jax.numpy as jnp
        from jax.experimental import pallas
        from jax.experimental.pallas import triton

        def kernel(values, out):
            pallas.debug_print("pallas", values[...])
            out[...] = values[...]

        values = jnp.arange(32)
        call = pallas.pallas_call(kernel, out_shape=values, compiler_params=triton.CompilerParams())
        with gpulog.capture() as log:
            call(values).block_until_ready()
        assert [tensor.values.tolist() for tensor in log.tensors()] == [list(range(32))]
    """)
