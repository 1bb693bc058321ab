"""What Gloo's callers expect of Tutti in its place. With TEST_REAL_GLOO=y these run on Gloo."""

import functools
import importlib.util
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Thread, Timer

import pytest
import tutti_ccl._binding
import tutti_ccl.torch
from groups import (
    REAL_GLOO,
    announce,
    built,
    dist,
    forget_plugins,
    hear,
    on_ranks,
    replace_gloo,
    same,
    since,
    torch,
)
from hosts import connect, enter, received, two_hosts
from ranks import PATIENCE, eventually, run_ranks

as_gloo = functools.partial(on_ranks, names=("gloo",))
CPU, TYPES = torch.device("cpu"), dist.ProcessGroup.BackendType
SHORT, LONG = timedelta(milliseconds=300), timedelta(seconds=PATIENCE)

TUTTI_ALONE = pytest.mark.skipif(REAL_GLOO, reason="Tutti does more here than Gloo")


def check_served(backend):
    assert isinstance(backend, dist.ProcessGroupGloo) and backend.name() == "gloo"
    assert REAL_GLOO or any(kind.__module__ == "tutti_backend" for kind in type(backend).__mro__)


def check_trains(group):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1), process_group=group)
    model(torch.tensor([[float(group.rank())]])).sum().backward()
    assert model.module.weight.grad.item() == (group.size() - 1) / 2
    return model


def check_is_gloos(group):
    check_served(group._get_backend(CPU))
    assert group.name() == group._get_backend_name() == "gloo"
    before = group._get_sequence_number_for_group()
    group.allreduce([torch.ones(1)]).wait()
    assert group._get_sequence_number_for_group() == before + 1
    check_trains(group)


@as_gloo(2, joined=False)
def test_every_way_to_ask_for_gloo(rank, size, folder):
    forget_plugins()
    for turn, name in enumerate([None, "gloo", "GLOO", "cpu:gloo", "cpu:gloo,cuda:gloo"]):
        dist.init_process_group(name, f"file://{folder}/{turn}", LONG, size, rank)
        assert name is None or dist.get_backend() == name.lower()
        for group in dist.group.WORLD, dist.new_group(), dist.new_group(backend="gloo"):
            check_is_gloos(group)
        dist.destroy_process_group()


@as_gloo(2, joined=False)
def test_another_devices_backend_stays_its_own(rank, size, folder):
    """It stands in for NCCL, which needs a GPU. Its type is the custom one."""
    made = []

    def create(store, rank, size, timeout):
        made.append(dist.ProcessGroupGloo(store, rank, size, timeout))
        return made[0]

    dist.Backend.register_backend("other", create, devices=["cuda"])
    # With the CPU bound, Gloo is the default backend.
    for bound in [None, torch.device("cpu", 0)][: 1 + (torch.__version__ >= "2.16")]:
        place = f"file://{folder}/{bound}", LONG, size, rank
        dist.init_process_group("cuda:other,cpu:gloo", *place, device_id=bound)
        own, other = (dist.group.WORLD._get_backend(torch.device(each)) for each in ("cpu", "cuda"))
        check_served(own)
        assert other is made.pop() and own is not other
        check_trains(dist.group.WORLD)
        dist.destroy_process_group()


@since("2.9", "options name no ranks")
@as_gloo(2, joined=False)
def test_the_class_as_torchft_and_vllm_make_it(rank, size, folder):
    os.environ["TORCHELASTIC_RUN_ID"] = f"a job of rank {rank}'s own"
    store = dist.FileStore(str(folder / "store"), -1)
    for default_first in True, False:
        place = dist.PrefixStore(str(default_first), store), rank, size
        group = dist.ProcessGroup(*place)
        backend = dist.distributed_c10d.ProcessGroupGloo(*place, timeout=LONG)
        backend._set_sequence_number_for_group()
        backend.options.global_ranks_in_group, backend.options.group_name = [4, 9], "quorum"
        if default_first:
            group._set_default_backend(TYPES.GLOO)
        group._register_backend(CPU, TYPES.GLOO, backend)
        group._set_default_backend(TYPES.GLOO)
        del backend
        check_is_gloos(group)
        options = group._get_backend(CPU).options
        assert (options.global_ranks_in_group, options._timeout) == ([4, 9], LONG)


