"""The model, data and report of the programs in this folder, none of which knows of Tutti.

tutti exec torchrun --nproc-per-node 2 with_trainer.py [--model distilbert/distilgpt2]
"""

import argparse
import json
import os
import time
from typing import Any

import torch
import transformers

BATCH, LENGTH, WARM_UP = 2, 32, 2

parser = argparse.ArgumentParser()
parser.add_argument("--model", help="a name on the Hugging Face Hub; by default a tiny random one")
parser.add_argument("--steps", type=int, default=5)
options = parser.parse_args()


def tiny_model() -> Any:
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=256, hidden_size=64, intermediate_size=128, num_hidden_layers=2
    )
    config.num_attention_heads = config.num_key_value_heads = 4
    config.head_dim = 16
    return transformers.LlamaForCausalLM(config)


def model(name: str | None = options.model, **keywords: Any) -> Any:
    if name is None:
        return tiny_model()
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, **keywords)


def examples() -> Any:
    """Random tokens, enough for the steps on all ranks."""
    count = options.steps * BATCH * int(os.environ["WORLD_SIZE"])
    rows = torch.randint(256, (count, LENGTH), generator=torch.Generator().manual_seed(1))
    return [{"input_ids": row, "labels": row} for row in rows]


class Report:
    """A number from each step, and a step's mean time once the first have passed."""

    def __init__(self) -> None:
        self.numbers: list[float] = []
        self.times: list[float] = []

    def note(self, number: float) -> None:
        self.numbers.append(number)
        self.times.append(time.perf_counter())

    def print(self) -> None:
        timed = self.times[WARM_UP - 1 :]
        seconds = (timed[-1] - timed[0]) / (len(timed) - 1)
        if os.environ["RANK"] == "0":
            print("result", json.dumps({"numbers": self.numbers, "seconds": seconds}), flush=True)
