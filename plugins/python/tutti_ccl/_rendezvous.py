"""Makes a team of the ranks that share a framework's store, and tells all of any one's failure.

A store may hold what earlier groups of the same name have left, failed attempts too. So nobody
reads a fixed key: each rank draws a ticket that was never drawn before, and rank 0 answers every
ticket with the number of a new attempt, until all ranks have accepted. Its verdict is a public id,
at which they then meet. A rank that has failed beforehand still comes, and accepts with its reason.
A rank of another job knows that by the answer to its ticket, and leaves the attempt alone.

Anybody may read and write a store. It holds no secret, and what it says can only fail an attempt.
"""

import contextlib
import math
import re
import time
from collections.abc import Callable
from ctypes import c_void_p
from typing import Protocol

from . import _errors, _job_name, _routes
from ._binding import (
    Config,
    Settings,
    check,
    discard_team,
    is_public_id,
    library,
    make_config,
    make_public_id,
)
from ._blocking import Blocking
from ._errors import AbortedError, ConfigError, Error, TimedOutError

MOST_NAMED = 16
LONGEST_NAME = 63
# The store may end with rank 0, which gives the others these seconds to read of a failure.
GRACE = 2.0
FINE = b"fine "
KINDS = {kind.__name__: kind for kind in _errors.BY_STATUS.values()}


class Store(Protocol):
    def set(self, key: str, value: bytes, /) -> None: ...
    def add(self, key: str, amount: int, /) -> int: ...
    def check(self, keys: list[str], /) -> bool: ...
    def multi_get(self, keys: list[str], /) -> list[bytes]: ...


