"""Each way of spreading a model over ranks trains the weights that one process trains alone.

The weights are float64, so only the order of sums may differ. The optimizer is SGD: Adam would
hide a gradient of the wrong scale.
"""

import pytest
from ranks import run_ranks

pytest.importorskip("torch", reason="PyTorch is not installed")

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from groups import since
from torch import nn
from torch.distributed import pipelining
from torch.distributed._functional_collectives import all_to_all_single_autograd
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    RowwiseParallel,
    SequenceParallel,
    parallelize_module,
)
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel

STEPS, BATCH, WIDTH, HIDDEN = 4, 24, 7, 10  # neither 2 nor 3 ranks share a width evenly
EXACT_FSDP = since("2.10", "PyTorch gives other weights here, with Gloo too")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, HIDDEN)
        self.down = nn.Linear(HIDDEN, WIDTH)

    def forward(self, inputs):
        return inputs + self.down(self.up(self.norm(inputs)).tanh())


def blocks(count=2, seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(*(Block() for _ in range(count))).double()


def batch(step, part=0, parts=1):
    """Inputs and targets."""
    generator = torch.Generator().manual_seed(step)
    whole = torch.randn(2, BATCH, WIDTH, dtype=torch.float64, generator=generator)
    return whole.chunk(parts, 1)[part]


def backward(model, step, part=0, parts=1):
    inputs, targets = batch(step, part, parts)
    mse_loss(model(inputs), targets).backward()


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)


def train(model, *share, backward=backward, steps=range(STEPS), optimizer=None):
    """Returns the whole of each weight."""
    optimizer = optimizer or sgd(model)
    for step in steps:
        optimizer.zero_grad()
        backward(model, step, *share)
        optimizer.step()
    return {
        name.removeprefix("module."): value.full_tensor() if isinstance(value, DTensor) else value
        for name, value in model.state_dict().items()
    }


def in_group(rank, size, function, *arguments):
    dist.init_process_group("tutti")
    result = function(rank, size, *arguments)
    dist.destroy_process_group()
    return result


def spread(size, function, *arguments):
    return run_ranks(size, in_group, function, *arguments)


def assert_same(results, alone):
    for weights in results:
        torch.testing.assert_close(weights, alone, rtol=0, atol=1e-13)


def merged(results):
    return [{name: value for weights in results for name, value in weights.items()}]


# ---- DDP. Each rank starts from weights of its own, which rank 0's must replace. ----


def plain(model):
    return DistributedDataParallel(model)


def small_buckets(model):
    return DistributedDataParallel(model, bucket_cap_mb=1e-4, gradient_as_bucket_view=True)


def unused_parameters(model):
    model.spare = nn.Parameter(torch.zeros(3, dtype=torch.float64))
    return DistributedDataParallel(model, find_unused_parameters=True)


def hook_with_futures(model):
    model = small_buckets(model)
    model.register_comm_hook(None, allreduce_hook)
    return model


def ddp(rank, size, wrap):
    weights = train(wrap(blocks(seed=rank)), rank, size)
    weights.pop("spare", None)
    return weights


@pytest.mark.parametrize("wrap", [plain, small_buckets, unused_parameters, hook_with_futures])
def test_ddp(wrap):
    results = spread(3, ddp, wrap)
    assert_same(results, train(blocks()))
    torch.testing.assert_close(results[1:], results[:-1], rtol=0, atol=0)


def lookup(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Embedding(50, WIDTH, sparse=True), Block()).double()


def backward_from_words(model, step, *share):
    inputs, targets = batch(step, *share)
    mse_loss(model((10 * inputs[:, 0]).long() % 50), targets).backward()


def sparse_ddp(rank, size):
    return train(plain(lookup(rank)), rank, size, backward=backward_from_words)


def test_ddp_with_sparse_gradients():
    assert_same(spread(3, sparse_ddp), train(lookup(), backward=backward_from_words))


# ---- FSDP2 and tensor parallelism ----


def shard(model, mesh=None):
    for module in (*model, model):
        fully_shard(module, mesh=mesh or init_device_mesh("cpu", (dist.get_world_size(),)))
    return model


def backward_and_clip(model, *share):
    backward(model, *share)
    norm = nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    assert norm > 0.1


def fsdp(rank, size, shape):
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("replicas", "shards")[-len(shape) :])
    return train(shard(blocks(), mesh), rank, size, backward=backward_and_clip)


@EXACT_FSDP
@pytest.mark.parametrize(("size", "shape"), [(3, (3,)), (4, (2, 2))], ids=["sharded", "hybrid"])
def test_fsdp2(size, shape):
    assert_same(spread(size, fsdp, shape), train(blocks(), backward=backward_and_clip))


def split_layers(model, mesh):
    """Each rank has its rows of the batch between the blocks, and its columns inside one."""
    plan = {
        "norm": SequenceParallel(sequence_dim=0),
        "up": ColwiseParallel(input_layouts=Shard(0)),
        "down": RowwiseParallel(output_layouts=Shard(0)),
    }
    for block in model:
        parallelize_module(block, mesh, plan)
    return model


def tensor_parallel(rank, size):
    plan = {"up": ColwiseParallel(), "down": RowwiseParallel(output_layouts=Replicate())}
    model, mesh = blocks(), init_device_mesh("cpu", (size,))
    for block in model:
        parallelize_module(block, mesh, plan)
    return train(model)


