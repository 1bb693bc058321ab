"""Tensor-parallel generation by Transformers. A step is one token."""

import os
import tempfile

import torch
import transformers
import workload
from transformers.distributed import DistributedConfig


class NoteTokens(workload.Report):
    """A streamer, as `generate` calls it: first with the prompt, and then with each token."""

    def put(self, tokens: torch.Tensor) -> None:
        self.note(tokens.sum().item())

    def end(self) -> None:
        self.print()


with tempfile.TemporaryDirectory() as folder:
    if workload.options.model is None:
        # Each rank has a folder of its own, where save_pretrained may write on rank 0 alone.
        (tiny := workload.tiny_model()).config.save_pretrained(folder)
        torch.save(tiny.state_dict(), f"{folder}/pytorch_model.bin")
    name = workload.options.model or folder
    config = transformers.AutoConfig.from_pretrained(name)
    if config.num_key_value_heads % (ranks := int(os.environ["WORLD_SIZE"])):
        # The heads do not divide among the ranks, so each keeps all of the attention.
        plan = config.base_model_tp_plan
        config.base_model_tp_plan = {part: plan[part] for part in plan if ".mlp." in part}
    model = workload.model(name, config=config, distributed_config=DistributedConfig(tp_size=ranks))
    prompt, steps = workload.examples()[0]["input_ids"][None], workload.options.steps
    model.generate(
        prompt, do_sample=False, min_new_tokens=steps, max_new_tokens=steps, streamer=NoteTokens()
    )
torch.distributed.destroy_process_group()
