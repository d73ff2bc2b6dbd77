"""A plugin with which pytest reports in the words that `cargo xtask test` counts."""

import pytest


def pytest_terminal_summary(terminalreporter):
    count = {outcome: len(reports) for outcome, reports in terminalreporter.stats.items()}
    for report in terminalreporter.stats.get("skipped", []):
        terminalreporter.write_line(f"SKIPPED {report.nodeid}: {report.longrepr[2].removeprefix('Skipped: ')}")
    failed = count.get("failed", 0) + count.get("error", 0)
    terminalreporter.write_line(f"test result: Python. {count.get('passed', 0)} passed; {failed} failed;")


def pytest_sessionfinish(session, exitstatus):
    """A name that matches only tests of Rust's is no failure."""
    if exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
        session.exitstatus = pytest.ExitCode.OK
