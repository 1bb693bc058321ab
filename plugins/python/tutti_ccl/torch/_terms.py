"""PyTorch's words for the library's errors."""

import os
import sys
from collections.abc import Sequence

import torch
import torch.distributed as dist

from .._terms import DEFAULT_GROUP, GROUP_WORDS, Terms, group_title, quoted_group

DEFAULT_DESCRIPTION = "default_pg"
_TORCH = os.path.dirname(torch.__file__)
# These come between a program and PyTorch's functions, as decorators or as a thread's start.
_WRAPPERS = "contextlib", "threading", "typing_extensions", "warnings", "_py_warnings"

TERMS = Terms(
    {
        **GROUP_WORDS,
        "allgatherv": "uneven all_gather",
        "reduce_scatterv": "uneven reduce_scatter",
        "alltoallv": "all_to_all",
        "tutti_team_shrink": "torch.distributed.shrink_group" * hasattr(dist, "shrink_group"),
    },
    libraries=[
        f"{_TORCH}/",
        *filter(None, (getattr(sys.modules.get(name), "__file__", None) for name in _WRAPPERS)),
    ],
    entries=[
        f"{_TORCH}/distributed/{name}.py"
        for name in ("distributed_c10d", "_functional_collectives")
    ],
)


def title_of(description: str, global_ranks: Sequence[int], size: int) -> str:
    """A description that PyTorch has made up tells a user nothing."""
    if description == DEFAULT_DESCRIPTION:
        return DEFAULT_GROUP
    if description == "undefined" or ":split:" in description:
        description = ""
    if global_ranks:
        return group_title(global_ranks, description)
    return quoted_group(description) if description else f"the group of size {size}"
