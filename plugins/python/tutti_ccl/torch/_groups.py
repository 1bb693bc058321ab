"""The making and the end of a group, as far as they need Python. The C++ backend calls in here."""

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

import torch.distributed as dist
from torch._C import _distributed_c10d as stores
from torch.distributed import distributed_c10d

from .. import _ending, _job_name
from .._binding import EXPECT_SHARED_MEMORY
from .._errors import AbortedError, Error, InvalidError, TimedOutError
from .._rendezvous import Rendezvous
from . import _load

c10d: Any = distributed_c10d

LONGEST_TIMEOUT = 100 * 365 * 86400.0

_destroying = threading.local()
# Rank 0's name for the latest world's job, so that ranks it has admitted never refuse each other.
_world_job = _job_name.UNKNOWN


def join(
    store: Any,
    rank: int,
    size: int,
    timeout: float,
    name: str,
    options: object = None,
    watch: Callable[[], None] = lambda: None,
) -> Any:
    """Returns the backend."""
    global _world_job
    if not 0 <= rank < size:
        raise ValueError(f"rank {rank} is not in a group of {size}")
    if timeout <= 0:
        raise ValueError("a group's timeout must be positive")
    timeout = min(timeout, LONGEST_TIMEOUT)

    def prepare() -> bytes:
        if options is not None:
            raise ValueError('the backend "tutti" takes no pg_options; use the TUTTI_* variables')
        _load()
        return _job_of(store, size)

    settings = {"timeout": f"{max(timeout, 0.001):f}s", "progress_thread": "y"}
    rendezvous = Rendezvous(store, rank, size, timeout, name, watch)
    try:
        team = rendezvous.make_team(prepare, settings, _place_of(store)[0], EXPECT_SHARED_MEMORY)
    except InvalidError as error:
        raise ValueError(str(error)) from None
    except TimedOutError as error:
        raise dist.DistStoreError(str(error)) from None
    except Error as error:
        raise dist.DistBackendError(str(error)) from None
    if not dist.is_initialized():
        _world_job = rendezvous.job
    backend = _load().create(store, rank, size, timeout, name, team)
    _ending.note_team(_load().leave)
    return backend


def _place_of(store: Any) -> tuple[str | None, object]:
    """Its server's host, if it has one, and its port or file."""
    while isinstance(store, stores.PrefixStore):
        store = store.underlying_store
    if isinstance(store, stores.TCPStore):
        return store.host, store.port
    return None, getattr(store, "path", None)


def _job_of(store: Any, size: int) -> bytes:
    """A group at another store than the world's is there to join the ranks of several jobs."""
    if not dist.is_initialized():
        return _job_name.read(size)
    if _place_of(store) != _place_of(c10d._get_default_store()):
        return _job_name.UNKNOWN
    return _world_job or _job_name.read(dist.get_world_size())


def join_survivors(
    store: Any, rank: int, size: int, timeout: float, name: str, is_given_up: Callable[[], bool]
) -> Any:
    def watch() -> None:
        if is_given_up():
            raise AbortedError("the group was aborted or destroyed while it was being shrunk")

    _mend_shrunk_groups()
    return join(store, rank, size, timeout, name, watch=watch)


@functools.cache
def _mend_shrunk_groups() -> None:
    """PyTorch offers no hook for this, so its last step of a shrink is wrapped.

    It files any backend under Gloo's or NCCL's type, and DDP then casts it to that class. It also
    takes the excluded ranks of a subgroup for global ones, and keeps the world's old numbers.
    """
    finalize = c10d._finalize_shrunk_group

    def finalize_ours(info: dict[str, Any], excluded: set[int], backend: Any) -> Any:
        if backend.name() != "tutti":
            return finalize(info, excluded, backend)
        old = info["process_group"]
        devices = [each for each in old._device_types if old._get_backend(each).name() == "tutti"]
        members = dist.get_process_group_ranks(old)
        left = [member for rank, member in enumerate(members) if rank not in excluded]
        group = finalize(info, excluded, backend)
        for device in devices:
            group._register_backend(device, dist.ProcessGroup.BackendType.CUSTOM, backend)
        group._set_default_backend(dist.ProcessGroup.BackendType.CUSTOM)
        numbers = range(len(left)) if info["is_default_group"] else left
        c10d._world.pg_group_ranks[group] = {number: rank for rank, number in enumerate(numbers)}
        return group

    c10d._finalize_shrunk_group = finalize_ours


def raise_mismatch(text: str) -> None:
    """An exception cuts destroy_process_group short, so that is first run again, to its end."""
    error = dist.DistBackendError(f"{text} (TUTTI_ERR_MISMATCH)")
    if _ending.is_failing() or getattr(_destroying, "again", False):
        return _ending.report(error)
    caller = sys._getframe(1)
    if caller.f_code is dist.destroy_process_group.__code__:
        _destroying.again = True
        try:
            dist.destroy_process_group(caller.f_locals["group"])
        finally:
            _destroying.again = False
    raise error
