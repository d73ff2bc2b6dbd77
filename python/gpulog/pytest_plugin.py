"""`pytest --gpulog`: enables gpulog before any test is imported, and fails the test that launched a failed kernel.

pytest loads this plugin in every run, with or without the option. The plugin must therefore work with pytest 6.2 and
pluggy 0.12.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import Any

import pytest

from . import _tracebacks
from ._blame import Blame
from ._capture import Capture, capture
from ._enable import enable
from ._events import KernelError
from ._native import Shim, is_driver_loaded

_WATCHER = "gpulog-watcher"


def _add_section(report: pytest.TestReport, text: str) -> None:
    # Add the text to the traceback, which pytest shows even when it hides captured output.
    if hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("gpulog", text)  # type: ignore[union-attr]
    else:
        report.sections.append(("gpulog", text))


class Watcher:
    """The pytest hooks that are registered only under `--gpulog`."""

    def __init__(self, shim: Shim) -> None:
        self._blame = Blame(shim)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self) -> None:
        self._blame.settle("the import of the tests")

    # The next two hooks run after pytest's own hooks, and only if those raised no exception.
    @pytest.hookimpl(trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        self._fail_if_a_kernel_has(item)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        self._fail_if_a_kernel_has(item)

    def _fail_if_a_kernel_has(self, item: pytest.Item) -> None:
        failure = self._blame.settle(item.nodeid)
        # A test that caught the exception expected the failure.
        if failure is not None and not failure.was_raised:
            pytest.fail(failure.report(), pytrace=False)

    def explain(self, item: pytest.Item) -> list[str]:
        """Returns notes on the kernel failures that may explain why this test failed."""
        earlier = [failure for failure in self._blame.sticky.values() if failure.test != item.nodeid]
        notes = [failure.note_for_later_tests() for failure in earlier]
        if (own := self._blame.settle(item.nodeid)) is not None:
            notes.append(own.report())
        return notes

    def has_reported(self, error: KernelError) -> bool:
        """Returns True if a failure that destroyed the context of this GPU has already been reported."""
        return error.device in self._blame.sticky


def _is_on(shim: Shim, switch: str) -> bool:
    return (shim.get(switch) or "").strip().lower() in ("on", "1", "true", "yes")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--gpulog", action="store_true", help="capture GPU kernel output, and fail a test if its kernel fails"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if not early_config.known_args_namespace.gpulog:
        return
    try:
        enable()
    except (RuntimeError, ValueError) as error:
        raise pytest.UsageError(f"--gpulog: {error}") from None
    if (shim := Shim.find()) is not None:
        # Keep the GPU usable for later tests, unless a core dump was requested, which needs the trap.
        if shim.get("on_assert") is None and not _is_on(shim, "cores"):
            enable(on_assert="exit")
        early_config.pluginmanager.register(Watcher(shim), _WATCHER)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    outcome = yield
    if outcome.excinfo is not None or call.excinfo is None or not outcome.get_result().failed:
        return
    if (watcher := item.config.pluginmanager.get_plugin(_WATCHER)) is not None:
        notes = watcher.explain(item)
    else:
        error = _tracebacks.cause_of(call.excinfo.value)
        notes = [] if error is None else [str(error)]
    for note in notes:
        _add_section(outcome.get_result(), note)


@pytest.fixture
def capgpu(request: pytest.FixtureRequest) -> Iterator[Capture]:
    """Collects the kernel messages of one test, as `gpulog.capture()` does.

    Reading from the fixture, as in `capgpu.messages`, first waits for the kernels launched so far. Run pytest with
    `--gpulog`, so that gpulog is enabled before the tests load CUDA.
    """
    if Shim.find() is None and is_driver_loaded():
        pytest.fail(
            "the fixture capgpu needs `pytest --gpulog`, because the CUDA driver is already loaded", pytrace=False
        )
    watcher = request.config.pluginmanager.get_plugin(_WATCHER)
    try:
        with capture() as log:
            yield log
    except KernelError as error:
        if watcher is None or not watcher.has_reported(error):
            raise
