"""Splits, result futures, hooks and timeouts that are set later, under both names."""

import functools
import json
import threading
import warnings
from datetime import timedelta

import pytest
from groups import announce, dist, forget_plugins, hear, on_ranks, same, since, torch, world_store
from ranks import PATIENCE, eventually

under_both_names = functools.partial(on_ranks, names=("tutti", "gloo"))
c10d = dist.distributed_c10d
SHORT, LONG = timedelta(milliseconds=200), timedelta(seconds=PATIENCE)
SUCCESS, TIMEOUT, COMM_ERROR = range(3)

SPLITS = since("2.9", "only NCCL splits")
HOOKS = since("2.14", "PyTorch has no abort hooks")


def backend_of(group=None):
    return (group or dist.group.WORLD)._get_backend(torch.device("cpu"))


def sum_on(group, number):
    group.allreduce([total := torch.tensor([number])]).wait()
    return total.item()


@SPLITS
@under_both_names(4)
def test_a_split_needs_only_its_members(rank, size):
    world = dist.group.WORLD
    assert backend_of().supports_splitting
    for _ in range(2):  # a name may be used again
        part = world.split_group([rank % 2, rank % 2 + 2], timeout=LONG, group_name=f"{rank % 2}")
        assert (part.rank(), part.size()) == (rank // 2, 2)
        assert backend_of(part).name() == dist.get_backend()
        if torch.__version__ >= "2.14":
            assert backend_of(part).options.global_ranks_in_group == [rank % 2, rank % 2 + 2]
        assert sum_on(part, rank) == 2 * (rank % 2) + 2
    assert sum_on(part.split_group([part.rank()], group_name=f"alone {rank}"), rank) == rank

    three = world.split_group([0, 1, 3], group_name="three")
    assert three is None if rank == 2 else sum_on(three, rank) == 4
    with pytest.raises(ValueError, match="rank 4 is not in a group of 4"):
        world.split_group([rank, 4], group_name="beyond")
    assert sum_on(world, 1) == size


@SPLITS
@under_both_names(2)
def test_a_split_has_a_timeout_of_its_own(rank, size):
    part = dist.group.WORLD.split_group([0, 1], timeout=LONG, group_name="part")
    backend_of(part).set_timeout(SHORT)
    if rank == 0:
        with pytest.raises(dist.DistBackendError, match="timed out after 0.2 s"):
            sum_on(part, 1)
        announce("timed out")
    hear("timed out")
    assert sum_on(dist.group.WORLD, 1) == size


@since("2.15", "split_group needs a GPU")
@on_ranks(4, joined=False)
def test_split_group_and_new_group_serve_a_world_with_a_bound_device(rank, size, folder):
    dist.init_process_group("tutti", timeout=LONG)
    dist.group.WORLD.bound_device_id = torch.device("cpu", 0)
    part = dist.split_group(split_ranks=[[0, 1], [2, 3]])
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1), process_group=part)
    model(torch.tensor([[float(rank)]])).sum().backward()
    assert model.module.weight.grad.item() == rank // 2 * 2 + 0.5

    pair = dist.new_group([1, 2])
    assert rank not in (1, 2) or sum_on(pair, rank) == 3
    dist.barrier()  # rank 0 has the store


@SPLITS
@under_both_names(2)
def test_groups_merge_at_a_store(rank, size):
    alone, _ = dist.new_subgroups(1)
    merged = alone.merge_remote_group(dist.PrefixStore("merge", world_store()), 2, LONG, "merged")
    assert sum_on(merged, merged.rank() + 1) == 3


@under_both_names(2)
def test_result_futures_tell_how_works_ended(rank, size):
    heard = []

    def note(work, future):
        heard.append((future.value(), work.is_completed(), work.wait()))

    if rank == 1:
        hear("posted")
    work = dist.all_reduce(torch.ones(1), async_op=True)
    work.get_future_result().add_done_callback(functools.partial(note, work))
    assert rank == 1 or not heard
    announce("posted")
    work.wait()
    assert heard == [(SUCCESS, True, True)]

    unwaited = (dist.isend if rank else dist.irecv)(torch.ones(1), 1 - rank)
    assert unwaited.get_future_result().wait() == SUCCESS

    late, unlike = dist.new_group(), dist.new_group()
    backend_of(late)._set_default_timeout(SHORT)
    if rank == 0:
        assert late.allreduce([torch.ones(1)]).get_future_result().wait() == TIMEOUT
    dist.barrier()
    if rank == 1:
        hear("posted again")
    try:
        work = unlike.allreduce([torch.ones(1 + rank)])
    except dist.DistBackendError:
        assert rank == 1 and dist.get_backend() == "tutti"  # it may find the mismatch as it starts
        return
    if rank == 0:
        announce("posted again")
    assert work.get_future_result().wait() == COMM_ERROR


