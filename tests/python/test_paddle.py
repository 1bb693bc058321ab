"""tutti_ccl.paddle on real Paddle, which stays out of this process since PyTorch may be in it."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest
from ranks import run_command

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("paddle") is None, reason="Paddle is not installed"
)
HERE = Path(__file__).parent

# Importing Paddle takes seconds, so the tests of the life cycle run in a fork of the launcher.
DRIVER = """
import os, runpy, sys, paddle, pytest

tests = sys.argv.pop(1)
if os.fork() == 0:
    status = pytest.main(["--quiet", "--noconftest", tests])
    sys.stdout.flush()
    os._exit(status)
assert os.wait()[1] == 0
if sys.argv[1:]:
    runpy.run_module("paddle.distributed.launch", run_name="__main__")
"""


@pytest.fixture(autouse=True)
def gnu_openmp(monkeypatch):
    """Conda's libgomp is LLVM's runtime, which deadlocks with Paddle's own at a fork."""
    found = run_command("cc", "-print-file-name=libgomp.so.1").strip()
    monkeypatch.setenv("LD_PRELOAD", found)


def test_the_life_cycle_and_then_collectives_and_training_under_the_launcher(tmp_path):
    driver = sys.executable, "-c", DRIVER, HERE / "paddle_life_cycle.py"
    # The launcher looks up and probes this host's names, so it gets a network with nothing in it.
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"']
    if subprocess.run([*isolated, "-", "true"]).returncode != 0:
        run_command(*driver)
        pytest.skip("Paddle's launcher runs in a network namespace, which this user cannot make")
    job = "--nproc_per_node", 3, HERE / "paddle_job.py"
    try:
        run_command(*isolated, "-", *driver, *job, cwd=tmp_path)
    finally:
        logs = [log.read_text() for log in sorted(tmp_path.glob("log/workerlog.*"))]
        print(*logs, sep="\n----\n")
    assert [f"rank {rank} is done" in log for rank, log in enumerate(logs)] == [True] * 3
