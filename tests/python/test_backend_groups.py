"""A group's life: joining, subgroups, failures, shrinking, forks and the exit."""

import os
import signal
import sys
import textwrap
import threading
from datetime import timedelta
from pathlib import Path

import pytest
from groups import SETS_TIMEOUTS, SHRINKS, announce, built, dist, hear, on_ranks, torch, world_store
from ranks import eventually, run_command

SHORT = timedelta(milliseconds=300)


def members(group=None):
    """What the group's ranks have in RANK."""
    whole = torch.zeros(dist.get_world_size(group), dtype=torch.long)
    dist.all_gather_into_tensor(whole, torch.tensor([int(os.environ["RANK"])]), group=group)
    return whole.tolist()


def resources():
    mappings = Path("/proc/self/maps").read_text().count("memfd:")
    return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd")), mappings


@on_ranks(2, joined=False)
def test_init_works_again_on_one_store_and_leaks_nothing(rank, size, folder):
    store = dist.TCPStore("127.0.0.1", int(os.environ["MASTER_PORT"]), size, rank == 0)
    before = resources()
    for _ in range(20):
        dist.init_process_group("tutti", store=store, rank=rank, world_size=size)
        assert resources() > before
        dist.barrier(async_op=True).get_future().wait()
        assert members() == [0, 1]
        dist.destroy_process_group()
    eventually(lambda: all(now <= then for now, then in zip(resources(), before, strict=True)))


@on_ranks(3, joined=False)
def test_a_store_survives_failed_attempts_and_other_sizes(rank, size, folder):
    store = dist.FileStore(str(folder / "store"), -1)
    for turn in range(size):
        if rank == turn:
            absent = "ranks 1,2" if rank == 0 else "rank 0"
            with pytest.raises(dist.DistStoreError, match=f"{absent} did not come"):
                dist.init_process_group("tutti", None, SHORT, size, rank, store)
            store.set(f"turn {turn}", "")
        store.wait([f"turn {turn}"])
    for count in (3, 2, 3):
        if rank < count:
            dist.init_process_group("tutti", store=store, rank=rank, world_size=count)
            assert members() == list(range(count))
            dist.destroy_process_group()
            store.set(f"done {count}", "")
        store.wait([f"done {count}"])


@on_ranks(4)
def test_subgroups_are_independent(rank, size):
    pairs = [dist.new_group([0, 2]), dist.new_group([1, 3])]
    assert members(pairs[rank % 2]) == [rank % 2, rank % 2 + 2]
    dist.destroy_process_group(pairs[rank % 2])

    rest = dist.new_group([1, 2, 3], backend="cpu:tutti")
    assert rank == 0 or members(rest) == [1, 2, 3]
    assert members() == [0, 1, 2, 3]

    mixed = dist.new_group(backend="cpu:tutti,cuda:gloo")
    assert {device.type for device in mixed._device_types} == {"cpu", "cuda"}
    assert members(mixed) == [0, 1, 2, 3] and dist.group.WORLD.name() == "tutti"
    devices = dist.Backend.backend_capability["tutti"]
    spelled = dist.new_group(backend=",".join(f"{device.upper()}:Tutti" for device in devices))
    dist.barrier(spelled)
    assert spelled.name() == "tutti" and spelled._get_sequence_number_for_group() == 1


