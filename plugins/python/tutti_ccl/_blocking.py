"""Lets the caller hear Ctrl-C during a call of the library's that waits for other ranks."""

import _thread
import contextlib
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from ._errors import Error

Result = TypeVar("Result")

# A signal that another thread has caught does not wake a waiter, so it wakes after these seconds.
SIGNAL_DELAY = 0.05


class Blocking(Generic[Result]):
    """The call runs on a thread. Should it end once nobody waits, `discard` gets its result."""

    def __init__(
        self, call: Callable[[], Result], discard: Callable[[Result], object] = lambda _: None
    ) -> None:
        self._call, self._discard = call, discard
        self._results: list[Result] = []
        self._failure: BaseException | None = None
        self._abandoned = False
        self._mutex = threading.Lock()
        # An interrupt can leave an Event or a Thread in disorder, but no bare lock or thread.
        self._running = threading.Lock()
        self._running.acquire()
        self._begun = self._ended = False

    def _run(self) -> None:
        self._begun = True
        try:
            self._results.append(self._call())
        except BaseException as failure:
            self._failure = failure
        with self._mutex:
            self._discard_if_abandoned()
            self._ended = True
        self._running.release()

    def _discard_if_abandoned(self) -> None:
        if self._abandoned and self._results:
            with contextlib.suppress(Error):
                self._discard(self._results.pop())

    def start(self) -> None:
        try:
            _thread.start_new_thread(self._run, ())
        except RuntimeError as refusal:
            self._failure, self._ended = refusal, True
            self._running.release()

    def abandon(self) -> None:
        with self._mutex:
            self._abandoned = True
            self._discard_if_abandoned()

    def resume(self) -> bool:
        """Takes an abandoned call up again. False if it is too late for that."""
        with self._mutex:
            resumed = self._abandoned and self._begun and not self._ended
            if resumed:
                self._abandoned = False
        return resumed

    def has_ended(self, seconds: float) -> bool:
        return self._ended or self._running.acquire(timeout=seconds)

    def result(self, watch: Callable[[], None] = lambda: None, started: bool = False) -> Result:
        """`watch` is called now and then, and may raise."""
        try:
            if not started:
                self.start()
            while not self.has_ended(SIGNAL_DELAY):
                watch()
        except BaseException:
            self.abandon()
            raise
        if self._failure:
            raise self._failure
        return self._results[0]
