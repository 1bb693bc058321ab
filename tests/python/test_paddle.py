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


@pytest.fixture(autouse=True)
def gnu_openmp(monkeypatch):
    """Conda's libgomp is LLVM's runtime, which deadlocks with Paddle's own at a fork."""
    found = run_command("cc", "-print-file-name=libgomp.so.1").strip()
    monkeypatch.setenv("LD_PRELOAD", found)


def test_the_world_follows_its_life_cycle():
    script = HERE / "paddle_life_cycle.py"
    run_command(sys.executable, "-m", "pytest", "--quiet", "--noconftest", script)


def test_collectives_and_training_are_right_under_the_launcher(tmp_path):
    # The launcher looks up and probes this host's names, so it gets a network with nothing in it.
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"']
    if subprocess.run([*isolated, "-", "true"]).returncode != 0:
        pytest.skip("Paddle's launcher runs in a network namespace, which this user cannot make")
    launch = sys.executable, "-m", "paddle.distributed.launch", "--nproc_per_node", 3
    try:
        run_command(*isolated, "-", *launch, HERE / "paddle_job.py", cwd=tmp_path)
    finally:
        logs = [log.read_text() for log in sorted(tmp_path.glob("log/workerlog.*"))]
        print(*logs, sep="\n----\n")
    assert [f"rank {rank} is done" in log for rank, log in enumerate(logs)] == [True] * 3
