"""Data-parallel training by Transformers' Trainer."""

import tempfile
from typing import Any

import workload
from transformers import Trainer, TrainerCallback, TrainingArguments

report = workload.Report()


class NoteLosses(TrainerCallback):  # type: ignore[misc]
    def on_log(self, *_: Any, logs: dict[str, float], **__: Any) -> None:
        if "loss" in logs:
            report.note(logs["loss"])


with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        folder,
        use_cpu=True,
        ddp_backend="gloo",
        per_device_train_batch_size=workload.BATCH,
        max_steps=workload.options.steps,
        logging_steps=1,
        save_strategy="no",
        disable_tqdm=True,
    )
    data = workload.examples()
    Trainer(workload.model(), arguments, train_dataset=data, callbacks=[NoteLosses()]).train()
report.print()
