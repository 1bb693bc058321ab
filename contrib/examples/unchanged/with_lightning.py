"""Data-parallel training by Lightning."""

import os
from typing import Any

import lightning
import torch
import workload

report = workload.Report()


class Module(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.model = workload.model().train()

    def training_step(self, batch: dict[str, torch.Tensor]) -> Any:
        return self.model(**batch).loss

    def on_train_batch_end(self, outputs: dict[str, torch.Tensor], *_: Any) -> None:
        report.note(self.all_gather(outputs["loss"]).mean().item())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=5e-5, fused=True)


trainer = lightning.Trainer(
    accelerator="cpu",
    strategy="ddp",
    devices=int(os.environ["WORLD_SIZE"]),
    max_epochs=1,
    barebones=True,
)
trainer.fit(Module(), torch.utils.data.DataLoader(workload.examples(), batch_size=workload.BATCH))
report.print()
