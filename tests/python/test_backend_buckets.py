"""DDP's buckets in shared memory. With two ranks a sum has one order, so results equal Gloo's."""

import contextlib
import copy
import gc
import io
import multiprocessing
import os
import re
import resource
from pathlib import Path

from groups import dist, on_ranks, same, since, torch
from ranks import PATIENCE, eventually

WIDTH = 256  # a layer is just large enough for shared memory
ASKING = {"DDP_DISABLE_COMM_MEM": "0"}


def wrap(group=None, layers=3, **options):
    torch.manual_seed(0)
    model = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(layers)))
    options = {"gradient_as_bucket_view": True, "bucket_cap_mb": 0.25} | options
    return torch.nn.parallel.DistributedDataParallel(model, process_group=group, **options)


def step(model, number):
    generator = torch.Generator().manual_seed(10 * number + dist.get_rank())
    model.zero_grad()
    model(torch.randn(4, WIDTH, generator=generator)).square().mean().backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= weight.grad


def train(model, steps=3):
    """The second step rebuilds the buckets."""
    for number in range(steps):
        step(model, number)
    return model


def gradients(model):
    return [weight.grad for weight in model.parameters()]


def assert_like_gloo(model, steps=3, **options):
    wanted = train(wrap(dist.new_group(backend="gloo"), **options), steps)
    same(model.state_dict(), wanted.state_dict())


def mappings():
    found = re.findall(r"^(\w+)-(\w+) .*tutti-buffer", Path("/proc/self/maps").read_text(), re.M)
    return [range(int(start, 16), int(end, 16)) for start, end in found]


def is_shared(tensor):
    return any(tensor.data_ptr() in mapping for mapping in mappings())


def own_files():
    """Counts this rank's allocations. The thread that settles a work may be freeing one."""
    gc.collect()
    count = 0
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += "tutti-buffer" in str(link.readlink())
    return count


@on_ranks(2, environment=ASKING)
def test_models_of_several_groups_train_as_with_gloo(rank, size):
    gloo, second = dist.new_group(backend="gloo"), dist.new_group()
    kinds = [
        {},
        {"static_graph": True},
        {"find_unused_parameters": True},
        {"gradient_as_bucket_view": False},
    ]
    models = [wrap([None, second][i % 2], **kind) for i, kind in enumerate(kinds)]
    for number in range(4):
        for model in models:
            step(model, number)
    assert all(is_shared(model.module[1].weight.grad) for model in models[:3])
    assert len(mappings()) >= size * own_files() >= size * len(models)
    for model, kind in zip(models, kinds, strict=True):
        same(model.state_dict(), train(wrap(gloo, **kind), 4).state_dict())


@on_ranks(2, environment=ASKING)
def test_a_rank_may_join_before_the_buckets_are_rebuilt(rank, size):
    models = wrap(), wrap(dist.new_group(backend="gloo"))
    for model in models:
        with model.join():
            train(model, 4 * rank)
    assert own_files()
    same(*(model.state_dict() for model in models))


@on_ranks(2, environment=ASKING)
def test_one_rank_may_copy_load_and_share_a_model(rank, size):
    model = train(wrap(), 2)
    if rank == 0:
        torch.save(model, file := io.BytesIO())
        file.seek(0)
        for other in copy.deepcopy(model), torch.load(file, weights_only=False):
            same(other.state_dict(), model.state_dict())
        before = copy.deepcopy(gradients(model))
        assert not is_shared(model.module[1].weight.grad.share_memory_())
        same(gradients(model), before)
    step(model, 2)
    assert_like_gloo(model)


@on_ranks(2, environment=ASKING)
def test_hooks_and_a_rank_that_does_not_ask_change_no_result(rank, size):
    from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

    gloo = dist.new_group(backend="gloo")
    for asks in True, rank == 0:
        os.environ["DDP_DISABLE_COMM_MEM"] = "0" if asks else "1"
        for hook in default_hooks.allreduce_hook, default_hooks.fp16_compress_hook:
            models = wrap(), wrap(gloo)
            for model in models:
                model.register_comm_hook(model.process_group, hook)
            same(*(train(model).state_dict() for model in models))
            assert is_shared(models[0].module[1].weight.grad) == asks


@contextlib.contextmanager
def limited(kind, most):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (most, before[1]))
    yield
    resource.setrlimit(kind, before)


