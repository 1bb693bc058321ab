"""The group that torch.distributed is making. A backend is told little of it, and Gloo's class
nothing, so this reads the variables of the function that makes it."""

import sys
from typing import Any

import torch
from torch._C._distributed_c10d import DebugLevel, ProcessGroup, get_debug_level
from torch.distributed import distributed_c10d


class Making:
    def __init__(self, variables: dict[str, Any]) -> None:
        self.name: str = variables["group_name"]
        self.description: str = variables.get("group_desc") or ""
        self.global_ranks: list[int] = list(variables.get("global_ranks_in_group") or [])
        self._group = variables["pg"]
        self._backends = variables["backend_config"].get_device_backend_map()

    def stands_alone(self, backends: dict[str, str]) -> bool:
        """Whether a whole group may replace PyTorch's, which then adds no other backend or wrapper.

        Only a whole group can give its own name. PyTorch's calls itself "custom".
        """
        return (
            self._backends == backends
            and self._group.bound_device_id is None
            and get_debug_level() != DebugLevel.DETAIL
        )

    def cuda_device(self) -> int:
        """The one whose tensors it gives to the backend "tutti", or -1."""
        if self._backends.get("cuda") != "tutti":
            return -1
        bound = self._group.bound_device_id
        return torch.cuda.current_device() if bound is None else int(bound.index)

    def has_others(self) -> bool:
        """Whether it has another backend beside Gloo."""
        return "gloo" in self._backends.values() and len(set(self._backends.values())) > 1

    def default_to_custom(self) -> None:
        """Before 2.14 a list of backends without NCCL defaults to Gloo, even where it has none."""
        if "gloo" not in self._backends.values() and self._group.name() == "gloo":
            self._group._set_default_backend(ProcessGroup.BackendType.CUSTOM)


def find() -> Making | None:
    """None where the program makes a backend by itself."""
    frame = sys._getframe().f_back
    while frame:
        if frame.f_globals is vars(distributed_c10d) and "backend_config" in frame.f_locals:
            return Making(frame.f_locals) if "pg" in frame.f_locals else None
        frame = frame.f_back
    return None
