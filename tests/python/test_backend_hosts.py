"""The backend across two test hosts: network namespaces that a veth joins."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from groups import PATIENCE, built, dist, eventually, same, torch
from ranks import run_command, run_ranks
from tutti_ccl._library import prefix

LENGTH = 1 << 18
HOST_OF = [0, 1, 1, 0]


def inside(pid):
    return "nsenter", "--target", str(pid), "--user", "--net", "--preserve-credentials"


@contextlib.contextmanager
def host(*start):
    """The process that holds its namespaces ends with its input. UCX looks for links in /sys."""
    script = "mount -t sysfs sysfs /sys && ip link set lo up && echo && exec cat"
    command = *start, "--net", "--mount", "sh", "-c", script
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("test hosts are network namespaces, which this user cannot make")
        yield holder.pid


@pytest.fixture
def hosts():
    with host("unshare", "--map-root-user") as first, host(*inside(first), "unshare") as second:
        link = f"ip link add eth0 type veth peer name eth0 netns {second}"
        run_command(*inside(first), *link.split())
        for number, pid in enumerate((first, second), 1):
            script = f"ip address add 10.0.0.{number}/24 dev eth0 && ip link set eth0 up"
            run_command(*inside(pid), "sh", "-c", script)
        yield first, second


def enter(pid):
    for kind in ("user", "net", "mnt"):
        with open(f"/proc/{pid}/ns/{kind}") as space:
            assert ctypes.CDLL(None).setns(space.fileno(), 0) == 0
    eventually(lambda: link("operstate") == "up")


def link(attribute):
    return Path("/sys/class/net/eth0", attribute).read_text().strip()


def cross(rank, size, hosts):
    enter(hosts[HOST_OF[rank]])
    os.environ["TUTTI_HOST_ID"] = str(HOST_OF[rank])
    dist.init_process_group("tutti", timeout=timedelta(seconds=PATIENCE))
    given = [torch.arange(LENGTH) * (peer + 1) for peer in range(size)]

    before = int(link("statistics/rx_bytes"))
    dist.barrier()
    dist.all_reduce(total := given[rank].clone(), async_op=True).get_future().wait()
    same(total, sum(given))
    assert int(link("statistics/rx_bytes")) - before > total.nbytes

    dist.all_gather(got := [torch.zeros_like(total) for _ in range(size)], given[rank])
    same(got, given)
    dist.reduce_scatter(total, got)
    same(total, size * given[rank])
    sending = dist.isend(given[rank], (rank + 1) % size)
    assert dist.recv(total) == (rank - 1) % size and sending.wait()
    same(total, given[rank - 1])

    sys.modules["tutti_ccl.torch._groups"].LARGEST_STORE_TEAM = 2
    dist.broadcast(total, 2, dist.new_group())
    same(total, given[1])

    dist.barrier()
    if rank == 1:
        for _ in range(size - 1):  # until all have left the barrier
            dist.recv(total[:1])
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(dist.DistBackendError, match="rank 1"):
        dist.send(total[:1], 1)
        dist.all_reduce(total)
    dist.shrink_group([1])
    dist.all_reduce(count := torch.ones(1))
    assert count.item() == 3
    dist.destroy_process_group()


def test_groups_span_hosts_and_survive_a_loss(hosts):
    built()
    if not {"lazy_tl_ucx.so", "lazy_tl_ofi.so"} & set(os.listdir(prefix() / "lib/tutti")):
        pytest.skip("this build has no network transport")
    environment = {"MASTER_ADDR": "10.0.0.1", "UCX_TLS": "self,tcp"}
    run_ranks(4, cross, hosts, environment=environment, exits={1: -signal.SIGKILL})
