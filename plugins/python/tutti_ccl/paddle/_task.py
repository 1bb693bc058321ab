"""A call until its results are in the tensors, and the order among a group's calls."""

import collections
import contextlib
import datetime
import itertools
import threading
import time

from .. import Error, Request, Team
from .._blocking import SIGNAL_DELAY
from .._request import deadline_after
from ._packing import Packer

# How many strided receives a collective other than a barrier looks at.
RECEIVES_SEEN = 16
# Behind more running collectives than this, an input counts as one that they write.
OUTPUTS_KEPT = 256


class Task:
    """What a call returns. Its request is a persistent one, which is started once."""

    def __init__(self, backlog: "Backlog", request: Request, packer: Packer) -> None:
        self._backlog, self._is_message = backlog, request._is_message
        self._request: Request | None = request  # None once it is delivered
        self._packer = packer
        self._started = False
        self._number = 0  # among the group's collectives, from 1
        self._failure: Error | None = None
        self._delivery = threading.Lock()

    def _start(self) -> None:
        if self._started or self._request is None:
            return
        try:
            self._packer.copy_in()
            self._request.start()
        except Error as error:
            self._failure, self._request = error, None
        except BaseException:
            # Nobody can tell whether the call has started.
            self._backlog.team._abort_quietly()
            raise
        finally:
            self._started = True

    def _run_for(self, seconds: float) -> bool:
        """Waits that long at most for a task that has started. True once it is delivered."""
        if (request := self._request) is None:
            return True
        try:
            if not (request._poll() if seconds == 0 else request._wait_for(seconds)):
                return False
        except Error as error:
            self._failure = error
        if not self._is_message:
            self._backlog.deliver_receives(everything=request._collective == "barrier")
        with self._delivery:
            if self._request and not self._failure:
                self._packer.copy_back()
            self._request, self._packer = None, Packer()
        # Should two threads race here, the count is only too low.
        self._backlog.delivered = max(self._backlog.delivered, self._number)
        return True

    def _advance(self, seconds: float) -> bool:
        if not self._started:
            self._backlog.advance(seconds)
            return self._started and self._advance(0)
        if self._run_for(seconds) and self._failure:
            raise self._failure
        return self._request is None

    def is_completed(self) -> bool:
        """Advances the call, and raises if it has failed."""
        return self._advance(0)

    def wait(self, timeout: datetime.timedelta | float | None = None) -> bool:
        """Once it returns, the results are in the tensors.

        A timeout other than 0 holds whatever the group's is. The call goes on after it.
        """
        seconds = timeout.total_seconds() if isinstance(timeout, datetime.timedelta) else timeout
        if seconds:
            self._wait_until(deadline_after(seconds))
        while not self._advance(SIGNAL_DELAY):
            pass
        return True

    def _wait_until(self, deadline: float) -> None:
        extended = None
        while True:
            # A team's collectives share a clock, so the newest is extended for them all.
            last = self if self._is_message else self._backlog.newest
            if last is not extended and last and (request := last._request):
                request._extend(deadline)
                extended = last
            if self._advance(min(max(deadline - time.monotonic(), 1e-6), SIGNAL_DELAY)):
                return
            running = self if self._started else self._backlog.newest
            if time.monotonic() >= deadline and running and (request := running._request):
                request._diagnose()

    synchronize = wait


class Backlog:
    """Keeps a group's collectives in order around the copies that are made for them.

    An input is copied at the call, unless an earlier task has yet to write it. A task starts once
    the one before it is delivered, if that one copies its results back or this one still has to
    copy its inputs. Whoever waits for such a task sees to that, and otherwise a thread does.
    """

    def __init__(self, team: Team) -> None:
        self.team = team
        self.newest: Task | None = None
        self._submitted = self.delivered = 0
        self._outputs: collections.deque[list[range]] = collections.deque(maxlen=OUTPUTS_KEPT)
        self._lock = threading.Lock()
        self._deferred: collections.deque[Task] = collections.deque()
        self._receives: collections.deque[Task] = collections.deque()  # with a copy back
        self._served = False

    def submit(self, request: Request, packer: Packer, sync_op: bool) -> Task:
        task = Task(self, request, packer)
        if task._is_message:
            task._start()
            if packer.copies_back:
                self._poll_receives(2)
                self._receives.append(task)
        else:
            with self._lock:
                packer.copy_in_early(self._is_pending)
                task._number = self._submitted + 1
                self._outputs.append(packer.outputs)
                self._submitted = task._number
                self._deferred.append(task)
                self._start_due()
        if task._failure:
            raise task._failure
        if sync_op:
            task.wait()
        elif not task._started:
            self._start_thread()
        return task

    def _is_pending(self, span: range) -> bool:
        """Whether a collective that is not yet delivered may write there."""
        running = self._submitted - self.delivered
        return running > OUTPUTS_KEPT or any(
            output.start < span.stop and span.start < output.stop
            for outputs in itertools.islice(reversed(self._outputs), running)
            for output in outputs
        )

    def _may_start(self, task: Task) -> bool:
        if (newest := self.newest) is None or newest._request is None or newest is task:
            return True
        return not (newest._packer.copies_back or task._packer.copies_in)

    def _start_due(self) -> None:
        while self._deferred and self._may_start(task := self._deferred[0]):
            task._start()
            self.newest = task
            self._deferred.popleft()

    def advance(self, seconds: float) -> None:
        if self.newest:
            self.newest._run_for(seconds)
        with self._lock:
            self._start_due()

    def await_turn(self) -> None:
        """For a call that is made on the team itself."""
        while self._deferred:
            self.advance(SIGNAL_DELAY)

    def _start_thread(self) -> None:
        # Python starts no thread during its exit.
        with self._lock, contextlib.suppress(RuntimeError):
            if not self._served:
                threading.Thread(target=self._serve, name="tutti-backlog", daemon=True).start()
                self._served = True

    def _serve(self) -> None:
        while True:
            self.await_turn()
            with self._lock:
                if not self._deferred:
                    self._served = False
                    return

    def deliver_receives(self, everything: bool) -> None:
        """Those whose messages have come."""
        if self._receives:
            self._poll_receives(len(self._receives) if everything else RECEIVES_SEEN)

    def _poll_receives(self, limit: int) -> None:
        with contextlib.suppress(IndexError):
            for _ in range(min(limit, len(self._receives))):
                if not (task := self._receives.popleft())._run_for(0):
                    self._receives.append(task)
