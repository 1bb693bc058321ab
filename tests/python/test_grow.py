"""Teams that grow, and the example that trains through losses and arrivals."""

import contextlib
import importlib.util
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tutti_ccl
from ranks import PATIENCE, eventually, run_ranks

EXAMPLE = Path(__file__).parents[2] / "contrib/examples/elastic.py"


def publish(path, identity):
    path.with_suffix(".draft").write_bytes(identity)
    path.with_suffix(".draft").replace(path)


def read(path):
    eventually(path.exists)
    return path.read_bytes()


def grow_by_one(rank, size, folder):
    if rank == 0:
        publish(folder / "first", tutti_ccl.create_id())
        publish(folder / "id", identity := tutti_ccl.create_id())
    if rank == 2:
        with pytest.raises(tutti_ccl.InvalidError, match="public=True"):
            tutti_ccl.join(read(folder / "id"), public=True)
        with pytest.raises(tutti_ccl.ConfigError, match="disagree on TUTTI_CHECK"):
            tutti_ccl.join(read(folder / "id"), settings={"check": "strict"})
        larger = tutti_ccl.join(read(folder / "id"))
    else:
        own = identity if rank == 0 else None
        with tutti_ccl.create_team(read(folder / "first"), rank, 2) as team:
            with pytest.raises(tutti_ccl.InvalidError, match="did not come from create_id"):
                team.grow(b"short", 1)
            with pytest.raises(tutti_ccl.ConfigError, match="disagree on TUTTI_CHECK"):
                team.grow(own, 1)
            while team.waiting(own) == 0:
                pass
            larger = team.grow(own, 1)
            team.barrier()
    with larger:
        assert (larger.rank, larger.size) == (rank, size)
        larger.allreduce(total := np.array([rank]))
        assert total == 3
        if rank == 0:
            tutti_ccl.destroy_id(identity)
        with pytest.raises(tutti_ccl.InvalidError, match="it is closed"):
            larger.waiting(identity if rank == 0 else None)


def test_a_newcomer_follows_the_members(tmp_path):
    run_ranks(3, grow_by_one, tmp_path)


def give_up_twice(rank, size, folder):
    def interrupt(*_):
        raise TimeoutError

    if rank == 1:
        signal.signal(signal.SIGALRM, interrupt)
        for _ in range(2):
            identity = read(folder / "id")
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            with pytest.raises(TimeoutError):
                tutti_ccl.join(identity)
        (folder / "gave up").touch()
        eventually((folder / "ended").exists)
        return
    with tutti_ccl.create_team(tutti_ccl.create_id(), 0, 1) as team:
        publish(folder / "id", identity := tutti_ccl.create_id())
        eventually(lambda: team.waiting(identity) and (folder / "gave up").exists())
        assert team.waiting(identity) == 1
        with team.grow(identity, 1) as larger:
            with pytest.raises(tutti_ccl.PeerLostError):
                larger.barrier()
            larger.shrink().destroy()
    (folder / "ended").touch()


def test_an_interrupted_join_counts_once_and_is_only_a_lost_rank(tmp_path):
    run_ranks(2, give_up_twice, tmp_path)


def undisturbed_loss(steps):
    spec = importlib.util.spec_from_file_location("elastic", EXAMPLE)
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    weights = np.zeros(example.FEATURES)
    for _ in range(steps):
        errors = example.INPUTS @ weights - example.TARGETS
        weights -= 0.1 * example.INPUTS.T @ errors / example.SAMPLES
    return np.mean((example.INPUTS @ weights - example.TARGETS) ** 2)


def test_the_example_ends_as_if_nobody_had_died(tmp_path):
    """The first process is slow, so the job lasts until that is killed."""

    def start(*options):
        command = sys.executable, EXAMPLE, tmp_path / "id", "--steps=200", *options
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(process.kill)
        return process

    def await_ranks(size):
        assert any(line.endswith(f": {size} ranks\n") for line in first.stdout)

    with contextlib.ExitStack() as stack:
        first = start("--first", "--pause=0.3")
        await_ranks(1)
        second = start("--pause=0")
        await_ranks(2)
        second.kill()
        await_ranks(1)
        last = [start("--pause=0") for _ in range(2)]
        await_ranks(3)
        first.kill()
        for process in last:
            ending = process.communicate(timeout=PATIENCE)[0].splitlines()[-1]
            assert ending.startswith("step 200: loss ")
            assert float(ending.split()[-1]) == pytest.approx(undisturbed_loss(200), rel=1e-4)
