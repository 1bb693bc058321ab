"""How tutti_ccl's teams end, in any order, and what its waits and requests cost."""

import gc
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest
import tutti_ccl
from ranks import count_calls, run_command, run_ranks
from sequences import draw_sequences
from test_teams import interrupted


def run_drawn_sequences(rank, size, of_worlds):
    def reduce(team, form):
        data = np.ones(1000)
        if form == "blocking":
            team.allreduce(data)
        else:
            request = team.post.allreduce(data)
            if form == "dropped":
                return
            request.wait()
        assert (data == size).all()

    def shrink(team):
        with team.shrink():
            pass

    def begin_a_world():
        parent.barrier()
        return tutti_ccl.init()

    world, identity = tutti_ccl.init(), bytearray(tutti_ccl.create_id())
    world.bcast(identity)
    parent = tutti_ccl.create_team(identity, rank, size)
    tutti_ccl.finalize()
    stale = []
    counts = draw_sequences(
        seed=13 + rank,
        rounds=30,
        make=begin_a_world if of_worlds else lambda: parent.split(0),
        end=lambda team: (stale.append(team), team.destroy()),
        ordered=[lambda team, f=f: reduce(team, f) for f in ("blocking", "posted", "dropped")],
        unordered=[
            tutti_ccl.Team.abort,
            tutti_ccl.Team.destroy,
            tutti_ccl.Team.synchronize,
            shrink,
            lambda team: team.recv(bytearray(1 << 16)),
            lambda team: team.post.recv(bytearray(1 << 16)).test(),
            lambda team: team.post.recv(bytearray(1)).wait(0.001),
            lambda team: [old.destroy() for old in stale] and gc.collect(0),
        ],
        allowed=tutti_ccl.Error,
    )
    assert counts.succeeded > 0 and counts.refused > 0 and tutti_ccl.world() is None
    reduce(parent, "blocking")


@pytest.mark.parametrize("of_worlds", [False, True], ids=["parts", "worlds"])
def test_drawn_sequences_are_safe(of_worlds):
    run_ranks(2, run_drawn_sequences, of_worlds)


def await_file(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def init_again(rank, size, folder):
    if rank == 0:
        interrupted(tutti_ccl.init)
        assert tutti_ccl.world() is None
        sys.setprofile(lambda frame, *_: frame.f_code.co_name == "result" and folder.touch())
    else:
        await_file(folder)
    world = tutti_ccl.init()
    sys.setprofile(None)
    world.barrier()


def test_an_interrupted_init_can_be_repeated(tmp_path):
    run_ranks(2, init_again, Path(tmp_path, "again"))


def wait_with_timeouts(rank, size):
    world = tutti_ccl.init()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TUTTI_TIMEOUT", "2s")
        identity = bytearray(tutti_ccl.create_id())
        world.bcast(identity)
        hasty = tutti_ccl.create_team(identity, rank, size)
    if rank == 1:
        world.recv(bytearray(1), 0)
        time.sleep(2.5)
    request = hasty.post.barrier()
    if rank == 0:
        with pytest.raises(tutti_ccl.TimedOutError, match="rank 1"):
            request.wait(0.01)
        world.send(b"x", 1)
    request.wait(60)
    world.barrier()


def test_a_waits_timeout_holds_and_names_the_absent_rank():
    run_ranks(2, wait_with_timeouts)


def test_a_request_costs_the_same_beside_many():
    def cost_beside(count):
        with tutti_ccl.create_team(tutti_ccl.create_id(), 0, 1) as team:
            for tag in range(count):
                team.post.recv(bytearray(1), 0, tag + 1)
            return count_calls(lambda: [team.post.send(b"x", 0).wait() for _ in range(50)])

    cost_beside(1)
    assert cost_beside(4000) <= cost_beside(40) * 1.1


ENDINGS = """
    import os, sys, time, tutti_ccl

    def after(name):
        while not os.path.exists(name):
            time.sleep(0.002)

    def end_unequally(world):
        '''Rank 1 only sends in its last call, and ends last.'''
        if world.rank == 0:
            after("called")
            try:
                tutti_ccl.finalize()
            finally:
                open("ended", "w").close()
                os._exit(0)
        world.bcast(b"x", 1)
        open("called", "w").close()
        after("ended")

    def fail(world):
        if world.rank == 0:
            raise KeyError("its own error")
        world.barrier()

    body, ending = globals()[sys.argv[1]], sys.argv[2]
    world = tutti_ccl.init()
    if ending == "with":
        with world:
            body(world)
    elif ending == "exhausted":
        try:
            body(world)
            next(iter([]))
        except StopIteration:
            world.destroy()
    else:
        body(world)
        if ending == "finalize":
            try:
                tutti_ccl.finalize()
            finally:
                assert tutti_ccl.world() is None
"""


def run_ending(folder, *case):
    program = sys.executable, "-c", textwrap.dedent(ENDINGS), *case
    return run_command("tutti", "run", "-n", 2, "--keep-going", *program, cwd=folder, status=None)


@pytest.mark.parametrize("ending", ["with", "finalize", "exhausted", "exit"])
def test_unequal_numbers_of_calls_are_a_mismatch(tmp_path, ending):
    output = run_ending(tmp_path, "end_unequally", ending)
    assert ("tutti: team" if ending == "exit" else "MismatchError") in output, output
    assert "AssertionError" not in output, output


@pytest.mark.parametrize("ending", ["with", "exit"])
def test_a_rank_that_fails_is_no_mismatch(tmp_path, ending):
    output = run_ending(tmp_path, "fail", ending)
    assert "its own error" in output and "PeerLostError" in output, output
    assert "MismatchError" not in output, output
