"""Tensor-parallel generation by Transformers. A step is one token."""

import os
import tempfile

import torch
import transformers
import workload

WITHOUT_ATTENTION = {
    "model.layers.*.mlp.gate_proj": "colwise",
    "model.layers.*.mlp.up_proj": "colwise",
    "model.layers.*.mlp.down_proj": "rowwise",
}


class NoteTokens(workload.Report):
    """A streamer, as `generate` calls it: first with the prompt, and then with each token."""

    def put(self, tokens: torch.Tensor) -> None:
        self.note(tokens.sum().item())

    def end(self) -> None:
        self.print()


with tempfile.TemporaryDirectory() as folder:
    if workload.options.model is None:
        workload.tiny_model().save_pretrained(folder)
    name = workload.options.model or folder
    config = transformers.AutoConfig.from_pretrained(name)
    heads_divide = config.num_key_value_heads % int(os.environ["WORLD_SIZE"]) == 0
    model = workload.model(name, tp_plan="auto" if heads_divide else WITHOUT_ATTENTION)
    prompt, steps = workload.examples()[0]["input_ids"][None], workload.options.steps
    model.generate(
        prompt, do_sample=False, min_new_tokens=steps, max_new_tokens=steps, streamer=NoteTokens()
    )
torch.distributed.destroy_process_group()