@on_ranks(3)
def test_a_mismatch_names_its_rank(rank, size):
    text = r"rank 2 passed 5 float32.*ranks 0-1 passed 4"
    with pytest.raises(RuntimeError, match=text):
        dist.all_reduce(torch.ones(4 + rank // 2), async_op=True).get_future().wait()
    with pytest.raises(dist.DistBackendError, match=text):
        dist.barrier()


@on_ranks(2)
def test_a_mismatch_of_lists_names_the_collective_at_any_length(rank, size):
    own = torch.ones((3, 100000)[rank])
    blocks = [own.clone(), own.clone()]
    calls = {
        "all_gather": lambda group: dist.all_gather(blocks, own, group),
        "reduce_scatter": lambda group: dist.reduce_scatter(own, blocks, group=group),
        "gather": lambda group: dist.gather(own, None if rank else blocks, 0, group),
        "scatter": lambda group: dist.scatter(own, None if rank else blocks, 0, group),
    }
    for name, call in calls.items():
        group = dist.new_group()
        with pytest.raises(dist.DistBackendError, match=rf"^{name} #1 .* passed 100000 float32"):
            call(group)
            dist.barrier(group)


@SETS_TIMEOUTS
@on_ranks(2)
def test_timeouts_name_the_absent_rank(rank, size):
    changed, per_call = dist.new_group(), dist.new_group()
    changed.set_timeout(SHORT)
    created = dist.new_group(timeout=timedelta(seconds=3))
    if rank == 0:
        slowest = dist.barrier(created, async_op=True)
        for call in (
            lambda: dist.recv(torch.ones(1), 1, changed),
            lambda: dist.barrier(per_call, timeout=SHORT),
            slowest.wait,
        ):
            with pytest.raises(dist.DistBackendError, match="rank 1.*TIMEOUT"):
                call()
        announce("timed out")
    hear("timed out")
    assert members() == [0, 1]


@on_ranks(3)
def test_abort_ends_waits_on_every_rank(rank, size):
    group = dist.new_group()
    dist.barrier()
    if rank == 1:
        threading.Timer(0.1, group.abort).start()
    with pytest.raises(dist.DistBackendError, match="rank 1 has aborted"):
        dist.recv(torch.ones(1), group=group)
    dist.distributed_c10d._abort_process_group(group)
    assert members() == [0, 1, 2]


@SHRINKS
@on_ranks(4, exits={1: -signal.SIGKILL})
def test_survivors_shrink(rank, size):
    dist.barrier()
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(dist.DistBackendError, match="rank 1"):
        dist.all_reduce(torch.ones(1))
    dist.shrink_group([1], shrink_flags=dist.distributed_c10d.SHRINK_ABORT)
    assert members() == [0, 2, 3]

    if rank == 3:  # alive, and left out
        hear("shrunk")
        announce("heard")
        return
    store = world_store()
    dist.shrink_group([2])
    store.set("shrunk", "")
    assert members() == [0, 2]
    if rank == 0:  # the store ends with it
        eventually(lambda: store.check(["heard"]))


@on_ranks(2)
def test_a_destroyed_group_raises(rank, size):
    group = dist.new_group()
    work = dist.irecv(torch.ones(1), group=group)
    dist.barrier()
    dist.destroy_process_group(group)
    with pytest.raises(dist.DistBackendError, match="destroyed"):
        work.wait()
    with pytest.raises(dist.DistBackendError, match="destroyed"):
        group.barrier()


EXITS = """
    import gc, os, sys, threading, time, torch, torch.distributed as dist

    assert dist.Backend.TUTTI == "tutti" and "tutti_ccl.torch._build" not in sys.modules
    assert "libtutti" not in open("/proc/self/maps").read()
    import tutti_ccl.torch._build
    gc.freeze()  # or each child would copy all of PyTorch as it exits

    def keep_the_group(rank):
        dist.all_reduce(torch.ones(1))

    def leave_a_callback(rank):
        dist.irecv(torch.ones(1)).get_future().then(lambda _: time.sleep(0.1))

    def leave_a_daemon_waiting(rank):
        threading.Thread(target=dist.recv, args=(torch.ones(1),), daemon=True).start()
        time.sleep(0.1)
        dist.barrier()

    def leave_a_daemon_calling(rank):
        def call():
            while True:
                dist.all_reduce(torch.ones(3, 2)[:, 0], group=alone)

        alone, _ = dist.new_subgroups(1)
        threading.Thread(target=call, daemon=True).start()
        time.sleep(0.05)

    def leave_a_send(rank):
        if rank == 0:
            dist.isend(torch.ones(1 << 21), 1)
        else:
            time.sleep(0.3)
            dist.recv(got := torch.zeros(1 << 21), 0)
            assert got.eq(1).all()

    def fork(rank):
        work = dist.irecv(torch.ones(1), 1 - rank)
        if (child := os.fork()) == 0:
            for call in (work.wait, dist.barrier):
                try:
                    call()
                except dist.DistBackendError as error:
                    assert "forked" in str(error)
                else:
                    sys.exit("the child could use its parent's group")
            sys.exit(dist.destroy_process_group() if rank else 0)
        assert os.waitpid(child, 0)[1] == 0
        dist.barrier()
        dist.send(torch.ones(1), 1 - rank)
        work.wait()

    daemons = leave_a_daemon_waiting, leave_a_daemon_calling
    for case in (keep_the_group, leave_a_callback, *daemons, leave_a_send, fork):
        for rank in range(2):
            if os.fork() == 0:
                store = f"file://{sys.argv[1]}/{case.__name__}"
                dist.init_process_group("tutti", store, rank=rank, world_size=2)
                sys.exit(case(rank))
        print(case.__name__, [os.wait()[1], os.wait()[1]], flush=True)
"""


def test_importing_torch_loads_nothing_and_every_exit_is_clean(tmp_path):
    built()
    output = run_command(sys.executable, "-Wignore", "-c", textwrap.dedent(EXITS), tmp_path)
    assert output.count("[0, 0]") == 6 and "Traceback" not in output, output
