"""Gives the Python tests a clean environment, and the filter and the count of contrib/test."""

import os
import re
import sys
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

pytest.register_assert_rewrite("ranks")

LAUNCHERS = ("TUTTI_", "PADDLE_", "SLURM_", "OMPI_", "PMI_", "PMIX_", "MASTER_", "TORCHELASTIC_")
for name in list(os.environ):
    if name.startswith(LAUNCHERS) or name in ("RANK", "WORLD_SIZE"):
        del os.environ[name]
CONFIG_HOME = tempfile.TemporaryDirectory(prefix="tutti-config-")  # for a key file
os.environ.update(
    XDG_CONFIG_HOME=CONFIG_HOME.name,
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    GLOO_SOCKET_IFNAME="lo",
    PATH=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    PYTHONPATH=os.pathsep.join(
        filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
    ),
)


def suite_name(path):
    return f"python_{path.stem.removeprefix('test_')}"


def full_name(item):
    """test_sums in test_teams.py is python_teams.sums."""
    return f"{suite_name(item.path)}.{item.name.removeprefix('test_')}"


def matches(name, globs):
    return any(fnmatchcase(name, glob) or name == glob for glob in globs.split(":"))


def pytest_addoption(parser):
    parser.addoption("--filter", default="", help="as in contrib/test: globs over suite.test")
    parser.addoption("--list", action="store_true", help="print the tests' names and run none")


def pytest_ignore_collect(collection_path, config):
    """Spares the import of a framework whose tests are not wanted."""
    if not collection_path.match("test_*.py"):
        return None
    globs = (config.getoption("filter").partition("-")[0] or "*").split(":")
    suites = [glob.split(".")[0] if "." in glob else re.sub(r"[*?].*", "*", glob) for glob in globs]
    return None if matches(suite_name(collection_path), ":".join(suites)) else True


def pytest_collection_modifyitems(config, items):
    wanted, _, unwanted = config.getoption("filter").partition("-")
    items[:] = [
        item
        for item in items
        if matches(full_name(item), wanted or "*") and not matches(full_name(item), unwanted)
    ]
    if config.getoption("list"):
        sys.stdout.writelines(f"{full_name(item)}\n" for item in items)
        items.clear()


def pytest_sessionfinish(session, exitstatus):
    if exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
        session.exitstatus = pytest.ExitCode.OK


def pytest_terminal_summary(terminalreporter):
    stats = terminalreporter.stats
    for report in stats.get("skipped", []):
        terminalreporter.line(f"[   NOTE   ] {report.longrepr[2]}")
    passed, failed, errors, skipped = (
        len(stats.get(outcome, [])) for outcome in ("passed", "failed", "error", "skipped")
    )
    terminalreporter.line(f"python: {passed} passed, {failed + errors} failed, {skipped} skipped")
