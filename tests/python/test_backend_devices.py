"""Tensors on GPUs. The same steps run on the CPU, which proves the steps and nothing of a GPU."""

import contextlib
from datetime import timedelta

import pytest
import tutti_ccl.torch
from groups import built, dist, same, torch
from ranks import PATIENCE, run_ranks

COUNT = 300_007


def busy(device):
    """Keeps the current stream behind, so that a call that ignores it reads stale data."""
    square = torch.ones((8, 8) if device.type == "cpu" else (4096, 4096), device=device)
    for _ in range(8):
        square @ square


def own_stream(device):
    return contextlib.nullcontext() if device.type == "cpu" else torch.Stream(device)


def collectives_give_their_results(rank, size, device):
    def block(owner, count=COUNT):
        return torch.arange(count, device=device) + 1000 * owner

    data = block(rank)
    dist.all_reduce(data)
    same(data, sum(map(block, range(size))))
    dist.broadcast(data := block(rank), size - 1)
    same(data, block(size - 1))
    dist.all_gather(
        gathered := [block(-1, 5 + peer) for peer in range(size)], block(rank, 5 + rank)
    )
    same(gathered, [block(peer, 5 + peer) for peer in range(size)])
    dist.reduce_scatter(data, [block(peer) for peer in range(size)])
    same(data, size * block(rank))
    dist.all_to_all_single(exchanged := block(-1, size), block(rank, size))
    same(exchanged, 1000 * block(0, size) + rank)
    send = dist.P2POp(dist.isend, block(rank), (rank + 1) % size)
    for work in dist.batch_isend_irecv([send, dist.P2POp(dist.irecv, data, (rank - 1) % size)]):
        work.wait()
    same(data, block((rank - 1) % size))
    dist.all_reduce(on_host := torch.ones(3))
    same(on_host, torch.full((3,), float(size)))
    dist.barrier()


def calls_follow_the_current_stream(rank, size, device):
    with own_stream(device):
        for columns in 1, 2:  # one of two columns is strided, so it is packed and written back
            data = torch.zeros(COUNT, columns, device=device)[:, 0]
            busy(device)
            data.fill_(rank + 1)
            future = dist.all_reduce(data, async_op=True).get_future()
            doubled = future.then(lambda done: done.value()[0] * 2).wait()
            same(doubled, torch.full_like(doubled, size * (size + 1)))


def dropped_inputs_are_not_reused(rank, size, device):
    outputs = [torch.empty(size * COUNT, device=device) for _ in range(4)]
    for step, output in enumerate(outputs):
        if rank == 0:
            busy(device)
        dist.all_gather_into_tensor(output, torch.full_like(output[:COUNT], step), async_op=True)
        torch.full((COUNT,), -1.0, device=device)  # would take the input's place
    dist.barrier()
    for step, output in enumerate(outputs):
        same(output, torch.full_like(output, step))


def ddp_averages_gradients(rank, size, device):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1, device=device))
    for _ in range(3):
        model.zero_grad()
        model(torch.full((1, 4), rank + 1.0, device=device)).sum().backward()
        same(model.module.weight.grad, torch.full((1, 4), (size + 1) / 2, device=device))


def a_graph_replays_its_calls(rank, size, device):
    given, graph = torch.zeros(COUNT, device=device), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        dist.all_reduce(data := given + rank)
        doubled = 2 * data
    for step in range(3):
        given.fill_(step)
        graph.replay()
        same(doubled, torch.full_like(given, size * (2 * step + size - 1)))


def take_steps(rank, size, kind, manner):
    bound, ordered = manner == "with_device_id", manner == "ordered"
    tutti_ccl.torch.order_on_streams(ordered)
    tutti_ccl.torch.register()  # contrib/gpu-check does not install the package
    device = torch.device(kind)
    if kind != "cpu":
        device = torch.device(kind, rank % torch.accelerator.device_count())
        torch.accelerator.set_device_index(device.index)
    dist.init_process_group(
        "tutti", timeout=timedelta(seconds=PATIENCE), device_id=device if bound else None
    )
    assert dist.group.WORLD.bound_device_id == (device if bound else None)
    if kind != "cpu":
        with pytest.raises(ValueError, match="on one device"):
            dist.all_gather_into_tensor(torch.empty(size, device=device), torch.ones(1))
    collectives_give_their_results(rank, size, device)
    calls_follow_the_current_stream(rank, size, device)
    dropped_inputs_are_not_reused(rank, size, device)
    ddp_averages_gradients(rank, size, device)
    if ordered:
        a_graph_replays_its_calls(rank, size, device)
    dist.destroy_process_group()


@pytest.mark.parametrize(
    "case", ["cpu", "cuda", "cuda_with_device_id", "cuda_ordered", "xpu", "xpu_with_device_id"]
)
def test_tensors_on(case):
    kind, _, manner = case.partition("_")
    if not getattr(torch, kind).is_available():
        pytest.skip(f"PyTorch sees no {kind} device, so the backend is untested on one")
    built()
    run_ranks(2, take_steps, kind, manner)