def test_tensor_parallelism():
    assert_same(spread(2, tensor_parallel), train(blocks()))


def backward_of_rows(model, step, part, parts):
    """FSDP averages over its own axis, but the two ranks of a layer add their gradients."""
    inputs, targets = batch(step, part, parts)
    (mse_loss(model(inputs), targets) / 2).backward()


def two_dimensions(rank, size):
    mesh = init_device_mesh("cpu", (size // 2, 2), mesh_dim_names=("data", "layer"))
    model = shard(split_layers(blocks(), mesh["layer"]), mesh["data"])
    return train(model, rank, size, backward=backward_of_rows)


@EXACT_FSDP
def test_sequence_parallelism_inside_fsdp2():
    assert_same(spread(4, two_dimensions), train(blocks()))


# ---- Pipelines ----


def pipeline(rank, size, kind, depth):
    own = nn.ModuleDict(list(blocks(depth).named_children())[rank::size])
    stages = [
        pipelining.PipelineStage(block, int(index), depth, torch.device("cpu"))
        for index, block in own.items()
    ]
    schedule = kind(stages if depth > size else stages[0], 6, loss_fn=mse_loss)

    def backward_in_stages(_, step):
        inputs, targets = batch(step)
        schedule.step(*[inputs][: rank == 0], target=targets if rank == size - 1 else None)

    return train(own, backward=backward_in_stages)


@pytest.mark.parametrize(
    ("kind", "depth"),
    [
        (pipelining.ScheduleGPipe, 3),
        (pipelining.Schedule1F1B, 3),
        (pipelining.ScheduleInterleaved1F1B, 6),
    ],
    ids=["gpipe", "1f1b", "interleaved"],
)
@pytest.mark.skipif(torch.__version__.startswith("2.9."), reason="2.9 sends int64 into float32")
def test_pipeline(kind, depth):
    assert_same(merged(spread(3, pipeline, kind, depth)), train(blocks(depth)))


# ---- Experts: one on each rank ----

EXPERTS = 3


def choose_experts(inputs, step):
    """Unevenly; and in step 1 all rows go to expert 0, and in step 2 none does."""
    choice = (inputs[:, 0] > -0.5).long() + (inputs[:, 0] > 1).long()
    return {1: choice * 0, 2: choice.clamp(min=1)}.get(step, choice)


def backward_through_all_experts(model, step):
    inputs, targets = batch(step)
    rows, choice = model[EXPERTS](inputs), choose_experts(inputs, step)
    outputs = sum(model[i](rows) * (choice == i)[:, None] for i in range(EXPERTS))
    mse_loss(outputs, targets).backward()


def backward_through_routing(model, step, rank):
    inputs, targets = batch(step, rank, EXPERTS)
    choice = choose_experts(inputs, step)
    order, sent = choice.argsort(), choice.bincount(minlength=EXPERTS)
    received = torch.empty_like(sent)
    dist.all_to_all_single(received, sent)
    sent, received, group = sent.tolist(), received.tolist(), dist.group.WORLD

    rows = all_to_all_single_autograd(model[str(EXPERTS)](inputs)[order], received, sent, group)
    outputs = all_to_all_single_autograd(model[str(rank)](rows), sent, received, group)
    (mse_loss(outputs, targets[order]) / EXPERTS).backward()
    for weight in model[str(EXPERTS)].parameters():
        dist.all_reduce(weight.grad)


def experts(rank, size):
    """The last block comes before the routing, and all ranks share it."""
    model = blocks(EXPERTS + 1)
    own = nn.ModuleDict({str(index): model[index] for index in (rank, EXPERTS)})
    return train(own, rank, backward=backward_through_routing)


def test_experts_with_uneven_and_empty_routes():
    alone = train(blocks(EXPERTS + 1), backward=backward_through_all_experts)
    assert_same(merged(spread(EXPERTS, experts)), alone)


# ---- Distributed checkpoints ----


def state_of(model, optimizer):
    return dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))


def train_and_save(rank, size, folder, in_background):
    model = shard(blocks())
    optimizer = sgd(model)
    train(model, rank, size, steps=range(2), optimizer=optimizer)
    if in_background:
        own_group = dist.new_group()
        saving = dcp.async_save(
            state_of(model, optimizer), checkpoint_id=folder, process_group=own_group
        )
    else:
        dcp.save(state_of(model, optimizer), checkpoint_id=folder)
    weights = train(model, rank, size, steps=range(2, STEPS), optimizer=optimizer)
    if in_background:
        saving.result()
    return weights


def load_and_train(rank, size, folder):
    model = shard(blocks(seed=1))
    optimizer = sgd(model)
    state = state_of(model, optimizer)
    dcp.load(state, checkpoint_id=folder)
    set_state_dict(
        model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
    )
    return train(model, rank, size, steps=range(2, STEPS), optimizer=optimizer)


@pytest.mark.parametrize(
    ("savers", "loaders", "in_background"),
    [(3, 2, False), (2, 3, True)],
    ids=["fewer", "more_and_saved_in_the_background"],
)
def test_checkpoint_resumes_on_other_ranks(tmp_path, savers, loaders, in_background):
    alone = train(blocks())
    assert_same(spread(savers, train_and_save, tmp_path, in_background), alone)
    assert_same(spread(loaders, load_and_train, tmp_path), alone)
