"""Makes a team of the ranks that share a framework's store, and tells all of any one's failure.

A store may hold what earlier groups of the same name have left, failed attempts too. So nobody
reads a fixed key: each rank draws a ticket that was never drawn before, and rank 0 answers every
ticket with the number of a new attempt, until all ranks have accepted. It then gives its verdict.
A rank that has failed beforehand still comes, and accepts with its reason.
"""

import contextlib
import ctypes
import time
from collections.abc import Callable
from ctypes import c_void_p
from typing import Protocol

from . import _errors
from ._binding import ALLGATHER, ID_BYTES, Config, check, discard_team, library
from ._blocking import Blocking
from ._errors import AbortedError, ConfigError, Error, PeerLostError, TimedOutError

MOST_NAMED = 16
# The store may end with rank 0, which gives the others these seconds to read of a failure.
GRACE = 2.0
FINE = b"fine"


class Store(Protocol):
    def set(self, key: str, value: bytes, /) -> None: ...
    def add(self, key: str, amount: int, /) -> int: ...
    def check(self, keys: list[str], /) -> bool: ...
    def multi_get(self, keys: list[str], /) -> list[bytes]: ...


class Rendezvous:
    """`watch` is called during every wait, and may raise."""

    def __init__(
        self,
        store: Store,
        rank: int,
        size: int,
        timeout: float,
        name: str,
        watch: Callable[[], None] = lambda: None,
    ) -> None:
        self._store, self._rank, self._size = store, rank, size
        self._timeout, self._name, self._watch = timeout, name, watch
        self._deadline = self._next_look = 0.0
        self._number = self._round = 0
        self._heard: BaseException | None = None
        self._given_up = False

    def make_team(self, prepare: Callable[[], Config], by_id: bool) -> int:
        """Returns the team's handle. Unless `by_id`, the ranks bootstrap through the store."""
        identity = ctypes.create_string_buffer(ID_BYTES)
        try:
            try:
                config = prepare()
                if by_id and self._rank == 0:
                    check(library().tutti_id_create(identity))
            except Exception as failure:
                with contextlib.suppress(Exception):
                    self._agree(self._reason_of(failure), b"")
                raise
            announcement = self._agree(FINE, identity.raw if by_id else b"")
            return self._join(config, announcement)
        except BaseException as failure:
            if any(identity.raw):
                library().tutti_id_destroy(identity)
            first = self._leave(failure)
            if first is not None and isinstance(failure, (PeerLostError, TimedOutError)):
                raise first from None
            raise

    # ---- Keys and waits ----

    def _key(self, what: object) -> str:
        return f"tutti/{self._number}/{what}"

    def _keys_of(self, round: int) -> list[str]:
        return [self._key(f"{round}/{rank}") for rank in range(self._size)]

    def _get(self, key: str) -> bytes:
        return self._store.multi_get([key])[0]

    def _absent_from(self, keys: list[str]) -> str:
        absent: list[str] = []
        for rank, key in enumerate(keys):
            if len(absent) == MOST_NAMED:
                return f"ranks {','.join(absent)},..."
            if not self._store.check([key]):
                absent.append(str(rank))
        return f"ranks {','.join(absent)}" if absent[1:] else f"rank {absent[0] if absent else 0}"

    def _await(self, is_ready: Callable[[], bool], keys: list[str]) -> None:
        """A store's own wait ignores Ctrl-C. Large groups look less often, to spare it."""
        pause, longest = 1e-4, 0.02 + 1e-4 * self._size
        while not is_ready():
            self._watch()
            if self._given_up:
                raise AbortedError("joining was given up")
            if time.monotonic() >= self._deadline:
                raise TimedOutError(
                    f'joining group "{self._name}" timed out on rank {self._rank} after '
                    f"{self._timeout * 1000:.0f} ms: {self._absent_from(keys)} did not come; all "
                    "ranks must make their groups in one order"
                )
            time.sleep(pause := min(pause * 1.25, longest))

    # ---- Failures ----

    def _reason_of(self, failure: BaseException) -> bytes:
        kind = type(failure) if isinstance(failure, Error) else AbortedError
        text = str(failure) if isinstance(failure, Exception) else "it was interrupted"
        return (
            f'{kind.__name__} rank {self._rank} cannot join group "{self._name}": '
            f"{text or type(failure).__name__}"
        ).encode(errors="replace")

    def _error_of(self, reason: bytes) -> Error:
        kind, _, text = reason.decode().partition(" ")
        self._heard = error = getattr(_errors, kind, Error)(text)
        assert isinstance(error, Error)
        return error

    def _first_reason(self, keys: list[str]) -> bytes | None:
        """A rank that has only run out of time is not the cause."""
        timed_out = TimedOutError.__name__.encode()
        reasons = [reason for reason in self._store.multi_get(keys) if reason != FINE]
        return min(reasons, key=lambda reason: reason.startswith(timed_out), default=None)

    def _check_failures(self) -> None:
        self._watch()
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + 1e-3 * self._size
        if self._store.check([self._key("failure")]):
            raise self._error_of(self._get(self._key("failure")))

    def _leave(self, failure: BaseException) -> Error | None:
        """Tells the others why, and returns an earlier failure of theirs, if there is one."""
        if self._number == 0:
            return None
        first = None
        # The store may be what has failed.
        with contextlib.suppress(Exception):
            store, own = self._store, self._reason_of(failure)
            accepted, verdict = self._keys_of(0), self._key("verdict")
            present = [key for key in accepted if store.check([key])] if self._rank == 0 else []
            if not store.check([verdict]):
                first = self._first_reason(present)
                store.set(verdict if self._rank == 0 else accepted[self._rank], first or own)
            elif store.check([self._key("failure")]):
                first = self._get(self._key("failure"))
            elif failure is not self._heard:
                store.set(self._key("failure"), own)
            store.add(self._key("left"), 1)
            end = time.monotonic() + GRACE
            while store.add(self._key("left"), 0) < len(present) and time.monotonic() < end:
                time.sleep(0.01)
        if first is None or first.startswith(TimedOutError.__name__.encode()):
            return None
        return self._error_of(first)

    # ---- Agreeing ----

    def _agree(self, reason: bytes, identity: bytes) -> bytes:
        """Returns rank 0's id, which is empty if it has made none."""
        self._deadline = time.monotonic() + self._timeout
        identity = self._announce(reason, identity) if self._rank == 0 else self._accept(reason)
        if (verdict := self._get(self._key("verdict"))) != FINE:
            raise self._error_of(verdict)
        return identity

    def _announce(self, reason: bytes, identity: bytes) -> bytes:
        store = self._store
        self._number = store.add("tutti/attempts", 1)
        announcement = f"{self._number} {self._size} {identity.hex()}".encode()
        accepted, answered = self._keys_of(0), store.add("tutti/answered", 0)

        def have_all_accepted() -> bool:
            nonlocal answered
            for _ in range(store.add("tutti/tickets", 0) - answered):
                answered = store.add("tutti/answered", 1)
                store.set(f"tutti/ticket/{answered}", announcement)
            return store.check(accepted)

        store.set(accepted[0], reason)
        self._await(have_all_accepted, accepted)
        store.set(self._key("verdict"), self._first_reason(accepted) or FINE)
        return identity

    def _accept(self, reason: bytes) -> bytes:
        store = self._store
        ticket = f"tutti/ticket/{store.add('tutti/tickets', 1)}"
        self._await(lambda: store.check([ticket]), [])
        try:
            number, size, identity = self._get(ticket).decode().split(" ")
            self._number = int(number)
        except ValueError:
            raise ConfigError(
                f"rank 0 runs another version of Tutti than rank {self._rank}"
            ) from None
        if int(size) != self._size:
            raise _errors.InvalidError(
                f'group "{self._name}" has {size} ranks on rank 0, and {self._size} on rank '
                f"{self._rank}"
            )
        accepted = self._keys_of(0)
        store.set(accepted[self._rank], reason)
        try:
            self._await(lambda: store.check([self._key("verdict")]), accepted)
        except TimedOutError:
            if first := self._first_reason([key for key in accepted if store.check([key])]):
                raise self._error_of(first) from None
            raise
        return bytes.fromhex(identity)

    # ---- Joining ----

    def _allgather(self, mine: bytes) -> bytes:
        self._round += 1
        keys = self._keys_of(self._round)
        self._store.set(keys[self._rank], mine)
        self._await(lambda: self._store.check(keys), keys)
        everyone = self._store.multi_get(keys)
        if set(map(len, everyone)) != {len(mine)}:
            raise ConfigError("the ranks run different versions of Tutti")
        return b"".join(everyone)

    def _create(self, config: Config, identity: bytes) -> int:
        failures: list[Exception] = []

        def through_store(mine: int, everyone: int, length: int, _: object) -> int:
            try:
                if not failures:
                    gathered = self._allgather(ctypes.string_at(mine, length))
                    ctypes.memmove(everyone, gathered, len(gathered))
            except Exception as failure:
                failures.append(failure)
            return -len(failures)

        team, place = c_void_p(), (self._rank, self._size)
        if identity:
            status = library().tutti_team_create(config, identity, *place, team)
        else:
            callback = ALLGATHER(through_store)
            status = library().tutti_team_create_with(config, callback, None, *place, team)
        if failures:
            raise failures[0]
        check(status)
        return team.value or 0

    def _join(self, config: Config, identity: bytes) -> int:
        joining = Blocking(lambda: self._create(config, identity), discard_team)
        try:
            return joining.result(self._check_failures)
        except BaseException:
            self._given_up = True
            if not identity:
                # A thread that is in the store's code as Python exits would abort the process.
                joining.has_ended(GRACE)
            raise