class Rendezvous:
    """`name` is the team's, and `title` what errors call it. `watch` is called during every wait,
    and may raise.
    """

    def __init__(
        self,
        store: Store,
        rank: int,
        size: int,
        timeout: float,
        name: str,
        watch: Callable[[], None] = lambda: None,
        title: str | None = None,
    ) -> None:
        self._title = title or f'group "{name}"'
        self._store, self._rank, self._size = store, rank, size
        self._timeout, self._name, self._watch = timeout, name, watch
        self._deadline = self._next_look = 0.0
        self._number = 0
        self.job = _job_name.UNKNOWN  # this rank's name for it, until it has heard rank 0's
        self._heard: BaseException | None = None

    def make_team(
        self,
        prepare: Callable[[], bytes],
        settings: Settings,
        store_host: str | None,
        configure: Callable[[Config], None] = lambda _: None,
    ) -> int:
        """Returns the team's handle. `prepare` returns the job's name, and all hear if it fails."""
        identity = b""
        try:
            try:
                self.job, route = prepare(), _routes.describe(store_host)
            except Exception as failure:
                with contextlib.suppress(Exception):
                    self._agree(self._reason_of(failure))
                raise
            routes = self._agree(FINE + route)
            settings = {**settings, "job": _job_name.setting(self._name, self.job)}
            config = make_config(self._name[:LONGEST_NAME], None, settings)
            configure(config)
            if self._rank == 0:
                identity = make_public_id(config, _routes.choose(routes))
                self._store.set(self._key("verdict"), FINE + identity)
            return self._join(config, identity or self._announced_id())
        except BaseException as failure:
            self._leave(failure)
            raise
        finally:
            if identity:
                library().tutti_id_destroy(identity)

    # ---- Keys and waits ----

    def _key(self, what: object) -> str:
        return f"tutti/{self._number}/{what}"

    def _acceptances(self) -> list[str]:
        return [self._key(rank) for rank in range(self._size)]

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
            if time.monotonic() >= self._deadline:
                raise self._timed_out(
                    f"{self._absent_from(keys)} did not come; all ranks must make their groups in "
                    "one order"
                )
            time.sleep(pause := min(pause * 1.25, longest))

    # ---- Failures ----

    def _timed_out(self, cause: str) -> TimedOutError:
        return TimedOutError(
            f"joining {self._title} timed out on rank {self._rank} after "
            f"{self._timeout * 1000:.0f} ms: {cause}"
        )

    def _reason_of(self, failure: BaseException) -> bytes:
        if failure is self._heard:
            return f"{type(failure).__name__} {failure}".encode()
        kind = type(failure) if isinstance(failure, Error) else AbortedError
        text = str(failure) if isinstance(failure, Exception) else "it was interrupted"
        return (
            f"{kind.__name__} rank {self._rank} cannot join {self._title}: "
            f"{text or type(failure).__name__}"
        ).encode(errors="replace")

    def _error_of(self, reason: bytes) -> Error:
        kind, _, text = reason.decode(errors="replace").partition(" ")
        shown = "".join(char if char.isprintable() or char == "\n" else " " for char in text)
        self._heard = error = KINDS.get(kind, Error)(shown)
        return error

    def _check_reasons(self, acceptances: list[bytes]) -> None:
        """A rank that has only run out of time is not the cause."""
        timed_out = TimedOutError.__name__.encode()
        if reasons := [reason for reason in acceptances if not reason.startswith(FINE)]:
            raise self._error_of(min(reasons, key=lambda reason: reason.startswith(timed_out)))

    def _leave(self, failure: BaseException) -> None:
        """Tells the others why, wherever they may be waiting."""
        if self._number == 0:
            return
        # The store may be what has failed.
        with contextlib.suppress(Exception):
            store, own, keys = self._store, self._reason_of(failure), self._acceptances()
            if not store.check([self._key("verdict")]):
                store.set(keys[self._rank] if self._rank else self._key("verdict"), own)
            if not store.check([self._key("failure")]):
                store.set(self._key("failure"), own)
            present = sum(store.check([key]) for key in keys) if self._rank == 0 else 0
            store.add(self._key("left"), 1)
            end = time.monotonic() + GRACE
            while store.add(self._key("left"), 0) < present and time.monotonic() < end:
                time.sleep(0.01)

    # ---- Agreeing ----

    def _agree(self, acceptance: bytes) -> list[bytes]:
        """Rank 0 gets every rank's route, and has yet to give its verdict."""
        self._deadline = time.monotonic() + self._timeout
        is_ready = self._announce() if self._rank == 0 else self._await_announcement()
        store, keys = self._store, self._acceptances()
        store.set(keys[self._rank], acceptance)
        try:
            self._await(is_ready, keys)
        except TimedOutError:
            self._check_reasons(store.multi_get([key for key in keys if store.check([key])]))
            raise
        acceptances = store.multi_get(keys) if self._rank == 0 else []
        self._check_reasons(acceptances)
        return [each.removeprefix(FINE) for each in acceptances]

    def _announce(self) -> Callable[[], bool]:
        store = self._store
        self._number = store.add("tutti/attempts", 1)
        keys, answered = self._acceptances(), store.add("tutti/answered", 0)
        answer = b"%d %d %s" % (self._number, self._size, self.job)

        def have_all_accepted() -> bool:
            nonlocal answered
            for _ in range(min(store.add("tutti/tickets", 0) - answered, self._size)):
                answered = store.add("tutti/answered", 1)
                store.set(f"tutti/ticket/{answered}", answer)
            return store.check(keys)

        return have_all_accepted

    def _await_announcement(self) -> Callable[[], bool]:
        store = self._store
        ticket = f"tutti/ticket/{store.add('tutti/tickets', 1)}"
        self._await(lambda: store.check([ticket]), [])
        if not (answer := re.fullmatch(rb"(?s)(\d{1,18}) (\d{1,18}) (.*)", self._get(ticket))):
            raise ConfigError(f"rank 0 runs another version of Tutti than rank {self._rank}")
        try:
            _job_name.compare(self.job, answer[3])
        except ConfigError as refusal:
            raise self._error_of(self._reason_of(refusal)) from None
        self._number, size, self.job = int(answer[1]), int(answer[2]), answer[3]
        if size != self._size:
            raise _errors.InvalidError(
                f"{self._title} has {size} ranks on rank 0, and {self._size} on rank {self._rank}"
            )
        return lambda: store.check([self._key("verdict")])

    def _announced_id(self) -> bytes:
        verdict = self._get(self._key("verdict"))
        self._check_reasons([verdict])
        if not is_public_id(identity := verdict.removeprefix(FINE)):
            raise ConfigError(
                "the store holds no public id: rank 0 runs another version of Tutti, or something "
                "else has written there"
            )
        return identity

    # ---- Joining ----

    def _failure_of_another(self, patience: float = 0) -> Error | None:
        end = time.monotonic() + patience
        while not self._store.check([self._key("failure")]):
            if time.monotonic() >= end:
                return None
            time.sleep(0.02)
        return self._error_of(self._get(self._key("failure")))

    def _watch_joining(self) -> None:
        self._watch()
        if time.monotonic() >= self._next_look:
            # The store may end with a rank that has its team already, and is then left alone.
            failure, self._next_look = None, math.inf
            with contextlib.suppress(Exception):
                failure = self._failure_of_another()
                self._next_look = time.monotonic() + 1e-3 * self._size
            if failure:
                raise failure
        if time.monotonic() >= self._deadline:
            raise TimedOutError("TUTTI_TIMEOUT would allow longer")

    def _join(self, config: Config, identity: bytes) -> int:
        def create() -> int:
            team = c_void_p()
            check(library().tutti_team_create(config, identity, self._rank, self._size, team))
            return team.value or 0

        # The library's own timeout knows more, and so comes first.
        self._deadline = time.monotonic() + self._timeout + GRACE
        try:
            return Blocking(create, discard_team).result(self._watch_joining)
        except Error as failure:
            if failure is self._heard:
                raise
            raise self._cause_of(failure) from None

    def _cause_of(self, failure: Error) -> Error:
        """The library takes a rank that cannot reach rank 0 for absent. That rank knows better."""
        is_cut_off = re.search(f"rank {self._rank} (cannot|could not) reach", str(failure))
        misses_others = isinstance(failure, TimedOutError) and not is_cut_off
        with contextlib.suppress(Exception):
            first = self._failure_of_another(GRACE if misses_others else 0)
            if first and str(failure) not in str(first):
                return first
        if misses_others:
            return self._timed_out(
                "all ranks came to the store, but not all reached rank 0; check that they still "
                f"run, and set TUTTI_IFACE to a network that all hosts share ({failure})"
            )
        return failure
