"""Asynchronous work: progress, futures, messages and waits."""

import gc
import json
import os
import signal
import threading
import time
from datetime import timedelta
from pathlib import Path

import pytest
from groups import announce, dist, hear, on_ranks, same, since, torch
from ranks import PATIENCE, eventually

LARGE = 1 << 21  # more than a transport buffers


@on_ranks(2)
def test_work_advances_unwatched(rank, size):
    data = torch.ones(LARGE)
    dist.all_reduce(data, async_op=True)
    eventually(lambda: data.eq(size).all())

    strided = torch.ones(LARGE, 2)[:, 0]
    eventually(dist.all_reduce(strided, async_op=True).is_completed)
    assert strided.eq(size).all()
    future = dist.all_reduce(strided, async_op=True).get_future()
    eventually(future.done)
    assert future.value()[0] is strided and strided.eq(size**2).all()


@on_ranks(3)
def test_many_works_end_in_order(rank, size):
    order, tensors = [], [torch.full((i * 997,), float(i)) for i in range(60)]
    if rank > 0:
        hear("started")
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    futures = [w.get_future().then(lambda _, i=i: order.append(i)) for i, w in enumerate(works)]
    announce("started" if rank == 0 else "followed")
    torch.futures.wait_all(futures)
    assert rank > 0 or order == list(range(60))
    for i, work in enumerate(works):
        assert work.wait() and work.result()[0].eq(size * i).all()


@on_ranks(2)
def test_a_sparse_sum_does_not_wait_and_keeps_its_turn(rank, size):
    if rank == 1:
        dist.recv(torch.ones(1), 0)  # which rank 0 sends only after its calls have returned
    sparse = [torch.eye(4)[: 1 + rank + turn].sum(0).to_sparse() for turn in range(2)]
    dense = [torch.ones(LARGE), torch.ones(3, 2)[:, 0]]
    tensors = sparse[0], dense[0], sparse[1], dense[1]
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    if rank == 0:
        assert not any(work.is_completed() for work in works)
        with pytest.raises(dist.DistBackendError, match="timed out"):
            works[-1].wait(timedelta(milliseconds=10))
        dist.send(torch.ones(1), 1)
        eventually(works[-1].get_future().done)
    dist.barrier()
    assert all(work.wait() for work in works) and all(tensor.eq(size).all() for tensor in dense)
    assert [tensor.to_dense().tolist() for tensor in sparse] == [[2, 1, 0, 0], [2, 2, 1, 0]]

    unlike = dist.all_reduce(torch.ones(2 + rank).to_sparse(), async_op=True)
    dist.all_reduce(dense[1])
    assert dense[1].eq(size**2).all()
    with pytest.raises(ValueError, match="passed another size"):
        unlike.wait()

    group = dist.new_group()
    if rank == 0:
        works = [dist.all_reduce(tensor, group=group, async_op=True) for tensor in tensors]
        group.abort()
        for work in works:
            with pytest.raises(RuntimeError, match="abort"):
                work.get_future().wait()


@on_ranks(2)
def test_callbacks_may_call_collectives_and_block(rank, size):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()

    if rank == 1:
        hear("chained")
    first = dist.all_reduce(torch.ones(LARGE), async_op=True).get_future()
    last = first.then(again).then(again)
    announce("chained" if rank == 0 else "followed")
    assert last.wait()[0].eq(size**3).all()

    if rank == 0:
        first, second = (dist.irecv(torch.zeros(1), 1).get_future() for _ in range(2))
        blocked = first.then(lambda _: second.wait())
        announce("posted")
        assert blocked.wait()[0].item() == 2
    else:
        hear("posted")
        dist.send(torch.tensor([1.0]), 0)
        dist.send(torch.tensor([2.0]), 0)


@on_ranks(2)
def test_a_dropped_isend_arrives(rank, size):
    if rank == 0:
        dist.isend(torch.arange(LARGE), 1)
        gc.collect()
        torch.zeros(LARGE, dtype=torch.long)  # would take the memory, if it were free
        announce("dropped")
    else:
        hear("dropped")
        time.sleep(0.2)  # the sender is destroying its group
        dist.recv(got := torch.zeros(LARGE, dtype=torch.long), 0)
        same(got, torch.arange(LARGE))
    dist.destroy_process_group()


