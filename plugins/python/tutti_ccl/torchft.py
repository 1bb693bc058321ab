"""Tutti between the replicas of a torchft job, in place of its ProcessGroupGloo."""

import contextlib
from typing import Any

from torchft.process_group import ProcessGroupWrapper

from .torch import make_group

__all__ = ["ProcessGroupTutti"]


class ProcessGroupTutti(ProcessGroupWrapper):  # type: ignore[misc]
    """Takes a `timeout`. torchft's manager configures it anew for each quorum."""

    def _create_pg(self, store: Any, rank: int, world_size: int) -> Any:
        return make_group(store, rank, world_size, self._timeout)

    def abort(self, errored: bool = True) -> None:
        """Before a new quorum there is no error, and slower peers may yet end their last call."""
        if not errored and self._pg is not None:
            with contextlib.suppress(RuntimeError):  # the manager has seen the old group's failure
                self._pg.shutdown()
        super().abort(errored)

    def getBackendName(self) -> str:
        return "torchft-tutti"