@pytest.mark.skipif(REAL_GLOO, reason="Gloo has no extension to load")
@as_gloo(1, joined=False)
def test_threads_that_make_the_first_groups_load_the_extension_once(rank, size, folder):
    create, loads, store = importlib.util.module_from_spec, [], dist.HashStore()

    def create_slowly(spec):
        if spec.name == "tutti_backend":
            loads.append(spec)
            time.sleep(0.5)
        return create(spec)

    importlib.util.module_from_spec = create_slowly
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda rank: dist.ProcessGroupGloo(store, rank, 2, LONG), range(2)))
    assert len(loads) == 1


@as_gloo(1, joined=False)
def test_the_class_with_options_or_a_subclass_and_threads_for_ranks(rank, size, folder):
    gloo, store = torch._C._distributed_c10d.ProcessGroupGloo, dist.HashStore()
    options = gloo._Options()
    options._timeout, options._threads = LONG, 3
    options._devices = [gloo.create_device(interface="lo")]

    class Doubling(gloo):
        def __init__(self, rank):
            super().__init__(store, rank, 3, LONG)
            self.factor = 2

        def allreduce(self, tensor):
            super().barrier().wait()
            return gloo.allreduce(self, tensor.mul_(self.factor))

    def take_part(rank):
        backend = (
            lambda: gloo(store, 0, 3, options),
            lambda: gloo(store=store, rank=1, size=3),
            lambda: Doubling(2),
        )[rank]()
        check_served(backend)
        assert isinstance(backend, Doubling) == (rank == 2)
        assert backend.options._threads == (2 if rank else 3)
        rank == 2 or backend.barrier().wait()
        backend.allreduce(total := torch.tensor([10**rank])).wait()
        return total.item(), backend

    with ThreadPoolExecutor() as pool:
        assert [total for total, _ in list(pool.map(take_part, range(3)))] == [211] * 3
    assert not isinstance(store, gloo)


@TUTTI_ALONE
@as_gloo(2, environment={"TORCH_DISTRIBUTED_DEBUG": "DETAIL"}, joined=False)
def test_pytorchs_debug_wrapper(rank, size, folder):
    """On Gloo, DDP takes the wrapper for Gloo's class and may crash."""
    dist.set_debug_level_from_env()
    dist.init_process_group("gloo", timeout=LONG)
    check_served(dist.group.WORLD._get_backend(CPU).wrapped_pg)
    check_trains(dist.group.WORLD)
    with pytest.raises(RuntimeError, match="Detected mismatch between collectives"):
        dist.all_reduce(torch.ones(1 + rank))


@as_gloo(2)
def test_sparse_gradients(rank, size):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Embedding(4, 1, sparse=True))
    model(torch.tensor([0, 1 + rank])).sum().backward()
    same(model.module.weight.grad.to_dense().flatten(), torch.tensor([1, 0.5, 0.5, 0]))


@as_gloo(2)
def test_the_profiler_has_gloos_names(rank, size):
    with torch.autograd.profiler.profile() as profile:
        dist.all_reduce(torch.ones(1))
    assert "gloo:all_reduce" in [event.name for event in profile.function_events]


# ---- monitored_barrier ----


