"""Trains one small model by DDP with each way of summing its gradients, and prints the time of a
step and the final loss. It is one rank of a job on test hosts:

    contrib/measure/bench-link -n 1 -H 3 build/tutti python contrib/race/slow_link.py

The model is a transformer that learns the characters of Python's own reference manual. Each way has
the same first weights and the same batches, and the final loss is on text that was held out.
"""

import argparse
import math
import os
import time
from pydoc_data.topics import topics
from statistics import median
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.nn.parallel import DistributedDataParallel

WIDTH, LAYERS, HEADS, CONTEXT, ROWS = 192, 4, 4, 32, 4
CHARACTERS = 128
WARM_UP_STEPS = 20
WAYS = {  # a backend, and how it compresses
    "tutti": ("tutti", "none"),
    "tutti int8": ("tutti", "int8"),
    "tutti fp8": ("tutti", "fp8"),
    "tutti bf16": ("tutti", "bf16"),
    "gloo": ("gloo", "none"),
    "gloo fp16 hook": ("gloo", "hook"),
}


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.characters = nn.Embedding(CHARACTERS, WIDTH)
        self.positions = nn.Parameter(torch.randn(CONTEXT, WIDTH))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                WIDTH, HEADS, 4 * WIDTH, 0, batch_first=True, norm_first=True
            )
            for _ in range(LAYERS)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, CHARACTERS))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        """The loss of predicting each character from those before it."""
        mask = nn.Transformer.generate_square_subsequent_mask(CONTEXT)
        state = self.characters(rows[:, :-1]) + self.positions
        for layer in self.layers:
            state = layer(state, mask, is_causal=True)
        return nn.functional.cross_entropy(self.head(state).flatten(0, 1), rows[:, 1:].flatten())


def read_rows() -> torch.Tensor:
    text = " ".join(" ".join(topics.values()).split()).encode("ascii", "ignore")
    rows = torch.tensor(list(text)).unfold(0, CONTEXT + 1, CONTEXT + 1)
    return rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))]


def train(way: str, rows: torch.Tensor, steps: int, seed: int) -> tuple[float, float]:
    """The seconds of a step, and the final loss."""
    backend, compression = WAYS[way]
    os.environ["TUTTI_COMPRESS"] = "none" if compression == "hook" else compression
    group: Any = dist.new_group(backend=backend)
    torch.manual_seed(seed)
    model = DistributedDataParallel(Model(), process_group=group, gradient_as_bucket_view=True)
    if compression == "hook":
        model.register_comm_hook(group, fp16_compress_hook)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer,
        lambda step: min((step + 1) / WARM_UP_STEPS, math.cos(step / steps * math.pi / 2)),
    )
    held_out, training, times = rows[:1000], rows[1000:], []
    for _ in range(steps):
        picks = torch.randint(len(training), (dist.get_world_size(), ROWS))[dist.get_rank()]
        start = time.perf_counter()
        optimizer.zero_grad()
        model(training[picks]).backward()
        optimizer.step()
        schedule.step()
        times.append(time.perf_counter() - start)
    with torch.no_grad():
        loss = float(model.module(held_out))
    dist.destroy_process_group(group)
    return median(times), loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="*", help=f"of {', '.join(WAYS)}; by default all")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.steps < 1 or not set(options.ways) <= set(WAYS):
        parser.error(f"it takes at least one step, and the ways {', '.join(WAYS)}")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "eth0")
    torch.set_num_threads(1)
    dist.init_process_group(
        "gloo",
        f"tcp://{os.environ['TUTTI_ROOT']}",
        rank=int(os.environ["TUTTI_RANK"]),
        world_size=int(os.environ["TUTTI_SIZE"]),
    )
    rows = read_rows()
    weights = sum(weight.numel() for weight in Model().parameters())
    print(f"# torch {torch.__version__}, {weights} weights, {options.steps} steps")
    print(f"{'':<16}{'ms a step':>10}{'final loss':>12}")
    for way in options.ways or WAYS:
        seconds, loss = train(way, rows, options.steps, options.seed)
        print(f"{way:<16}{1e3 * seconds:10.1f}{loss:12.4f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
