"""`pytest --gpulog`: gpulog is enabled before any test is imported, and a kernel's failure fails its own test.

pytest loads this in every run, with or without the option. So it uses nothing that pytest 6.2 or pluggy 0.12 lacks.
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
    # Part of the traceback, so that it is shown whatever becomes of captured output.
    if hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("gpulog", text)  # type: ignore[union-attr]
    else:
        report.sections.append(("gpulog", text))


class Watcher:
    """The hooks of a run with `--gpulog`."""

    def __init__(self, shim: Shim) -> None:
        self._blame = Blame(shim)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self) -> None:
        self._blame.settle("the import of the tests")

    # These two follow pytest's own, and run only if those have raised nothing.
    @pytest.hookimpl(trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        self._fail_if_a_kernel_has(item)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        self._fail_if_a_kernel_has(item)

    def _fail_if_a_kernel_has(self, item: pytest.Item) -> None:
        failure = self._blame.settle(item.nodeid)
        # A test that got the exception and went on has expected it.
        if failure is not None and not failure.was_raised:
            pytest.fail(failure.report(), pytrace=False)

    def explain(self, item: pytest.Item) -> list[str]:
        """What kernels have to do with a test that has failed."""
        earlier = [failure for failure in self._blame.sticky.values() if failure.test != item.nodeid]
        notes = [failure.note_for_later_tests() for failure in earlier]
        if (own := self._blame.settle(item.nodeid)) is not None:
            notes.append(own.report())
        return notes

    def has_reported(self, error: KernelError) -> bool:
        """Whether this is the failure that every wait finds again."""
        return error.device in self._blame.sticky


def _is_on(shim: Shim, switch: str) -> bool:
    return (shim.get(switch) or "").strip().lower() in ("on", "1", "true", "yes")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--gpulog", action="store_true", help="capture GPU kernels' printf and assert")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if not early_config.known_args_namespace.gpulog:
        return
    try:
        enable()
    except (RuntimeError, ValueError) as error:
        raise pytest.UsageError(f"--gpulog: {error}") from None
    if (shim := Shim.find()) is not None:
        # So that later tests can use the GPU. A core dump needs the trap.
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
    """Collects the test's kernel output, as `gpulog.capture` does. Reading it waits for the kernels so far."""
    if Shim.find() is None and is_driver_loaded():
        pytest.fail(
            "the fixture capgpu needs `pytest --gpulog`, since the tests have loaded CUDA's driver", pytrace=False
        )
    watcher = request.config.pluginmanager.get_plugin(_WATCHER)
    try:
        with capture() as log:
            yield log
    except KernelError as error:
        if watcher is None or not watcher.has_reported(error):
            raise
