"""The report of `--nans` while its program runs."""


def test_logging_and_tail_get_the_first_nan(machine, needs):
    needs("torch")
    script = """
        import gpulog, logging, subprocess
        logging.basicConfig()
        gpulog.enable(nans=True, output="logging")
        import tinycuda, torch

        tinycuda.launch("stall", 0)
        with subprocess.Popen(["gpulog", "tail"], stdout=subprocess.PIPE, text=True) as tail:
            next(line for line in tail.stdout if "losses" in line)
            torch.zeros(2) / 0
            print(next(line for line in tail.stdout if "NaN" in line))
            tail.terminate()
    """
    output, errors = machine.run(script)
    headline = "the first NaN, on the CPU: `aten::div` made 2 NaNs from inputs that had none\n"
    assert output.startswith(f"gpulog: {headline}") and errors.startswith(f"WARNING:gpulog:{headline}"), errors