@on_ranks(2)
def test_a_tensor_may_get_other_data_while_its_work_runs(rank, size):
    if rank == 1:
        hear("replaced")
    matrix = torch.ones(3, 2)
    tensors = torch.ones(8 * LARGE), matrix[:, 0]  # the first has a mapping of its own
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    for tensor in tensors:
        tensor.data = torch.zeros(1)
    announce("replaced")
    assert all(work.wait() for work in works)
    assert tensors == (0, 0) and matrix.tolist() == [[2, 1]] * 3


@on_ranks(3)
def test_messages_match_by_tag_and_any_source(rank, size):
    if rank > 0:
        for work in [dist.isend(torch.tensor([10 * rank + tag]), 0, tag=tag) for tag in (1, 2)]:
            work.wait()
        return
    got = torch.zeros(1, dtype=torch.long)
    for tag in (2, 1):
        arrivals = {dist.recv(got, tag=tag): got.item() for _ in range(2)}
        assert arrivals == {1: 10 + tag, 2: 20 + tag}


@on_ranks(2)
def test_a_wait_that_times_out_leaves_the_work_running(rank, size):
    if rank == 1:
        hear("timed out")
    work = dist.all_reduce(data := torch.ones(3), async_op=True)
    if rank == 0:
        with pytest.raises(dist.DistBackendError, match="timed out after 30 ms"):
            work.wait(timedelta(milliseconds=30))
        assert not work.is_completed()
        announce("timed out")
    assert work.wait(timedelta(days=9999)) and data.eq(size).all()


@on_ranks(2)
def test_ctrl_c_interrupts_a_wait(rank, size):
    """The signal comes from a Python thread, which runs only if the wait releases the GIL."""

    def interrupted(call):
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            call()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    first, second = torch.ones(3, 2)[:, 0], torch.ones(3)
    if rank == 0:
        interrupted(lambda: dist.all_reduce(first))
        interrupted(dist.all_reduce(second, async_op=True).wait)
        announce("interrupted")
    else:
        hear("interrupted")
        dist.all_reduce(first)
        dist.all_reduce(second)
    eventually(lambda: first.eq(size).all() and second.eq(size).all())


def wakings():
    """How often the backend's two kinds of thread have been given a core."""
    lines = [
        line
        for task in Path("/proc/self/task").iterdir()
        if (task / "comm").read_text().strip() in ("tutti-progress", "tutti-complete")
        for line in (task / "status").read_text().splitlines()
        if "ctxt_switches" in line
    ]
    assert lines
    return sum(int(line.split()[1]) for line in lines)


@since("2.8", "PyTorch does not say which calls are synchronous")
@on_ranks(2)
def test_threads_sleep_while_idle_and_through_synchronous_calls(rank, size):
    dist.all_reduce(data := torch.zeros(8), async_op=True).get_future().wait()
    before = wakings()
    time.sleep(0.2)
    for _ in range(1000):
        dist.all_reduce(data)
    assert wakings() - before < 100


@on_ranks(2)
def test_threads_share_the_process(rank, size):
    def use(group):
        for i in range(100):
            work = dist.all_reduce(data := torch.full((i,), 1.0), group=group, async_op=i % 2 == 1)
            assert work is None or work.wait()
            assert data.eq(size).all()
        finished.append(group)

    finished = []
    threads = [threading.Thread(target=use, args=(dist.new_group(),)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(PATIENCE)
    assert len(finished) == 3


@on_ranks(2, joined=False)
def test_the_recorder_has_the_shapes(rank, size, folder):
    os.environ["TUTTI_TRACE_DIR"] = str(folder)
    dist.init_process_group("tutti")
    dist.all_gather([torch.zeros(2, 3), torch.zeros(2, 3)], torch.zeros(2, 3))
    with pytest.raises(dist.DistBackendError):
        dist.all_reduce(torch.zeros(4, 5 + rank))
    eventually(lambda: list(folder.glob(f"*-{rank}.json")))

    forms = json.loads(next(folder.glob(f"*-{rank}.json")).read_text())["forms"]
    shapes = {form["call"]: (form["input_shapes"], form["output_shapes"]) for form in forms}
    assert shapes["allgather"] == ([[2, 3]], [[2, 3], [2, 3]])
    assert shapes["allreduce"] == ([[4, 5 + rank]], [[4, 5 + rank]])
