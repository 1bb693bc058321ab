"""Makes the world's team through a store of Paddle's at the master's address."""

import datetime
import socket
import time
from typing import Any, cast

from paddle.base import core
from paddle.distributed import collective

from .. import Team, TimedOutError, _job_name, create_id, create_team
from .._binding import library
from .._rendezvous import Rendezvous
from .._team import adopt
from .._terms import DEFAULT_GROUP
from ._terms import TERMS

DEFAULT_TIMEOUT = datetime.timedelta(minutes=30)
# Rank 0's server listens on every interface. The master's name may not resolve yet, which Paddle
# takes for fatal, or be a Service's that does not lead back.
OWN_HOST = "127.0.0.1"

# Rank 0's, after a failed attempt: other ranks may be trying again already.
_servers: dict[str, Any] = {}


class Store:
    """Paddle's store cannot be asked whether it has a key, but any counter can be read."""

    def __init__(self, store: Any) -> None:
        self._store = store

    def set(self, key: str, value: bytes) -> None:
        self._store.set(key, value)
        self._store.add(f"{key}?", 1)

    def add(self, key: str, amount: int) -> int:
        return int(self._store.add(key, amount))

    def check(self, keys: list[str]) -> bool:
        return all(self._store.add(f"{key}?", 0) for key in keys)

    def multi_get(self, keys: list[str]) -> list[bytes]:
        return [self._store.get(key) for key in keys]


def _await_server(host: str, port: int, timeout: datetime.timedelta) -> None:
    """Paddle's own wait for rank 0 looks every 3 s, and sees neither Ctrl-C nor the timeout."""
    deadline, pause = time.monotonic() + timeout.total_seconds(), 0.01
    while True:
        try:
            return socket.create_connection((host, port), timeout=1).close()
        except OSError as error:
            if time.monotonic() >= deadline:
                raise TimedOutError(
                    f"rank 0 did not open {host}:{port} in {timeout}: {error}"
                ) from None
        time.sleep(pause := min(pause * 1.25, 1))


def _open_store(rank: int, master: str, timeout: datetime.timedelta) -> Store:
    """A store for 0 ranks waits for none. After init_parallel_env, Paddle's own is there."""
    host, _, text = master.partition(":")
    make, port = cast(Any, core).TCPStore, int(text)
    if rank > 0:
        _await_server(host, port, timeout)
        return Store(make(host, port, False, 0))
    if master not in _servers and cast(Any, collective)._default_store is None:
        _servers[master] = make(OWN_HOST, port, True, 0)
    return Store(make(OWN_HOST, port, False, 0))


def join(rank: int, size: int, master: str, timeout: datetime.timedelta | None) -> Team:
    settings = {} if timeout is None else {"timeout": f"{timeout.total_seconds():f}s"}
    if size == 1:
        return create_team(create_id(), rank, size, name="world", settings=settings)
    limit = timeout or DEFAULT_TIMEOUT
    store, host = _open_store(rank, master, limit), master.partition(":")[0]
    rendezvous = Rendezvous(store, rank, size, limit.total_seconds(), "world", title=DEFAULT_GROUP)
    TERMS.adopt()
    team = adopt(rendezvous.make_team(lambda: _job_name.read(size), settings, host))
    ignored = library().tutti_stats_ignore(True)
    try:
        team._describe(TERMS, DEFAULT_GROUP)
        # Between these no rank uses the store, and after them the address is free for the next.
        team.barrier()
        del store, rendezvous
        _servers.clear()
        team.barrier()
    except BaseException:
        team.destroy()
        raise
    finally:
        library().tutti_stats_ignore(ignored)
    return team