@since("2.15", "PyTorch records no other backend than its own")
@on_ranks(2, names=("tutti", "gloo") if torch.__version__ >= "2.16" else ("tutti",))
def test_pytorchs_flight_recorder_shows_what_has_ended(rank, size):
    def states():
        dump = torch._C._distributed_c10d._dump_fr_trace_json(backend=dist.get_backend())
        return [entry["state"] for entry in json.loads(dump)["entries"]]

    dist.all_reduce(torch.ones(1))
    dist.broadcast(torch.ones(1), 0, async_op=True).wait()
    assert states() == ["completed"] * 2
    if rank == 1:
        hear("looked")
    work = dist.barrier(async_op=True)
    assert rank == 1 or states()[2] == "scheduled"
    announce("looked")
    work.wait()
    assert states() == ["completed"] * 3


@HOOKS
@under_both_names(2)
def test_abort_hooks_run_once_before_a_failure_is_raised(rank, size):
    calls = []
    healthy, unlike, aborted, late = groups = [dist.new_group() for _ in range(4)]
    for group in groups:
        group.register_abort_hook(1, lambda: 1 / 0)
        group.register_abort_hook(2, lambda group=group: calls.append(group))
        group.register_abort_hook(2, lambda: calls.append("the second of an id"))
        group.register_abort_hook(3, lambda: calls.append("one that is gone"))
        group.unregister_abort_hook(3)

    with pytest.raises(ValueError):
        dist.all_reduce(torch.ones(1), dist.ReduceOp.BAND, healthy)
    cancelled = dist.irecv(torch.ones(1), 1 - rank, healthy)
    dist.destroy_process_group(healthy)
    if dist.get_backend() == "tutti":
        eventually(cancelled.is_completed)
    assert not calls

    for _ in range(2):
        with pytest.raises(dist.DistBackendError):
            dist.all_reduce(torch.ones(1 + rank), group=unlike)
        assert calls == [unlike]
    assert int(backend_of(unlike).get_error()) == COMM_ERROR

    if rank == 0:
        aborted.abort()
        assert calls == [unlike, aborted]
    with pytest.raises(dist.DistBackendError, match="aborted|destroyed"):
        dist.barrier(aborted)
    assert calls == [unlike, aborted]

    if rank == 0:
        late.set_timeout(SHORT)
        dist.barrier(late, async_op=True)
        eventually(lambda: calls == [unlike, aborted, late])
        assert int(backend_of(late).get_error()) == TIMEOUT
    dist.barrier()
    assert int(backend_of().get_error()) == SUCCESS


@under_both_names(2)
def test_set_pg_timeout_holds_for_later_calls(rank, size):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        c10d._set_pg_timeout(SHORT, group := dist.new_group())
    assert backend_of(group).options._timeout == SHORT and backend_of().options._timeout == LONG
    if rank == 0:
        with pytest.raises(dist.DistBackendError, match="timed out after 0.2 s"):
            dist.all_reduce(torch.ones(1), group=group)
    dist.barrier()


@since("2.14", "PyTorch lengthens only NCCL's timeouts")
@on_ranks(2)
def test_an_ephemeral_timeout_lasts_for_one_work(rank, size):
    (group := dist.new_group()).set_timeout(SHORT)
    group._add_ephemeral_timeout(LONG)
    if rank == 1:
        threading.Event().wait(3 * SHORT.total_seconds())
    (work := dist.barrier(group, async_op=True)).wait()
    assert work.timeout == SHORT + LONG
    if rank == 0:
        with pytest.raises(dist.DistBackendError, match="timed out after 0.2 s"):
            dist.all_reduce(torch.ones(1), group=group)
    dist.barrier()


@since("2.14", "PyTorch gathers only into lists")
@under_both_names(3)
def test_gather_into_one_tensor(rank, size):
    whole = torch.zeros(size, 2)
    options = c10d.GatherOptions()
    options.rootRank = 1
    dist.group.WORLD.gather_single(whole, torch.full((2,), rank + 1.0), options).wait()
    same(whole, torch.tensor([[1.0, 1], [2, 2], [3, 3]]) * (rank == 1))


@on_ranks(1, joined=False)
def test_installing_changes_no_other_backend(rank, size, folder):
    forget_plugins()
    gloo = torch._C._distributed_c10d.ProcessGroupGloo
    assert c10d.Backend.default_device_backend_map["cpu"] == "gloo"
    assert "tutti" not in c10d.Backend.default_device_backend_map.values()
    for name in None, "gloo", "cpu:gloo", "cpu:tutti", "cpu:gloo":
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            dist.init_process_group(name, store=dist.HashStore(), rank=0, world_size=1)
            torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
            if name != "cpu:tutti":
                assert dist.group.WORLD.name() == "gloo" and type(backend_of()) is gloo
                c10d._set_pg_timeout(SHORT)
                assert backend_of().options._timeout == SHORT
            dist.destroy_process_group()
