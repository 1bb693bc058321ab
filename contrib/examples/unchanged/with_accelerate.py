"""Data-parallel training by Accelerate."""

import torch
import workload
from accelerate import Accelerator

accelerator = Accelerator(cpu=True)
report, model = workload.Report(), workload.model().train()
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
batches = torch.utils.data.DataLoader(workload.examples(), batch_size=workload.BATCH)
model, optimizer, batches = accelerator.prepare(model, optimizer, batches)

for batch in batches:
    loss = model(**batch).loss
    accelerator.backward(loss)
    optimizer.step()
    optimizer.zero_grad()
    report.note(accelerator.reduce(loss.detach(), "mean").item())
report.print()
accelerator.end_training()