@as_gloo(4)
def test_monitored_barrier_names_the_absent(rank, size):
    for wait_all, blamed in (False, "Rank 1"), (True, "Ranks 1, 3"):
        group = dist.new_group(timeout=LONG)
        dist.monitored_barrier(group, LONG, wait_all)
        if rank == 2:
            with ThreadPoolExecutor() as pool:
                count = group._get_sequence_number_for_group
                before, waiting = count(), pool.submit(dist.monitored_barrier, group, SHORT)
                eventually(lambda count=count, before=before: count() > before)
                announce(f"it has come {wait_all}")
                with pytest.raises(RuntimeError, match="Rank 2 successfully reached monitoredB"):
                    waiting.result()
        elif rank == 0:
            hear(f"it has come {wait_all}")
            text = rf"\[Rank 0\]: {blamed} failed to pass monitoredBarrier in 300 ms"
            with pytest.raises(RuntimeError, match=text):
                dist.monitored_barrier(group, SHORT, wait_all)
        dist.barrier()


@as_gloo(2)
def test_only_rank_0_keeps_monitored_barriers_timeout(rank, size):
    if rank == 0:
        time.sleep(2 * SHORT.total_seconds())
    dist.monitored_barrier(timeout=SHORT if rank else LONG)
    if rank == 0:
        with pytest.raises(RuntimeError, match="Rank 0 timed out in monitoredBarrier"):
            dist.monitored_barrier(timeout=timedelta(0))


@TUTTI_ALONE
@as_gloo(3, exits={2: -signal.SIGKILL})
def test_monitored_barrier_blames_a_dead_rank_and_not_a_slow_one(rank, size):
    announce(f"joined {rank}")
    if rank == 2:
        hear("joined 0"), hear("joined 1")
        os.kill(os.getpid(), signal.SIGKILL)
    if rank == 0:
        with pytest.raises(RuntimeError, match="Rank 2 failed to pass monitoredBarrier"):
            dist.monitored_barrier(timeout=LONG)
        announce("blamed"), hear("heard")
    else:
        hear("blamed"), announce("heard")


# ---- Timeouts and exits ----


@as_gloo(2)
def test_failures_have_gloos_words(rank, size):
    late, silent, left = groups = [dist.new_group(timeout=LONG) for _ in range(3)]
    if rank == 0:
        late._get_backend(CPU)._set_default_timeout(SHORT)
        with pytest.raises(RuntimeError, match="Timed out waiting 300ms"):
            dist.all_reduce(torch.ones(1), group=late)
        with pytest.raises(RuntimeError, match="Timed out waiting 300ms"):
            dist.irecv(torch.ones(1), 1, silent).wait(SHORT)
    dist.barrier()
    if rank == 1:
        dist.destroy_process_group(left)
        del left, groups
    else:
        with pytest.raises(RuntimeError, match="Connection (closed|reset) by peer"):
            dist.all_reduce(torch.ones(1), group=left)
    dist.barrier()


@as_gloo(2)
def test_a_model_trains_on_after_its_group_is_destroyed(rank, size):
    model = check_trains(dist.group.WORLD)
    dist.destroy_process_group()
    model(torch.tensor([[float(rank)]])).sum().backward()
    assert model.module.weight.grad.item() == 1


@as_gloo(2)
def test_a_destroy_waits_for_nothing(rank, size):
    group = dist.new_group(timeout=LONG)
    if rank == 0:
        work = dist.barrier(group, async_op=True)
        dist.destroy_process_group(group)
    dist.barrier()
    (work if rank == 0 else dist.barrier(group, async_op=True)).wait()


@as_gloo(2)
def test_a_failed_group_raises_from_the_wait(rank, size):
    group = dist.new_group(timeout=LONG)
    if rank == 0:
        group._get_backend(CPU)._set_default_timeout(SHORT)
        for _ in range(2):
            work = dist.all_reduce(torch.ones(1), group=group, async_op=True)
            with pytest.raises(RuntimeError, match="imed out|timeout|closed"):
                work.get_future().wait()
            with pytest.raises(RuntimeError):
                work.wait()
    dist.barrier()


@TUTTI_ALONE
@as_gloo(2)
def test_an_abort_takes_back_nothing_that_was_sent(rank, size):
    """On Gloo the send would wait for its receive, with the same outcome."""
    group = dist.new_group(timeout=LONG)
    if rank == 0:
        dist.send(torch.ones(1), 1, group)
        group.abort()
    dist.barrier()
    if rank == 1:
        dist.recv(got := torch.zeros(1), 0, group)
        assert got.item() == 1
        with pytest.raises(RuntimeError, match="Connection closed by peer"):
            dist.barrier(group)


