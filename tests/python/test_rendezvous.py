"""What a stranger writes into a framework's store can fail a group, and do nothing else. Ranks of
another job are refused, and those of one job never."""

import concurrent.futures
import contextlib
import os

import pytest
import tutti_ccl
from ranks import PATIENCE, run_ranks
from tutti_ccl import _job_name
from tutti_ccl._binding import library
from tutti_ccl._rendezvous import FINE, Rendezvous
from tutti_ccl._team import adopt


class Store(dict):
    set = dict.__setitem__

    def add(self, key, amount):
        self[key] = self.get(key, 0) + amount
        return self[key]

    def check(self, keys):
        return all(key in self for key in keys)

    def multi_get(self, keys):
        return [self[key] for key in keys]


def make_team(store, rank, seconds=PATIENCE):
    rendezvous = Rendezvous(store, rank, 2, seconds, "ours")
    return rendezvous.make_team(lambda: _job_name.read(2), {"timeout": f"{PATIENCE}s"}, None)


def hear(verdict, job=b""):
    return make_team(Store({"tutti/ticket/1": b"1 2 " + job, "tutti/1/verdict": verdict}), 1)


@contextlib.contextmanager
def waiting_at(identity, job):
    """A rank 0 of the same user, which must not get its rank 1."""
    with concurrent.futures.ThreadPoolExecutor() as pool:
        root = pool.submit(tutti_ccl.create_team, identity, 0, 2, settings={"job": job})
        try:
            yield
        finally:
            library().tutti_id_destroy(identity)
    assert root.exception()


def name_under(variables):
    with pytest.MonkeyPatch.context() as patch:
        for variable in variables.split():
            patch.setenv(*variable.split("="))
        return _job_name.read(2)


def refuse_foreign_ids(rank, size):
    os.environ["TUTTI_IFACE"] = "lo"
    secret, public = tutti_ccl.create_id(), tutti_ccl.create_id(public=True)
    for forged in secret, public[:-1], public + b"\0", bytes(len(public)), b"":
        with pytest.raises(tutti_ccl.ConfigError, match="no public id"):
            hear(FINE + forged)
    another, ours = name_under("SLURM_JOB_ID=8"), name_under("SLURM_JOB_ID=7")
    os.environ["SLURM_JOB_ID"] = "7"
    with waiting_at(public, _job_name.setting("ours", another)):
        for job in another, ours, b"", b"\x1b" * 999:
            with pytest.raises(tutti_ccl.ConfigError, match="^[^\x1b]*TUTTI_JOB"):
                hear(FINE + public, job)


def test_neither_a_strangers_id_nor_another_jobs_is_joined():
    run_ranks(1, refuse_foreign_ids)


@pytest.mark.parametrize("kind", [b"__class__", b"__loader__", b"BY_STATUS", b"\xff", b""])
def test_a_reason_is_only_shown(kind):
    with pytest.raises(tutti_ccl.Error, match="^why \\[2J\n\ufffd$") as caught:
        hear(kind + b" why\x1b[2J\n\xff")
    assert caught.type is tutti_ccl.Error


def test_no_number_of_tickets_outlasts_the_timeout():
    with pytest.raises(tutti_ccl.TimedOutError, match="rank 1 did not come"):
        make_team(Store({"tutti/tickets": 2**62, "tutti/1/left": 1}), 0, seconds=0.01)


def time_out_after_the_store(rank, size):
    os.environ["TUTTI_TIMEOUT"] = f"{10 * PATIENCE}s"
    tutti_ccl._rendezvous.GRACE = 0.01
    with pytest.raises(tutti_ccl.TimedOutError, match="all ranks came to the store.*TUTTI_IFACE"):
        make_team(Store({"tutti/1/1": FINE + b"0 \xff\0"}), 0, seconds=0.01)


def test_the_groups_timeout_bounds_the_meeting_at_rank_0():
    run_ranks(1, time_out_after_the_store, environment={"TUTTI_IFACE": "lo"})


def outlast_the_store(rank, size):
    """Rank 0 comes only once the store has failed rank 1."""

    def check(keys):
        if keys == ["tutti/1/failure"]:
            roots.append(pool.submit(tutti_ccl.create_team, identity, 0, 2, settings={"job": job}))
            raise RuntimeError("the store's server has gone")
        return True

    identity, job, roots = tutti_ccl.create_id(public=True), _job_name.setting("ours", b""), []
    store = Store({"tutti/ticket/1": b"1 2 ", "tutti/1/verdict": FINE + identity})
    store.check = check
    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert adopt(make_team(store, 1)).rank == 1
    assert [root.result().rank for root in roots] == [0]


def test_a_rank_that_has_the_id_needs_the_store_no_more():
    run_ranks(1, outlast_the_store, environment={"TUTTI_IFACE": "lo"})


TORCHRUN = "WORLD_SIZE=2 TORCHELASTIC_RUN_ID="
STEP = "SLURM_JOB_ID=7 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_ID="


@pytest.mark.parametrize(
    ("roots", "mine", "text"),
    [
        (f"{TORCHRUN}a", f"{TORCHRUN}b", "RUN_ID=a, and this rank TORCHELASTIC_RUN_ID=b"),
        (f"{TORCHRUN}a", f"{TORCHRUN}none", "RUN_ID=a, and this rank no name"),
        (f"{TORCHRUN}none {STEP}0", f"{TORCHRUN}none {STEP}1", "STEP_ID=1"),
        (f"{STEP}0", f"{STEP}1", "STEP_ID=1"),
        ("SLURM_JOB_ID=7", "SLURM_JOB_ID=8", "JOB_ID=8"),
        ("PADDLE_TRAINERS_NUM=2 PADDLE_JOB_ID=a", "PADDLE_TRAINERS_NUM=2", "JOB_ID=a"),
        ("TUTTI_JOB=a", "", "TUTTI_JOB=a"),
    ],
)
def test_two_jobs_are_told_apart(roots, mine, text):
    with pytest.raises(tutti_ccl.ConfigError, match=f"{text}.*set TUTTI_JOB"):
        _job_name.compare(name_under(mine), name_under(roots))


@pytest.mark.parametrize(
    ("roots", "mine"),
    [
        (f"{STEP}0", ""),
        (f"{TORCHRUN}none {STEP}0", "WORLD_SIZE=2"),
        (f"{TORCHRUN}a SLURM_JOB_ID=7", f"{TORCHRUN}a SLURM_JOB_ID=8"),
        ("WORLD_SIZE=1 TORCHELASTIC_RUN_ID=a", "WORLD_SIZE=1 TORCHELASTIC_RUN_ID=b"),
        (f"{STEP}0 SLURM_STEP_NUM_TASKS=1", f"{STEP}1 SLURM_STEP_NUM_TASKS=1"),
        ("WORLD_SIZE=2 MASTER_PORT=29500", "WORLD_SIZE=2 MASTER_PORT=80"),
        (f"{STEP}0 TUTTI_JOB=a", f"{STEP}1 TUTTI_JOB='a'"),
    ],
)
def test_the_ranks_of_one_job_may_differ(roots, mine):
    names = name_under(roots), name_under(mine)
    _job_name.compare(*names)
    _job_name.compare(*reversed(names))
