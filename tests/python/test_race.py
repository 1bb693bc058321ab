"""contrib/race/race.py builds and runs its contenders, and compares them heat by heat."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tutti_ccl
from ranks import eventually

RACE = Path(__file__).parents[2] / "contrib/race"
INSTALLED = Path(tutti_ccl.__file__).parent / "native"


@pytest.fixture
def heats(monkeypatch):
    monkeypatch.syspath_prepend(RACE)
    import heats

    return heats


@pytest.fixture
def namespaces(heats):
    if subprocess.run([*heats.loopback_only(), "true"], timeout=60).returncode != 0:
        pytest.skip("the race needs a network namespace")


def race(*arguments, **variables):
    command = [sys.executable, RACE / "race.py", f"--prefix={INSTALLED}", *arguments]
    environment = os.environ | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def test_runs_without_peers(namespaces):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("the race needs two cores")
    arguments = "Odd", "--peers=", "--heats=1", "--brief", "--collectives= Bcast", "--sizes=12"
    done = race(*arguments, TUTTI_SINGLE_COPY="never", TUTTI_TOKEN="the token of a test")
    assert done.returncode == 0, done.stderr
    assert "TUTTI_SINGLE_COPY=never" in done.stdout and "the token" not in done.stdout
    *comments, header, row, summary = done.stdout.splitlines()
    assert comments[0].startswith("# processor: ") and tutti_ccl.version() in comments[-1]
    assert header.split() == ["collective", "bytes", "floor", "tutti"]
    assert row.split()[:2] == ["bcast", "12"] and summary.endswith("times the floor")


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo bcast 8 1.0; exit 1", "ended with status 1"),
        ("echo bcast has failed", "left out a time"),
        ("echo bcast is stuck; exit 124", "took over 240 s"),
    ],
    ids=["status", "no_time", "late"],
)
def test_says_how_a_contender_failed(heats, namespaces, capsys, script, cause):
    with pytest.raises(SystemExit, match=f"mpich failed in bcast: it {cause}; --peers"):
        heats.run_once(heats.Contender("mpich", "", ["sh", "-c", script]), heats.Run("bcast", [8]))
    assert script.split(";")[0].removeprefix("echo ") in capsys.readouterr().err


def test_ends_its_contender_when_it_is_interrupted(heats, namespaces, tmp_path):
    script = f"cd {tmp_path}; trap 'touch ended' TERM; sleep 60 & kill -INT {os.getpid()}; wait"
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        heats.run_once(heats.Contender("other", "", ["sh", "-c", script]), heats.Run("bcast", [8]))
    signal.signal(signal.SIGINT, handler)
    eventually((tmp_path / "ended").exists)


def test_names_what_the_machine_lacks(heats, monkeypatch, tmp_path):
    import contenders

    assert "unshare is needed, from util-linux" in race("shm", PATH=str(tmp_path)).stderr
    for program in "unshare", "ip":
        (tmp_path / program).symlink_to("/bin/false")
    assert "network namespace, which this user cannot" in race("shm", PATH=str(tmp_path)).stderr

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(contenders, "CACHE", tmp_path)
    with pytest.raises(SystemExit, match="micromamba, which was not found.*--peers="):
        contenders.fetch("mpich")


def test_takes_the_fastest_peer_of_each_heat(heats, capsys):
    names = ["one", "other", "floor", "tutti"]
    rows = [(2, 9, 0.5, 1), (90, 30, 5, 10), (8, 8, 1, 1)]
    timed = [{n: {("bcast", 8): t} for n, t in zip(names, row, strict=True)} for row in rows]
    assert heats.report(names, [timed]) == [3]
    _, row, summary = capsys.readouterr().out.splitlines()
    assert row.split() == ["bcast", "8", "8.000", "9.000", "1.000", "1.000", "3.00"]
    assert summary == "tutti: mean lead 3.00, worst 3.00 (bcast 8), 2.00 times the floor"


def test_repeats_a_heat_in_which_the_cores_moved(heats, monkeypatch):
    times = iter([1, 70, 2, 2, 80, 2])  # the distance, the contender, and the distance again
    monkeypatch.setattr(heats, "run_once", lambda *_: {("allreduce", 8): next(times)})
    tutti = heats.Contender("tutti", "", [])
    heat = heats.steady_heat([tutti], tutti, heats.Run("allreduce", [8]))
    assert heat == {"tutti": {("allreduce", 8): 80}}


def test_refuses_what_it_cannot_race():
    for arguments, message in [
        (["udp"], "none of shm"),
        (["shm", "--sizes=6"], "multiple of 4"),
        (["pytorch"], "does not reach PyTorch"),
    ]:
        done = race(*arguments)
        assert done.returncode == 2 and message in done.stderr