@as_gloo(2)
def test_a_destroy_raises_nothing_after_unequal_calls(rank, size):
    group = dist.new_group()
    if rank == 0:
        dist.broadcast(torch.ones(1), 0, group, async_op=True)
    dist.barrier()
    dist.destroy_process_group(group)
    del group
    dist.barrier()


@as_gloo(2, joined=False)
def test_a_collective_outlasts_its_ranks_destroy_for_the_whole_timeout(rank, size, folder):
    """Under its own name the backend waits for 10 s."""
    dist.init_process_group("gloo", f"file://{folder}/store", LONG, size, rank)
    if rank == 1:
        time.sleep(11)
    work = dist.all_reduce(total := torch.ones(1 << 20), async_op=True)
    if rank == 1:
        work.wait()
        assert total.eq(size).all()


@TUTTI_ALONE
@as_gloo(2, joined=False)
def test_the_exit_does_not_wait_out_a_daemon_threads_collective(rank, size, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", timedelta(days=1), size, rank)
    if rank == 0:
        (folder / "pid").write_text(str(os.getpid()))
    dist.barrier()
    if rank == 0:
        Thread(target=dist.barrier(async_op=True).wait, daemon=True).start()
    else:
        eventually(lambda: not os.path.exists(f"/proc/{(folder / 'pid').read_text()}"))


@TUTTI_ALONE
@as_gloo(2)
def test_ctrl_c_ends_the_wait_of_a_group_that_is_dropped(rank, size):
    group = dist.new_group(timeout=timedelta(days=1))
    if rank == 0:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        dist.barrier(group, async_op=True)
        dist.destroy_process_group(group)
        with pytest.raises(KeyboardInterrupt):
            Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            del group
            eventually(lambda: False)
    dist.barrier()


@TUTTI_ALONE
@as_gloo(2, joined=False)
def test_statistics_count_only_the_programs_calls(rank, size, folder):
    os.environ["TUTTI_STATS"] = str(folder / f"{rank}")
    dist.init_process_group("gloo", timeout=LONG)
    dist.all_reduce(tutti_ccl.torch.zeros(1))
    dist.monitored_barrier(dist.new_group())
    tutti_ccl._binding.library().tutti_before_exit()
    assert json.loads((folder / f"{rank}").read_text())["served"] == {"allreduce": 1, "barrier": 1}


# ---- Networks ----


def cross_on_eth1(rank, size, hosts, by_options):
    enter(hosts[rank])
    REAL_GLOO or replace_gloo()
    store = dist.TCPStore("10.0.0.1", 29500, size, rank == 0)
    options = dist.ProcessGroupGloo._Options()
    options._devices = [dist.ProcessGroupGloo.create_device(interface="eth1")]
    backend = dist.ProcessGroupGloo(store, rank, size, options if by_options else LONG)
    before = received("eth1")
    backend.barrier().wait()
    backend.allreduce(total := torch.ones(1 << 18)).wait()
    assert received("eth1") - before > total.nbytes > 10 * (received("eth0") + received("eth10"))


def test_gloos_interface_carries_the_data():
    built()
    with two_hosts() as hosts:
        connect(hosts, "eth10", "10.0.10")
        connect(hosts, "eth1", "10.0.1")
        for by_options, named in (False, "eth1"), (True, "eth0"):
            run_ranks(
                2, cross_on_eth1, hosts, by_options, environment={"GLOO_SOCKET_IFNAME": named}
            )


@as_gloo(2, joined=False, environment={"GLOO_SOCKET_IFNAME": "absent0"})
def test_an_interface_that_is_missing_is_named(rank, size, folder):
    with pytest.raises(RuntimeError, match="absent0"):
        dist.init_process_group("gloo", f"file://{folder}/store", LONG, size, rank)
