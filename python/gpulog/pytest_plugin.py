"""`pytest --gpulog`: gpulog is enabled before any test is imported, and a kernel's failure is in the test's report."""

from collections.abc import Generator, Iterator

import pytest

from . import _tracebacks
from ._capture import Capture, capture
from ._enable import enable
from ._native import Shim, is_driver_loaded


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--gpulog", action="store_true", help="capture GPU kernels' printf and assert")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if early_config.known_args_namespace.gpulog:
        try:
            enable()
        except (RuntimeError, ValueError) as error:
            raise pytest.UsageError(f"--gpulog: {error}") from None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call: pytest.CallInfo[None]) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    error = _tracebacks.cause_of(call.excinfo.value) if report.failed and call.excinfo is not None else None
    if error is not None:
        # Part of the traceback, so that it is shown whatever becomes of captured output.
        if hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection("gpulog", str(error))  # type: ignore[union-attr]
        else:
            report.sections.append(("gpulog", str(error)))
    return report


@pytest.fixture
def capgpu() -> Iterator[Capture]:
    """Collects the test's kernel output, as `gpulog.capture` does. Reading it waits for the kernels so far."""
    if Shim.find() is None and is_driver_loaded():
        pytest.fail(
            "the fixture capgpu needs `pytest --gpulog`, since the tests have loaded CUDA's driver", pytrace=False
        )
    with capture() as log:
        yield log
