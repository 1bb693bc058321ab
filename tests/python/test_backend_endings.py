"""How groups end: destroy, abort, shrink and the exit, in any order."""

import functools
import gc
import itertools
import os
import signal
import sys
import textwrap
import threading
import time
from datetime import timedelta

import pytest
from groups import SHRINKS, built, dist, on_ranks, torch, world_store
from ranks import run_command
from sequences import draw_sequences


@on_ranks(2)
def test_stuck_groups_share_one_deadline(rank, size):
    """Rank 1 never enters the calls. Two deadlines in a row would be overdue."""
    store = world_store()
    groups = [dist.new_group() for _ in range(2)]
    if rank == 1:
        store.wait(["destroying"])
        while not store.check(["destroyed"]):
            assert not store.check(["overdue"])
            time.sleep(0.05)
        store.set("heard", "")
        os._exit(0)
    works = [dist.all_reduce(torch.ones(1), group=group, async_op=True) for group in groups]
    overdue = threading.Timer(19, store.set, ("overdue", ""))
    overdue.start()
    store.set("destroying", "")
    dist.destroy_process_group()
    overdue.cancel()
    store.set("destroyed", "")
    store.wait(["heard"])
    for work in works:
        with pytest.raises(dist.DistBackendError, match="destroyed"):
            work.wait()


@SHRINKS
@on_ranks(2)
def test_abort_and_ctrl_c_end_a_destroy_a_shrink_and_a_join(rank, size):
    def soon(call, *arguments):
        threading.Timer(0.2, call, arguments).start()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    aborted, interrupted, shrunk = (dist.new_group() for _ in range(3))
    if rank == 1:
        return dist.barrier()
    work = dist.barrier(aborted, async_op=True)
    soon(aborted.abort)
    dist.destroy_process_group(aborted)
    with pytest.raises(dist.DistBackendError, match="rank 0 has aborted"):
        work.wait()

    dist.barrier(interrupted, async_op=True)
    for call in functools.partial(dist.destroy_process_group, interrupted), dist.new_group:
        with pytest.raises(KeyboardInterrupt):
            soon(os.kill, os.getpid(), signal.SIGINT)
            call()
    dist.destroy_process_group(interrupted)

    soon(shrunk.abort)
    with pytest.raises(dist.DistBackendError, match="while another was made from it"):
        shrunk._get_backend(torch.device("cpu")).shrink([], 0, None)
    dist.barrier()


def train(group, ranks):
    """Each rank's gradient is its rank in the first world."""
    model = torch.nn.Linear(1, 1, bias=False)
    parallel = torch.nn.parallel.DistributedDataParallel(model, process_group=group)
    parallel(torch.tensor([float(os.environ["RANK"])])).backward()
    assert model.weight.grad.item() == pytest.approx(sum(ranks) / len(ranks))


@SHRINKS
@on_ranks(4)
def test_a_shrunk_group_trains_splits_and_shrinks_again(rank, size):
    part = dist.new_group([1, 2, 3])
    if rank in (1, 3):
        part = dist.shrink_group([1], part)
        assert dist.get_process_group_ranks(part) == [1, 3]
        dist.broadcast(source := torch.tensor([rank]), 1, part)
        assert source == 1
        train(part, [1, 3])
    dist.barrier()
    for left, excluded in ([0, 2, 3], 1), ([0, 3], 1):
        if rank not in left:
            os._exit(0)
        dist.shrink_group([excluded])
        assert dist.get_process_group_ranks(dist.group.WORLD) == list(range(len(left)))
        train(None, left)
        train(dist.new_group(), left)
        dist.barrier()


