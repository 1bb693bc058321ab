"""The making and the end of a group, as far as they need Python. The C++ backend calls in here."""

import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch.distributed as dist
from torch._C import _distributed_c10d as stores
from torch.distributed import distributed_c10d

from .. import _ending, _job_name
from .._binding import EXPECT_SHARED_MEMORY, MEMORY_CUDA, STREAM_ORDERED, Config
from .._errors import AbortedError, Error, InvalidError, TimedOutError
from .._rendezvous import Rendezvous
from . import _load, _patches
from ._making import Making
from ._terms import DEFAULT_DESCRIPTION, TERMS, title_of

c10d: Any = distributed_c10d

LONGEST_TIMEOUT = 100 * 365 * 86400.0

_destroying = threading.local()
# Rank 0's name for the latest world's job, so that ranks it has admitted never refuse each other.
# None for a world that takes ranks of any job.
_world_job: bytes | None = _job_name.UNKNOWN


class Membership(NamedTuple):
    """The backend's struct of that name, with the timeout in seconds."""

    store: Any
    rank: int
    size: int
    timeout: float
    name: str
    as_gloo: bool = False
    interfaces: str = ""
    description: str = ""
    global_ranks: Sequence[int] = ()
    ordered_device: int = -1
    of_any_job: bool = False

    def known_from(self, making: Making | None) -> "Membership":
        if making is None:
            return self
        return self._replace(description=str(making.description), global_ranks=making.global_ranks)


def join(
    membership: Membership,
    options: object = None,
    *,
    watch: Callable[[], None] = lambda: None,
    make: Callable[..., Any] | None = None,
) -> Any:
    """Returns the backend, or what `make` gives for the arguments of its class."""
    global _world_job
    store, rank, size, timeout, name, _, interfaces, description, global_ranks = membership[:9]
    device, of_any_job = membership.ordered_device, membership.of_any_job
    if not 0 <= rank < size:
        raise ValueError(f"rank {rank} is not in a group of {size}")
    if timeout <= 0:
        raise ValueError("a group's timeout must be positive")
    timeout = min(timeout, LONGEST_TIMEOUT)

    def prepare() -> bytes:
        _refuse_options(options)
        _load()
        return _job_name.UNKNOWN if of_any_job else _job_of(store, size)

    def configure(config: Config) -> None:
        config.constraints = EXPECT_SHARED_MEMORY
        if device >= 0:
            config.constraints |= STREAM_ORDERED
            config.memory, config.device = MEMORY_CUDA, device

    settings = {"timeout": f"{max(timeout, 0.001):f}s", "progress_thread": "y"}
    if interfaces:
        settings["iface"] = f"={interfaces}"
    if description == DEFAULT_DESCRIPTION:
        global_ranks = range(size)
    title = title_of(description, global_ranks, size)
    rendezvous = Rendezvous(store, rank, size, timeout, name, watch, title)
    TERMS.adopt()
    try:
        team = rendezvous.make_team(prepare, settings, _place_of(store)[0], configure)
        TERMS.describe(team, title, global_ranks)
    except InvalidError as error:
        raise ValueError(str(error)) from None
    except TimedOutError as error:
        raise dist.DistStoreError(str(error)) from None
    except Error as error:
        hint = f' (Gloo was told to use "{interfaces}", and so is Tutti)' if interfaces else ""
        raise dist.DistBackendError(f"{error}{hint}") from None
    if not dist.is_initialized() and not of_any_job:
        _world_job = rendezvous.job
    return _backend_of(membership._replace(timeout=timeout, global_ranks=global_ranks), team, make)


def await_reconfigure(
    membership: Membership, options: object = None, make: Callable[..., Any] | None = None
) -> Any:
    """A backend that meets nobody yet. Newcomers to a world come from launchers of their own."""
    global _world_job
    _refuse_options(options)
    if membership.description == DEFAULT_DESCRIPTION:
        _world_job = None
    return _backend_of(membership, 0, make)


def _refuse_options(options: object) -> None:
    if options is not None:
        raise ValueError('the backend "tutti" takes no pg_options; use the TUTTI_* variables')


def _backend_of(membership: Membership, team: int, make: Callable[..., Any] | None) -> Any:
    membership = membership._replace(global_ranks=list(membership.global_ranks))
    backend = (make or _load().Backend)(*membership, team)
    _ending.note_team(_load().leave)
    _patches.prepare_for_groups()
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
    if _world_job is None or _place_of(store) != _place_of(c10d._get_default_store()):
        return _job_name.UNKNOWN
    return _world_job or _job_name.read(dist.get_world_size())


def join_from_parent(membership: Membership, is_given_up: Callable[[], bool]) -> Any:
    """For a split, a merge, a shrink or a reconfigure."""

    def watch() -> None:
        if is_given_up():
            raise AbortedError("the group was aborted or destroyed while another was made from it")

    return join(membership, watch=watch)


def raise_from_destroy(text: str) -> None:
    """An exception cuts destroy_process_group short, so that is first run again, to its end."""
    error = dist.DistBackendError(text)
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
