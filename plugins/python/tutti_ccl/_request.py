"""Requests, which keep their buffers alive for as long as the library may touch them."""

import collections
from ctypes import c_int, c_size_t, c_void_p
from typing import NamedTuple

from ._binding import IN_PROGRESS, check, library
from ._buffers import Region
from ._calls import Draft
from ._errors import StateError

# Python runs its signal handlers only between calls, so a wait returns after this many seconds.
SIGNAL_DELAY = 0.05

# Running requests that the program has dropped. A deque, since __del__ may run on any thread.
_dropped: collections.deque[tuple[c_void_p, list[Region]]] = collections.deque()


class Received(NamedTuple):
    """Who sent a message, and how many elements."""

    peer: int
    elements: int


def reap_dropped(limit: int | None = None) -> None:
    """Frees those that have ended, looking at each in turn."""
    for _ in range(len(_dropped) if limit is None else min(limit, len(_dropped))):
        try:
            handle, regions = _dropped.popleft()
        except IndexError:
            return
        if library().tutti_request_test(handle) == IN_PROGRESS:
            _dropped.append((handle, regions))
        else:
            library().tutti_request_free(handle)


class Request:
    """A call from `team.post` or `team.persistent`. Dropping it does not stop the call."""

    # An interrupt can end __init__ at any line, and __del__ still runs.
    _handle = c_void_p()

    def __init__(self, team: int, draft: Draft, persistent: bool) -> None:
        self._library = library()
        self._regions = draft.regions
        self._persistent, self._started = persistent, False
        self._handle = c_void_p()
        check(self._library.tutti_request_create(team, draft.call, self._handle))

    def __del__(self) -> None:
        if self._handle and self._library.tutti_request_free(self._handle) < 0:
            _dropped.append((self._handle, self._regions))

    def __reduce__(self) -> str:
        raise TypeError("a request cannot be copied or pickled")

    def start(self) -> None:
        """Runs a persistent request, whose last run must have ended."""
        if self._started and not self._persistent:
            raise StateError("only a request from team.persistent can be started again")
        self._started = True
        # Two for each one started, so that the dropped cannot pile up.
        reap_dropped(2)
        check(self._library.tutti_request_start(self._handle))

    def test(self) -> bool:
        """Advances the process's calls. True if this one has ended; raises if it has failed."""
        return self._ended(self._library.tutti_request_test(self._handle))

    def wait(self) -> None:
        """After an exception from a signal handler, such as Ctrl-C's, the request still runs."""
        while not self._ended(self._library.tutti_request_wait_for(self._handle, SIGNAL_DELAY)):
            pass

    def received(self) -> Received:
        """Of a recv that has ended."""
        peer, elements = c_int(), c_size_t()
        check(self._library.tutti_request_received(self._handle, peer, elements))
        return Received(peer.value, elements.value)

    def _ended(self, status: int) -> bool:
        if status == IN_PROGRESS:
            return False
        try:
            check(status)
        finally:
            if not self._persistent:
                self._regions = []
        return True
