"""Requests, which keep their buffers alive for as long as the library may touch them.

An interrupt may come between any two steps here. The worst that it does is to keep a buffer longer.
"""

import collections
import time
import weakref
from collections.abc import Sequence
from ctypes import c_int, c_size_t, c_void_p
from typing import NamedTuple, TypeAlias

from ._binding import IN_PROGRESS, check, library
from ._blocking import SIGNAL_DELAY
from ._calls import Draft
from ._errors import InvalidError, StateError
from ._ops import Failures, check_call, fold_for, refuse_inside_op

# In seconds, and far longer than a test takes.
POLL_EXTENSION = 0.6


class Run:
    """One start of a request."""

    started = False


# A team's buffers, and any op, of each run that is not known to have ended.
Runs: TypeAlias = dict[Run | None, Sequence[object]]


class Received(NamedTuple):
    """Who sent a message, and how many elements."""

    peer: int
    elements: int


class RequestRef(weakref.ref["Request"]):
    """What is left to free when a request is gone. A __del__ would swallow a Ctrl-C."""

    __slots__ = ("handle", "run", "runs")
    handle: c_void_p
    run: Run | None
    runs: Runs


_unfreed: set[RequestRef] = set()
_dropped: collections.deque[RequestRef] = collections.deque()


def free_dropped(limit: int) -> None:
    """Looks at each in turn. A test would run a message's clock, so it only tries to free them."""
    for _ in range(min(limit, len(_dropped))):
        try:
            ref = _dropped.popleft()
        except IndexError:
            return
        if library().tutti_request_free(ref.handle) < 0:
            _dropped.append(ref)
        else:
            ref.handle.value = None
            ref.runs.pop(ref.run, None)
            _unfreed.discard(ref)


def deadline_after(timeout: float) -> float:
    if not timeout > 0:
        raise InvalidError(f"the timeout must be above 0 seconds, not {timeout}")
    return time.monotonic() + timeout


class Request:
    """A call from `team.post` or `team.persistent`. Dropping it does not stop the call."""

    def __init__(
        self, team: int, runs: Runs, failures: Failures, draft: Draft, persistent: bool
    ) -> None:
        # Two for each one made or started, so that the dropped cannot pile up.
        free_dropped(2)
        self._library = library()
        self._held: Sequence[object] = draft.regions
        self._failures, self._timeout = failures, draft.call.timeout
        self._persistent, self._started = persistent, False
        self._collective, self._is_message = draft.collective, draft.is_message
        self._handle, self._next_extension = c_void_p(), 0.0
        self._ref = ref = RequestRef(self, _dropped.append)
        ref.handle, ref.run, ref.runs = self._handle, None, runs
        _unfreed.add(ref)
        if draft.user_op is not None:
            fold = fold_for(draft.user_op, draft.regions[0], failures)
            self._held, draft.call.op = (draft.regions, fold), fold.handle
        status = self._library.tutti_request_create(team, draft.call, self._handle)
        check_call(status, self._failures)
        self._library.tutti_request_set_site(self._handle, draft.site)

    def __reduce__(self) -> str:
        raise TypeError("a request cannot be copied or pickled")

    def start(self) -> None:
        """Runs a persistent request, whose last run must have ended."""
        refuse_inside_op()
        if self._persistent:
            free_dropped(2)
        elif self._started:
            raise StateError("only a request from team.persistent can be started again")
        self._started = True
        ref, run = self._ref, Run()
        ref.runs[run] = self._held
        if (status := self._library.tutti_request_start(self._handle)) < 0:
            ref.runs.pop(run, None)
            check_call(status, self._failures)
        ref.runs.pop(ref.run, None)
        ref.run, run.started = run, True
        if self._timeout:
            # Or else an earlier collective could time out first, by the team's timeout.
            self._library.tutti_request_extend(self._handle, self._timeout)

    def test(self) -> bool:
        """Advances the process's calls. True if this one has ended; raises if it has failed."""
        refuse_inside_op()
        return self._ended(self._ref.run, self._library.tutti_request_test(self._handle))

    def wait(self, timeout: float | None = None) -> None:
        """The request still runs after Ctrl-C, and after the TimedOutError of this `timeout`.

        That is in seconds, and holds even if the team's or the call's own is shorter.
        """
        refuse_inside_op()
        if timeout is None:
            while not self._wait_for(SIGNAL_DELAY):
                pass
        else:
            self._wait_until(deadline_after(timeout))

    def _wait_for(self, seconds: float) -> bool:
        run = self._ref.run
        return self._ended(run, self._library.tutti_request_wait_for(self._handle, seconds))

    def _extend(self, deadline: float) -> None:
        self._library.tutti_request_extend(self._handle, max(deadline - time.monotonic(), 0))

    def _wait_until(self, deadline: float) -> None:
        self._extend(deadline)
        while not self._wait_for(min(max(deadline - time.monotonic(), 0), SIGNAL_DELAY)):
            if time.monotonic() >= deadline:
                self._diagnose()

    def _diagnose(self) -> None:
        """Raises TimedOutError with who is absent, unless the request has ended."""
        check_call(self._library.tutti_request_diagnose(self._handle), self._failures)

    def _poll(self) -> bool:
        """A test for which a message does not time out.

        Its clock does run between extensions: only one that stalls hears that its peer has left.
        """
        if self._is_message and time.monotonic() >= self._next_extension:
            self._next_extension = time.monotonic() + POLL_EXTENSION / 2
            self._library.tutti_request_extend(self._handle, POLL_EXTENSION)
        return self.test()

    def received(self) -> Received:
        """Of a recv that has ended."""
        peer, elements = c_int(), c_size_t()
        check(self._library.tutti_request_received(self._handle, peer, elements))
        return Received(peer.value, elements.value)

    def _ended(self, run: Run | None, status: int) -> bool:
        if status == IN_PROGRESS:
            return False
        self._ref.runs.pop(run, None)
        if not self._persistent:
            self._held = ()
        check_call(status, self._failures)
        return True
