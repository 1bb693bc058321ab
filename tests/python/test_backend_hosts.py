"""The backend across two test hosts."""

import os
import re
import signal
from datetime import timedelta

import pytest
from groups import SHRINKS, built, dist, same, torch
from hosts import connect, enter, received, run_on, two_hosts
from ranks import DEADLINE, PATIENCE, run_ranks

LENGTH = 1 << 18
HOST_OF = [0, 1, 1, 0]


@pytest.fixture
def hosts():
    built()
    with two_hosts() as pids:
        yield pids


def cross(rank, size, hosts):
    enter(hosts[HOST_OF[rank]])
    os.environ["TUTTI_HOST_ID"] = str(HOST_OF[rank])
    dist.init_process_group("tutti", timeout=timedelta(seconds=PATIENCE))
    given = [torch.arange(LENGTH) * (peer + 1) for peer in range(size)]

    before = received()
    dist.barrier()
    dist.all_reduce(total := given[rank].clone(), async_op=True).get_future().wait()
    same(total, sum(given))
    assert received() - before > total.nbytes

    dist.all_gather(got := [torch.zeros_like(total) for _ in range(size)], given[rank])
    same(got, given)
    dist.reduce_scatter(total, got)
    same(total, size * given[rank])
    sending = dist.isend(given[rank], (rank + 1) % size)
    assert dist.recv(total) == (rank - 1) % size and sending.wait()
    same(total, given[rank - 1])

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


@SHRINKS
def test_groups_span_hosts_and_survive_a_loss(hosts):
    run_ranks(4, cross, hosts, environment={"MASTER_ADDR": "10.0.0.1"}, exits={1: -signal.SIGKILL})


def join_by(host, rank, size, seconds=PATIENCE):
    """Rank 0 serves the store, and knows it as localhost."""
    store = dist.TCPStore(host if rank else "localhost", 29500, size, rank == 0)
    dist.init_process_group("tutti", None, timedelta(seconds=seconds), size, rank, store)


def use_the_stores_network(rank, size, hosts):
    enter(hosts[rank])
    join_by("10.0.1.1", rank, size)
    dist.all_reduce(total := torch.ones(LENGTH))
    assert received("eth1") > total.nbytes > 10 * received("eth0")
    dist.destroy_process_group()


def test_ranks_take_the_route_to_the_store_among_more_addresses_than_an_id_holds(hosts):
    run_on(hosts[0], "for n in $(seq 10 30); do ip address add 10.0.0.$n/24 dev eth0; done")
    run_on(hosts[0], "ip route add default via 10.0.0.2")
    connect(hosts, "eth1", "10.0.1")
    run_ranks(2, use_the_stores_network, hosts)


def miss_rank_0(rank, size, hosts, seconds):
    enter(hosts[rank == 2])
    with pytest.raises(RuntimeError) as caught:
        join_by("10.0.0.1", rank, size, seconds)
    return str(caught.value)


@pytest.mark.parametrize(
    ("fault", "seconds"),
    [
        ("ip route del 10.0.1.0/24", 2 * DEADLINE),
        ("ip neighbour replace 10.0.1.1 lladdr 2:0:0:0:0:1 dev eth1", 2),
    ],
    ids=["no_route", "silence"],
)
def test_a_rank_that_cannot_reach_rank_0_is_not_called_absent(hosts, fault, seconds):
    connect(hosts, "eth1", "10.0.1")
    run_on(hosts[1], fault)
    for text in run_ranks(3, miss_rank_0, hosts, seconds, environment={"TUTTI_IFACE": "eth1"}):
        assert re.search(r"rank 2 c[a-z ]*not reach rank 0 at 10.0.1.1:.*TUTTI_IFACE", text), text
        assert "never joined" not in text and "did not come" not in text