@on_ranks(2)
def test_drawn_sequences_are_safe(rank, size):
    def reduce(group, wait):
        data = torch.ones(1000, 2)[:, 0] if wait == "strided" else torch.ones(1000)
        work = group.allreduce([data])
        if wait == "future":
            # It has no Python frame, in which an interrupt would land and become the future's.
            work.get_future().then(functools.partial(next, map(gc.collect, itertools.repeat(0))))
        elif wait != "never":
            assert work.wait() and data.eq(size).all()

    sequences = draw_sequences(
        seed=13 + rank,
        rounds=40,
        make=dist.new_group,
        end=lambda group: (group.abort(), dist.destroy_process_group(group)),
        ordered=[
            functools.partial(reduce, wait=w) for w in ("plain", "strided", "future", "never")
        ],
        unordered=[
            lambda group: group.abort(),
            lambda group: group.shutdown(),
            lambda group: group.recv([torch.ones(2, 2)[:, 0]], 1 - rank, 0).wait(),
            lambda group: group.recv([torch.ones(1)], 1 - rank, 0).is_completed(),
            lambda group: group.recv([torch.ones(1)], 1 - rank, 0).wait(timedelta(seconds=0.001)),
            lambda group: gc.collect(0),
        ],
        allowed=dist.DistBackendError,
    )
    assert sequences.succeeded > 0 and sequences.refused > 0
    dist.all_reduce(data := torch.ones(1))
    assert data == size


ENDINGS = """
    import gc, multiprocessing, os, sys, threading, time, torch, torch.distributed as dist
    import tutti_ccl.torch._build
    gc.freeze()

    def call_unequally(rank, store):
        '''Rank 1 only sends in its last call, and ends last.'''
        if rank == 1:
            dist.broadcast(torch.ones(1), 1)
            store.set("called", "")
            store.wait(["ended"])
        else:
            store.wait(["called"])
            try:
                dist.destroy_process_group()
            except dist.DistBackendError:
                pass
            store.set("ended", "")

    def destroy(rank, store):
        dist.new_group()
        call_unequally(rank, store)
        try:
            rank == 1 and dist.destroy_process_group()
        except dist.DistBackendError as error:
            print("raised", error)
        assert not dist.is_initialized()

    def leave_a_send(rank, store):
        if rank == 0:
            dist.isend(torch.ones(1 << 21), 1)
        else:
            time.sleep(0.3)
            dist.recv(got := torch.zeros(1 << 21), 0)
            assert got.eq(1).all()

    def leave_a_thread(rank, store):
        def go_on():
            time.sleep(0.2)
            dist.barrier()
            print("went on")

        threading.Thread(target=go_on).start()

    def fail(rank, store):
        if rank == 0:
            raise KeyError("its own error")
        try:
            dist.barrier()
        except dist.DistBackendError as error:
            print("raised", error)

    def fail_through_destroy(rank, store):
        try:
            fail(rank, store)
        finally:
            dist.destroy_process_group()

    def be_rank(case, rank):
        store = dist.FileStore(f"{sys.argv[1]}/{case.__name__}", -1)
        dist.init_process_group("tutti", store=store, rank=rank, world_size=2)
        case(rank, store)

    for case in destroy, call_unequally, leave_a_send, leave_a_thread, fail, fail_through_destroy:
        print("====", case.__name__, flush=True)
        fork = multiprocessing.get_context("fork")
        ranks = [fork.Process(target=be_rank, args=(case, rank)) for rank in range(2)]
        for step in "start", "join":
            for rank in ranks:
                getattr(rank, step)()
        print([rank.exitcode for rank in ranks], flush=True)
"""


def test_a_forked_rank_ends_as_any_other_does(tmp_path):
    built()
    output = run_command(sys.executable, "-Wignore", "-c", textwrap.dedent(ENDINGS), tmp_path)
    cases = dict(part.split("\n", 1) for part in output.split("==== ")[1:])
    for name, text in cases.items():
        assert text.endswith("[1, 0]\n" if name.startswith("fail") else "[0, 0]\n"), output
    assert "raised" in cases["destroy"] and "MISMATCH" in cases["destroy"], output
    assert cases["call_unequally"].startswith("tutti: "), output
    assert cases["leave_a_thread"].count("went on") == 2, output
    for text in cases["fail"], cases["fail_through_destroy"]:
        assert "its own error" in text and "PEER_LOST" in text, output
        assert "MISMATCH" not in text, output
