"""A later collective finds the earlier ones wholly in their tensors, and leaves them so."""

import contextlib
import threading
from datetime import timedelta

import pytest
from groups import SETS_TIMEOUTS, announce, dist, hear, on_ranks, same, torch
from ranks import PATIENCE

Op = dist.ReduceOp


def strided(value=1.0):
    return torch.full((6, 2), float(value))[:, 0]


def start_each_form():
    """On 2 ranks. Returns a function for each form, which reads what must be all 2s."""
    image = torch.ones(2, 3, 4, 4).to(memory_format=torch.channels_last)
    table, scattered, exchanged = torch.zeros(3, 4), strided(0), strided(0)
    scaled, narrow = torch.full((3,), 2.0), torch.ones(3).to(torch.float8_e4m3fnuz)
    sparse, batched = torch.ones(3).to_sparse(), [strided(), strided()]

    def coalesce():
        with dist._coalescing_manager(async_ops=True):
            for tensor in batched:
                dist.all_reduce(tensor)

    later = {"async_op": True}
    yield dist.all_reduce(image, **later), lambda: image
    yield dist.all_gather(list(table.chunk(2, 1)), torch.full((3, 2), 2.0), **later), lambda: table
    yield dist.reduce_scatter(scattered, [strided(), strided()], **later), lambda: scattered
    yield dist.all_to_all_single(exchanged, strided(2.0), **later), lambda: exchanged
    yield dist.all_reduce(scaled, dist._make_nccl_premul_sum(0.5), **later), lambda: scaled
    yield dist.all_reduce(narrow, **later), narrow.float
    yield dist.all_reduce(sparse, **later), sparse.to_dense
    yield coalesce(), lambda: torch.cat(batched)


@contextlib.contextmanager
def completer_held(rank):
    """In a callback, so that only the waiter can make the copies."""
    entered, released = threading.Event(), threading.Event()
    future = dist.irecv(torch.ones(1), rank).get_future()
    future.then(lambda _: (entered.set(), released.wait(PATIENCE)))
    dist.isend(torch.ones(1), rank)
    assert entered.wait(PATIENCE)
    try:
        yield
    finally:
        released.set()


@on_ranks(2)
def test_a_later_call_ends_after_the_copies_back(rank, size):
    def call_from_a_callback():
        seen = dist.barrier(other, async_op=True).get_future().then(lambda _: dist.barrier())
        seen.wait()

    other = dist.new_group()
    waits = [dist.barrier, lambda: dist.all_reduce(torch.ones(1), async_op=True).wait()]
    for turn, wait in enumerate(waits):
        with completer_held(rank):
            for form, (_, read) in enumerate(start_each_form()):
                wait()
                assert read().eq(2).all(), (turn, form)
    for wait in call_from_a_callback, lambda: dist.barrier(async_op=True).get_future().wait():
        reads = [read for _, read in start_each_form()]
        wait()
        assert all(read().eq(2).all() for read in reads)


@on_ranks(2)
def test_a_later_call_takes_the_earlier_ones_results(rank, size):
    if rank == 1:
        hear("started")
    matrix, factor, sparse = torch.ones(3, 2), torch.ones(1), torch.eye(2)[rank].to_sparse()
    gathered, scaled = torch.zeros(2 * 3), torch.ones(2)
    for tensor in matrix[:, 0], matrix[:, 0], matrix, matrix[:, 1], factor, sparse, sparse:
        dist.all_reduce(tensor, async_op=True)
    dist.all_gather_into_tensor(gathered, matrix[:, 0], async_op=True)
    dist.all_reduce(scaled, dist._make_nccl_premul_sum(factor), async_op=True)
    dist.all_reduce(scaled, dist._make_nccl_premul_sum(0.5), async_op=True)
    announce("started")
    dist.barrier()
    assert matrix.tolist() == [[8, 4]] * 3 and gathered.eq(8).all()
    assert scaled.tolist() == [4, 4] and sparse.to_dense().tolist() == [2, 2]


@on_ranks(2)
def test_an_input_that_no_earlier_call_writes_is_packed_at_the_call(rank, size):
    source, factor, scaled = strided(), torch.ones(1), torch.ones(2)
    gathered = [torch.zeros(size * 6) for _ in range(3)]
    done = dist.all_reduce(source, async_op=True)
    if rank == 1:
        hear("started")
    dist.all_reduce(strided(), async_op=True)
    done.wait()
    for step, whole in enumerate(gathered):
        dist.all_gather_into_tensor(whole, source.fill_(step), async_op=True)
        dist.all_reduce(scaled, dist._make_nccl_premul_sum(factor.fill_(step + 1)), async_op=True)
    announce("started")
    dist.barrier()
    assert scaled.tolist() == [2 * 4 * 6] * 2
    assert [whole.unique().tolist() for whole in gathered] == [[0], [1], [2]]


@on_ranks(2)
def test_a_barrier_copies_back_a_message_that_has_come(rank, size):
    with completer_held(rank):
        standing, got = dist.irecv(strided(), 1 - rank, tag=1), strided(0)
        dist.irecv(got, 1 - rank)
        dist.send(torch.ones(6), 1 - rank)
        dist.send(torch.ones(1), 1 - rank)
        dist.recv(torch.ones(1), 1 - rank)
        dist.barrier()
        assert got.eq(1).all() and not standing.is_completed()
    dist.barrier()


@SETS_TIMEOUTS
@on_ranks(2)
def test_a_long_backlog_is_driven_from_its_end(rank, size):
    if rank == 1:
        hear("started")
    counts = torch.zeros(5000, 2, 2)
    counts[:, :, 0] = 1
    for count in counts:
        dist.all_reduce(count[:, 0], async_op=True)
    if rank == 0:
        with pytest.raises(dist.DistBackendError, match="timed out after 50 ms.*rank 1"):
            dist.barrier(timeout=timedelta(milliseconds=50))
        announce("started")
    else:
        dist.barrier()
    dist.barrier()
    same(counts, torch.tensor([2.0, 0]).expand_as(counts))


@on_ranks(2)
def test_a_message_keeps_its_datatype(rank, size):
    def exchange(group, sent, room):
        if rank == 0:
            dist.send(torch.ones(8, dtype=torch.uint8).view(sent), 1, group)
        else:
            dist.recv(got := torch.zeros(8, dtype=torch.uint8).view(room), 0, group)
            assert got.view(torch.uint8).eq(1).all()
        dist.barrier(group)

    lacking, other = torch.float8_e4m3fnuz, torch.float8_e5m2fnuz
    for pair in (lacking, lacking), (lacking, torch.uint8), (torch.int8, torch.float32):
        exchange(None, *pair)
    for pair in (torch.int32, torch.float32), (torch.float8_e4m3fn, lacking), (lacking, other):
        with pytest.raises(dist.DistBackendError, match="MISMATCH"):
            exchange(dist.new_group(), *pair)
    with pytest.raises(dist.DistBackendError, match="Float8_e.m.fnuz moves as"):
        blocks = torch.zeros(size, 4, dtype=(lacking, other)[rank])
        dist.all_gather(list(blocks), blocks[rank].clone(), dist.new_group())
