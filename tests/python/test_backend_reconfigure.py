"""Groups whose ranks change: c10d's reconfigure, and torchft."""

import os
from datetime import timedelta

import pytest
import tutti_ccl.torch
from groups import REAL_GLOO, built, dist, on_ranks, replace_gloo, same, since, torch
from ranks import PATIENCE, eventually, run_ranks

RECONFIGURES = since("2.14", "no group can be reconfigured")
LONG = timedelta(seconds=PATIENCE)


def expect_sum(group, rank, size, own, total):
    assert (group.rank(), group.size()) == (rank, size)
    dist.all_reduce(data := torch.tensor([own]), group=group)
    same(data, torch.tensor([total]))


def begin(rank, folder, backend):
    """Each process is a job of its own, as a replacement is."""
    os.environ["TORCHELASTIC_RUN_ID"] = f"a job of rank {rank}'s own"
    if backend == "gloo" and not REAL_GLOO:
        replace_gloo()
    store = dist.FileStore(str(folder / "store"), -1)
    dist.init_process_group(
        backend, store=store, rank=rank, world_size=9, timeout=LONG, enable_reconfigure=True
    )
    assert dist._supports_reconfigure()

    def handles(uuid, ranks):
        store.set(f"handle {uuid} {rank}", dist._get_reconfigure_handle())
        return [store.get(f"handle {uuid} {each}").decode() for each in ranks]

    return handles


def come_and_go(rank, size, folder, backend):
    handles, world = begin(rank, folder, backend), dist.group.WORLD
    with pytest.raises(RuntimeError, match="initialized"):
        dist.all_reduce(torch.ones(1))
    if rank < 3:
        dist._reconfigure(1, handles(1, [2, 0, 1])).wait()
        expect_sum(world, (rank + 1) % 3, 3, rank, 3)
        dist.barrier()
        if rank == 2:
            os._exit(3)
        with pytest.raises(RuntimeError):
            dist.all_reduce(torch.ones(1))
    dist._reconfigure(2, set(handles(2, [0, 1, 3]))).wait()
    expect_sum(world, world.rank(), 3, rank, 4)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    model(torch.full((1, 2), float(rank))).sum().backward()
    torch.testing.assert_close(model.module.weight.grad, torch.full((1, 2), 4 / 3))
    dist.barrier()
    dist.destroy_process_group()


@RECONFIGURES
@pytest.mark.parametrize("backend", ["tutti", "gloo"])
def test_a_world_loses_its_rank_0_and_takes_in_another_jobs_process(tmp_path, backend):
    built()
    run_ranks(4, come_and_go, tmp_path, backend, exits={2: 3})


@RECONFIGURES
@on_ranks(2, joined=False)
def test_a_reconfigure_that_fails_can_be_followed_by_another(rank, size, folder):
    handles, world = begin(rank, folder, "tutti"), dist.group.WORLD
    both, aborts = handles(1, [0, 1]), []
    backend = world._get_backend(torch.device("cpu"))
    world.register_abort_hook(1, lambda: aborts.append(True))
    for wrong, text in [
        ([], "at least one"),
        ([both[rank]] * 2, "unique"),
        ([both[1 - rank]], "not part of"),
        ([both[rank], "gloo:0"], "no handle of Tutti's"),
    ]:
        with pytest.raises(RuntimeError, match=text):
            dist._reconfigure(1, wrong)
    with pytest.raises(dist.DistStoreError, match="rank 1 did not come"):
        dist._reconfigure(1, [both[rank], both[1 - rank]], timeout=timedelta(seconds=0.2))
    for uuid in 2, 3:
        dist._reconfigure(uuid, both, timeout=LONG / 2).wait()
        assert backend.get_error() == torch._C._distributed_c10d.ErrorType.SUCCESS
        with pytest.raises(RuntimeError, match="already used"):
            dist._reconfigure(uuid, both)
        expect_sum(world, rank, size, rank, 1)
        dist.barrier()
        handles(f"done {uuid}", [0, 1])
        backend.abort()
        assert len(aborts) == uuid - 1


@on_ranks(2, joined=False)
def test_a_group_is_made_from_a_store_alone(rank, size, folder):
    os.environ["TORCHELASTIC_RUN_ID"] = f"a job of rank {rank}'s own"
    group = tutti_ccl.torch.make_group(dist.FileStore(str(folder / "store"), -1), rank, size, LONG)
    group.allreduce([data := torch.tensor([rank + 1])]).wait()
    same(data, torch.tensor([3]))
    assert not dist.is_initialized() and group.name() == "tutti"


def replica(rank, size, folder):
    """Replica 2 dies after some steps, and replica 3 then takes its place and heals."""
    import torchft
    from torchft._torchft import LighthouseServer
    from tutti_ccl.torchft import ProcessGroupTutti

    notes = dist.FileStore(str(folder / "notes"), -1)
    if rank == 0:
        lighthouse = LighthouseServer("127.0.0.1:0", 2, 100, 10, heartbeat_timeout_ms=1000)
        notes.set("port", lighthouse.address().rpartition(":")[2])
    if rank == 3:
        eventually(lambda: notes.check(["died"]))
    weight, store = torch.zeros(1), dist.TCPStore("127.0.0.1", 0, is_master=True)
    manager = torchft.Manager(
        ProcessGroupTutti(LONG),
        lambda state: weight.copy_(state["weight"]),
        lambda: {"weight": weight},
        min_replica_size=2,
        use_async_quorum=False,
        rank=0,
        world_size=1,
        store_addr="127.0.0.1",
        store_port=store.port,
        lighthouse_addr=f"http://127.0.0.1:{notes.get('port').decode()}",
        replica_id=str(rank),
        hostname="127.0.0.1",
    )
    for steps_of_three in range(3):
        while True:
            manager.start_quorum()
            gradient = torch.tensor([1.0, rank == 3])
            if rank == 2 and steps_of_three == 0 and manager.num_participants() == 3:
                notes.set("died", "")
                os._exit(3)
            manager.allreduce(gradient).wait()
            if manager.should_commit():
                weight += gradient[0]
                if gradient[1] > 0:
                    break
    assert weight == manager.current_step()
    manager.shutdown(wait=False)
    notes.set(f"ended {rank}", "")
    eventually(lambda: notes.check([f"ended {each}" for each in (0, 1, 3)]))
    return float(weight)


def test_torchft_trains_through_a_death_and_an_arrival(tmp_path):
    pytest.importorskip("torchft", reason="torchft is not installed")
    built()
    weights = run_ranks(4, replica, tmp_path, exits={2: 3})
    assert weights[0] == weights[1] == weights[3] >= 3