@on_ranks(2, environment=ASKING)
def test_training_goes_on_where_one_rank_is_short(rank, size):
    few = len(os.listdir("/proc/self/fd")) + 4
    for limit in (resource.RLIMIT_NOFILE, few), (resource.RLIMIT_FSIZE, 64 << 10):
        with limited(*limit) if rank == 1 else contextlib.nullcontext():
            model = train(wrap())
        assert is_shared(model.module[1].weight.grad) == (rank == 0)
        assert_like_gloo(model)


@on_ranks(2, environment=ASKING | {"TUTTI_TLS": "self,tcp", "TUTTI_IFACE": "lo"})
def test_a_group_on_a_network_takes_ordinary_memory(rank, size):
    model = train(wrap())
    assert not mappings()
    assert_like_gloo(model)


@since("2.8", "Python cannot ask a backend for a tensor")
@on_ranks(2)
def test_only_large_tensors_on_the_cpu_are_shared(rank, size):
    cpu, backend = torch.device("cpu"), dist.group.WORLD._get_backend(torch.device("cpu"))

    def allocate(count, device=cpu):
        return backend.allocate_tensor(count, dtype=torch.bfloat16, device=device)

    assert not backend.supports_tensor_alloc(torch.device("cuda:0"))
    assert allocate(1 << 20, torch.device("meta")).is_meta
    assert [is_shared(allocate(count)) for count in (0, 1000, 1 << 17)] == [False, False, True]
    grown = allocate(1 << 17).fill_(3).resize_(1 << 18)
    assert grown[: 1 << 17].eq(3).all() and not own_files()
    dist.destroy_process_group()
    assert not is_shared(allocate(1 << 17))


@on_ranks(2, environment=ASKING)
def test_buckets_last_as_long_as_their_tensors(rank, size):
    for _ in range(8):
        kept = train(wrap(), 2).module[1].weight.grad
        eventually(lambda: own_files() == 1)
        assert len(mappings()) <= 6  # with the peer's four of this model, and one of the last
    wanted = kept.clone()
    dist.destroy_process_group()
    same(kept, wanted)
    del kept
    assert not own_files() and not mappings()


class Gradients(torch.utils.data.Dataset):
    """A worker reads its gradients once the parent has gone on, and then spoils and frees them."""

    def __init__(self, model):
        self.gradients, self.gate = gradients(model), multiprocessing.get_context("fork").Event()

    def __len__(self):
        return 2

    def __getitem__(self, index):
        assert self.gate.wait(PATIENCE)
        seen = torch.cat([gradient.flatten() for gradient in self.gradients])
        for gradient in self.gradients:
            gradient.fill_(-1)
        for gradient in self.gradients:
            gradient.untyped_storage().resize_(0)
        return seen


def fork_workers(model):
    """Returns a function that lets them work, and checks what they saw."""
    data = Gradients(model)
    wanted = torch.cat([gradient.flatten() for gradient in data.gradients])
    batches = iter(
        torch.utils.data.DataLoader(
            data, None, num_workers=2, timeout=PATIENCE, multiprocessing_context="fork"
        )
    )
    assert is_shared(model.module[1].weight.grad)
    del data.gradients

    def check():
        data.gate.set()
        same(list(batches), [wanted, wanted])

    return check


@on_ranks(2, environment=ASKING)
def test_forked_workers_keep_the_gradients_of_their_fork(rank, size):
    model = train(wrap(), 1)
    across_the_rebuild = fork_workers(model)
    step(model, 1)
    across_a_step = fork_workers(model)
    step(model, 2)
    before = copy.deepcopy(gradients(model))
    across_the_rebuild()
    across_a_step()
    same(gradients(model), before)
    step(model, 3)
    assert_like_gloo(model, 4)


def private_bytes():
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


@since("2.8", "Python cannot ask a backend for a tensor")
@on_ranks(2)
def test_a_fork_leaves_one_copy_until_the_next_call(rank, size):
    cpu = torch.device("cpu")
    bucket = dist.group.WORLD._get_backend(cpu).allocate_tensor(
        4 << 20, dtype=torch.float32, device=cpu
    )
    before = private_bytes()

    def copies_after_a_fork():
        if (child := os.fork()) == 0:
            os._exit(0)
        os.waitpid(child, 0)
        return round((private_bytes() - before) / bucket.nbytes)

    bucket.fill_(1)
    assert [copies_after_a_fork(), copies_after_a_fork()] == [1, 1]
    dist.all_reduce(bucket)
    assert private_bytes() - before < bucket.nbytes / 2
