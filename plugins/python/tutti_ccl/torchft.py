"""Tutti between the replicas of a torchft job, in place of its ProcessGroupGloo."""

from typing import Any

from torchft.process_group import ProcessGroupWrapper

from .torch import make_group

__all__ = ["ProcessGroupTutti"]


class ProcessGroupTutti(ProcessGroupWrapper):  # type: ignore[misc]
    """Takes a `timeout`. torchft's manager configures it anew for each quorum."""

    def _create_pg(self, store: Any, rank: int, world_size: int) -> Any:
        return make_group(store, rank, world_size, self._timeout)

    def getBackendName(self) -> str:
        return "torchft-tutti"
