"""The turn of an epoch, where collective libraries tend to hang: training, a long pause on one
rank, forked data loaders, and a burst of small collectives.

    torchrun --nproc-per-node 2 epoch.py [--skip checkpoint loader] [--epochs 3]

Each phase logs its start and end, with the rank's memory and descriptors, and checks its results.
"""

# mypy: allow-untyped-calls

import argparse
import itertools
import os
import resource
import tempfile
import time
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

CLASSES = 10


def require(condition: object, problem: str) -> None:
    if not condition:
        raise RuntimeError(f"rank {dist.get_rank()}: {problem}")


class Job:
    """One rank's model, and the phases of an epoch."""

    def __init__(self, options: argparse.Namespace) -> None:
        channels = options.channels
        self.options = options
        self.model = DistributedDataParallel(
            nn.Sequential(
                nn.Conv3d(1, channels, 3, padding=1),
                nn.BatchNorm3d(channels),
                nn.ReLU(),
                nn.Conv3d(channels, channels, 3, padding=1),
                nn.AdaptiveAvgPool3d(1),
                nn.Flatten(),
                nn.Linear(channels, CLASSES),
            )
        )
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01, momentum=0.9)

    def samples(self, count: int, generator: torch.Generator | None = None) -> list[torch.Tensor]:
        volumes = torch.randn(count, 1, *[self.options.volume] * 3, generator=generator)
        return [volumes, torch.randint(CLASSES, (count,), generator=generator)]

    def fit(self, batches: Iterable[list[torch.Tensor]]) -> None:
        for volumes, labels in batches:
            self.optimizer.zero_grad()
            nn.functional.cross_entropy(self.model(volumes), labels).backward()
            self.optimizer.step()
        own = nn.utils.parameters_to_vector(self.model.parameters()).detach()
        first = own.clone()
        dist.broadcast(first, 0)
        require(own.equal(first), "its weights differ from rank 0's")

    def train(self, epoch: int) -> None:
        self.fit(self.samples(self.options.batch) for _ in range(self.options.steps))

    def checkpoint(self, epoch: int) -> None:
        if dist.get_rank() == 0:
            ballast = torch.ones(self.options.checkpoint_mib << 20, dtype=torch.uint8)
            with tempfile.TemporaryFile(dir=self.options.folder) as file:
                torch.save([self.model.state_dict(), self.optimizer.state_dict(), ballast], file)
                file.flush()
                os.fsync(file.fileno())
            time.sleep(self.options.pause)
        dist.barrier()

    def resume(self, epoch: int) -> None:
        self.fit(self.samples(self.options.batch) for _ in range(self.options.later_steps))

    def loader(self, epoch: int) -> None:
        batch, steps, workers = self.options.batch, self.options.later_steps, self.options.workers
        # There is a batch to spare, so the workers are stopped while they are at work.
        count = (steps + 1) * batch * dist.get_world_size()
        data = TensorDataset(*self.samples(count, torch.Generator().manual_seed(0)))
        sampler: DistributedSampler[int] = DistributedSampler(data)
        sampler.set_epoch(epoch)
        batches = DataLoader(
            data,
            batch,
            sampler=sampler,
            num_workers=workers,
            multiprocessing_context="fork" if workers else None,
        )
        self.fit(itertools.islice(batches, steps))

    def metrics(self, epoch: int) -> None:
        rank, size = dist.get_rank(), dist.get_world_size()
        for turn in range(self.options.rounds):
            highest = torch.tensor([float(turn + rank)])
            dist.all_reduce(highest, dist.ReduceOp.MAX)
            require(highest == turn + size - 1, f"the maximum of round {turn} is wrong")
            values = torch.arange(float(self.options.floats)) + turn
            received = values.clone() if rank == 0 else torch.zeros_like(values)
            dist.broadcast(received, 0)
            require(received.equal(values), f"the broadcast of round {turn} is wrong")


PHASES = {
    phase.__name__: phase
    for phase in (Job.train, Job.checkpoint, Job.resume, Job.loader, Job.metrics)
}

SIZES = (
    ("--epochs", 1, 1, "times to run all the phases"),
    ("--steps", 200, 0, "steps of train"),
    ("--later-steps", 10, 0, "steps of resume, and of loader"),
    ("--batch", 2, 1, "volumes in a rank's batch"),
    ("--volume", 16, 2, "the edge of a volume"),
    ("--channels", 16, 1, "channels of the convolutions"),
    ("--checkpoint-mib", 1024, 0, "the size of the checkpoint"),
    ("--pause", 0, 0, "seconds that saving it takes on top, as on a slow disk"),
    ("--workers", 2, 0, "processes that loader forks on each rank"),
    ("--rounds", 50, 0, "rounds of metrics"),
    ("--floats", 1024, 0, "the length of their broadcast"),
    ("--timeout", 600, 1, "seconds after which a collective fails"),
)


def parse_options(words: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--backend", default="tutti")
    parser.add_argument("--skip", nargs="+", action="extend", choices=PHASES, default=[])
    parser.add_argument("--folder", help="where the checkpoint is written, and then removed")
    for flag, default, _, meaning in SIZES:
        parser.add_argument(flag, type=int, default=default, help=f"{meaning} ({default})")
    options = parser.parse_args(words)
    for flag, _, least, _ in SIZES:
        if getattr(options, flag[2:].replace("-", "_")) < least:
            parser.error(f"{flag} must be at least {least}")
    return options


def log(epoch: int, phase: str, event: str) -> None:
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    descriptors = len(os.listdir("/proc/self/fd"))
    # One write, so that the ranks' lines do not mix.
    print(
        f"{time.strftime('%T')} rank {dist.get_rank()} epoch {epoch} {phase}: {event}, "
        f"{resident / 2**20:.1f} MiB, {descriptors} descriptors\n",
        end="",
        flush=True,
    )


def main(words: list[str] | None = None) -> None:
    options = parse_options(words)
    dist.init_process_group(options.backend, timeout=timedelta(seconds=options.timeout))
    torch.manual_seed(dist.get_rank())
    job = Job(options)
    for epoch, name in itertools.product(range(options.epochs), PHASES):
        if name in options.skip:
            log(epoch, name, "skipped")
            continue
        log(epoch, name, "start")
        start = time.monotonic()
        PHASES[name](job, epoch)
        log(epoch, name, f"end after {time.monotonic() - start:.2f} s")
    dist.barrier()  # the others would count fewer descriptors once this rank has left
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
