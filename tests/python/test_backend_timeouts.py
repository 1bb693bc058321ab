"""Which timeout holds, and whom it names."""

import os
import time
from datetime import timedelta

import pytest
from groups import SETS_TIMEOUTS, announce, dist, hear, on_ranks, torch
from ranks import eventually

SHORT, LONG = timedelta(seconds=0.5), timedelta(seconds=60)


def hasty_groups(count):
    groups = [dist.new_group() for _ in range(count)]
    for group in groups:
        group.set_timeout(SHORT)
    return groups


@SETS_TIMEOUTS
@on_ranks(2)
def test_a_waits_timeout_holds_above_the_groups(rank, size):
    def reduce_twice(group, tensor):
        first, _ = (dist.all_reduce(tensor, group=group, async_op=True) for _ in range(2))
        first.wait(LONG)
        dist.barrier(group, timeout=LONG)
        assert tensor.eq(size**2).all()

    def pass_a_barrier(group):
        dist.all_reduce(torch.ones(2, 2)[:, 0], group=group, async_op=True)
        dist.barrier(group, timeout=LONG)

    def exchange(group):
        start = dist.isend if rank else dist.irecv
        start(torch.ones(1), 1 - rank, group).wait(LONG)

    calls = lambda group: reduce_twice(group, torch.ones(2)), pass_a_barrier, exchange
    for call, group in zip(calls, hasty_groups(3), strict=True):
        dist.barrier()
        time.sleep(rank * 1.5 * SHORT.total_seconds())
        call(group)


@on_ranks(3)
def test_a_wait_that_runs_out_names_the_absent_rank(rank, size):
    if rank == 2:
        hear("timed out")
    works = [dist.all_reduce(torch.ones(1), async_op=True)]
    if rank == 0:
        hear("entered")
        works.append(dist.irecv(torch.ones(1), 2))
        for work in works:
            with pytest.raises(dist.DistBackendError, match=r"goes on: .*rank 2 \(pid"):
                work.wait(timedelta(milliseconds=20))
        announce("timed out")
    elif rank == 1:
        announce("entered")
    else:
        dist.send(torch.ones(1), 0)
    assert all(work.wait() for work in works)


@SETS_TIMEOUTS
@on_ranks(2)
def test_a_receive_times_out_only_while_it_is_waited_for(rank, size):
    (group,) = hasty_groups(1)
    if rank == 1:
        return dist.barrier()
    polled, followed, _ = (dist.irecv(torch.ones(1), 1, group, tag) for tag in range(3))
    future = followed.get_future()
    end = time.monotonic() + 3 * SHORT.total_seconds()
    while time.monotonic() < end:
        assert not polled.is_completed() and not future.done()
    with pytest.raises(dist.DistBackendError, match="rank 1.*TIMEOUT"):
        polled.wait()
    dist.barrier()


@on_ranks(2)
def test_a_polled_receive_hears_that_its_sender_has_left(rank, size):
    group = dist.new_group()
    if rank == 0:
        work = dist.irecv(torch.ones(1), 1, group)
        eventually(work.is_completed)
        with pytest.raises(dist.DistBackendError, match="rank 1"):
            work.wait()
    dist.destroy_process_group(group)
    dist.barrier()


@on_ranks(3, joined=False)
def test_an_error_while_joining_reaches_every_rank(rank, size, folder):
    from tutti_ccl.torch import _groups

    def fail_to_load():
        raise RuntimeError("the backend did not compile")

    store = dist.FileStore(str(folder / "store"), -1)
    for culprit in 0, 2:
        for text in "soon", "did not compile":
            with pytest.MonkeyPatch.context() as patch, pytest.raises(RuntimeError) as caught:
                if rank == culprit and text == "soon":
                    patch.setenv("TUTTI_STALL_WARNING", "soon")
                elif rank == culprit:
                    patch.setattr(_groups, "_load", fail_to_load)
                time.sleep(0.1 * (rank == 1))
                dist.init_process_group("tutti", None, LONG, size, rank, store)
            assert text in str(caught.value)
            assert rank == culprit or f"rank {culprit} cannot join" in str(caught.value)
    dist.init_process_group("tutti", None, LONG, size, rank, store)
    dist.barrier()


@on_ranks(2, joined=False)
def test_rank_0_keeps_its_store_until_its_error_is_heard(rank, size, folder):
    if rank == 0:
        os.environ["TUTTI_STALL_WARNING"] = "soon"
    with pytest.raises(dist.DistBackendError, match="soon"):
        dist.init_process_group("tutti")
    os._exit(0)
