"""Data-parallel training over Tutti: torchrun --nproc-per-node 2 ddp.py"""

# mypy: allow-untyped-calls

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("tutti")  # where it said "gloo"; nothing else changes

torch.manual_seed(dist.get_rank())
model = DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(100):
    inputs = torch.randn(32, 8)
    loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

print(f"rank {dist.get_rank()} of {dist.get_world_size()}: loss {loss:.4f}\n", end="")
dist.destroy_process_group()
