"""Races the PyTorch backend against Gloo, in the same processes, turn by turn.

Times are in microseconds, as medians of heats, and a lead is Gloo's time over Tutti's. The DDP row
is a whole training step of a wide, shallow network, whose gradients cost as much as its arithmetic.
Gloo's I/O threads need spare cores. Without them its small messages take milliseconds, far longer
than on a server, so the fair figures to quote are the largest size and the DDP step.
"""

import argparse
import importlib.metadata
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import torch
import torch.distributed as dist
from torch.multiprocessing.spawn import ProcessExitedException, spawn
from torch.nn.parallel import DistributedDataParallel

SIZES = (8, 4096, 65536, 1 << 20, 25 << 20)  # 25 MiB is DDP's bucket
HEAT_SECONDS = 0.05
BUILD_DEEPSPEED = """
from deepspeed.ops.op_builder.cpu import ShareMemCommBuilder
print(ShareMemCommBuilder().load(verbose=False).__file__)
"""

Step = Callable[[], object]


def check(result: torch.Tensor, expected: torch.Tensor | int, what: str) -> None:
    if not result.eq(expected).all():
        raise RuntimeError(f"rank {dist.get_rank()}: wrong {what} result")


def all_reduce(size: int, call: Callable[..., object], **keywords: object) -> Step:
    data = torch.full((size // 4,), dist.get_rank() + 1.0)
    call(data, **keywords)
    check(data, sum(range(dist.get_world_size() + 1)), "all_reduce")
    return partial(call, data.zero_(), **keywords)


def all_gather(size: int, group: dist.ProcessGroup) -> Step:
    mine = torch.full((size // 4,), float(dist.get_rank()))
    whole = torch.empty(size // 4 * group.size())
    step = partial(dist.all_gather_into_tensor, whole, mine, group=group)
    step()
    check(whole.view(group.size(), -1), torch.arange(group.size())[:, None], "all_gather")
    return step


def ddp_step(group: dist.ProcessGroup) -> Step:
    layers = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(8)))
    model = DistributedDataParallel(layers, process_group=group, gradient_as_bucket_view=True)
    optimizer, batch = torch.optim.SGD(model.parameters(), lr=1e-4), torch.randn(8, 1024)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    return step


def build_deepspeed() -> str:
    """With its own builder and flags, and in another process, so that no rank imports the rest."""
    output = subprocess.check_output(
        [sys.executable, "-c", BUILD_DEEPSPEED],
        env=os.environ | {"DS_ACCELERATOR": "cpu"},
        text=True,
    )
    return output.splitlines()[-1]


def join_deepspeed(library: str, job: str) -> Callable[[torch.Tensor], object]:
    """Its allreduce works in place. It names its files after the job, and never removes them."""
    spec = importlib.util.spec_from_file_location(Path(library).name.partition(".")[0], library)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    os.environ.update(LOCAL_SIZE=str(dist.get_world_size()), MASTER_ADDR=job)
    module.initialize(dist.get_world_size(), dist.get_rank())
    dist.barrier()
    for path in Path("/dev/shm").glob(f"deepspeed_*_{job}_*"):
        path.unlink(missing_ok=True)
    call: Callable[[torch.Tensor], object] = torch.ops.deepspeed.inference_all_reduce_
    return call


def seconds_per_call(step: Step, calls: int) -> float:
    dist.barrier()
    step()
    start = time.perf_counter()
    for _ in range(calls):
        step()
    slowest = torch.tensor((time.perf_counter() - start) / calls)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return float(slowest)


def race(name: str, steps: list[Step], heat_count: int) -> list[float]:
    """The steps are Tutti's and then its peers'. Returns the lead over each."""
    turns = [(step, 3 + int(HEAT_SECONDS / seconds_per_call(step, 3))) for step in steps]
    heats = [[seconds_per_call(*turn) for turn in turns] for _ in range(heat_count)]
    times = [1e6 * median(column) for column in zip(*heats, strict=True)]
    leads = [median(heat[peer] / heat[0] for heat in heats) for peer in range(1, len(steps))]
    if dist.get_rank() == 0:
        peers = "".join(f"{t:>12.1f}{lead:>8.2f}" for t, lead in zip(times[1:], leads, strict=True))
        print(f"{name:<22}{times[0]:>12.1f}{peers}", flush=True)
    return leads


def summarize(peer: str, leads: list[float]) -> str:
    return f"tutti over {peer}: mean lead {geometric_mean(leads):.2f}, worst {min(leads):.2f}"


def run_rank(rank: int, options: argparse.Namespace, folder: Path, library: str | None) -> None:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", FutureWarning)  # all_gather_into_tensor has a newer name
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=options.ranks)
    groups: list[Any] = [dist.new_group(backend=name) for name in ("tutti", "gloo")]
    deepspeed = [join_deepspeed(library, folder.name)] if library else []

    reductions = []
    for size in SIZES:
        steps = [all_reduce(size, dist.all_reduce, group=group) for group in groups]
        steps += [all_reduce(size, call) for call in deepspeed]
        reductions.append(race(f"all_reduce {size}", steps, options.heats))
    leads = [row[0] for row in reductions]
    for size in SIZES:
        leads += race(f"all_gather {size}", [all_gather(size, g) for g in groups], options.heats)
    (ddp,) = race("DDP step", [ddp_step(group) for group in groups], options.heats)
    dist.destroy_process_group()
    if rank == 0:
        print(f"{summarize('gloo', leads)}, DDP step {ddp:.2f}")
        if deepspeed:
            print(summarize("deepspeed", [row[1] for row in reductions]))
        missed = geometric_mean(leads) < options.mean or min(leads) < options.worst
        sys.exit(int(missed or ddp < options.ddp))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--heats", type=int, default=7)
    parser.add_argument("--deepspeed", action="store_true", help="also its shared-memory allreduce")
    for target in ("mean", "worst", "ddp"):
        parser.add_argument(
            f"--{target}", type=float, default=0, help="exit with 1 below this lead"
        )
    options = parser.parse_args()
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    os.environ.setdefault("DDP_DISABLE_COMM_MEM", "0")  # a backend may allocate DDP's buckets

    crowded = options.ranks > len(os.sched_getaffinity(0))  # DeepSpeed never yields
    library = build_deepspeed() if options.deepspeed and not crowded else None
    peers = ["gloo", "deepspeed"] if library else ["gloo"]
    packages = ["tutti-ccl", "torch", *peers[1:]]
    print("#", ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages))
    print(f"{'tutti':>34}" + "".join(f"{name:>12}{'lead':>8}" for name in peers), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        try:
            arguments = options, Path(folder), library
            spawn(run_rank, arguments, options.ranks)  # type: ignore[no-untyped-call]
        except ProcessExitedException as error:
            if error.exit_code != 1:
                raise
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
