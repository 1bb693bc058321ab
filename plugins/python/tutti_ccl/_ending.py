"""How a rank ends: whether it is failing, what it hears of a mismatch, and what its exit runs."""

import atexit
import contextlib
import os
import sys
import threading
from collections.abc import Callable

from ._binding import library
from ._errors import MismatchError

# Each is told whether the program fails. In the order of their first registration.
_hooks: dict[Callable[[bool], None], None] = {}
_watched_pid = 0
_ended_by_exception = False

SURVIVED = "_tutti_survived"
# No errors. Ranks whose data runs out unevenly meet these, and must hear of the mismatch.
ENDS = (GeneratorExit, StopIteration, StopAsyncIteration)


def is_failure(exception: BaseException | None) -> bool:
    if isinstance(exception, SystemExit):
        return exception.code not in (None, 0)
    return not (exception is None or isinstance(exception, ENDS) or hasattr(exception, SURVIVED))


def is_failing() -> bool:
    """Whether the caller runs because of an exception, which is why its calls stop short."""
    return is_failure(sys.exc_info()[1])


def report(error: Exception) -> None:
    print(f"tutti: {error}", file=sys.stderr, flush=True)


def raise_unless_failing(error: Exception) -> None:
    if not is_failing():
        raise error from None
    report(error)


def end_each(ends: list[Callable[[], None]]) -> None:
    """Runs them all, whatever they hear. The first mismatch is raised, and later ones printed."""
    mismatches = []
    for end in ends:
        try:
            end()
        except MismatchError as error:
            mismatches.append(error)
    for later in mismatches[1:]:
        report(later)
    if mismatches:
        raise mismatches[0]


def note_team(leave: Callable[[bool], None]) -> None:
    """The process has made a team, which `leave` ends at the exit."""
    global _watched_pid
    _hooks[leave] = None
    # A program that makes a team in a handler goes on there.
    if (handled := sys.exc_info()[1]) is not None:
        vars(handled)[SURVIVED] = True
    processes = sys.modules.get("multiprocessing")
    if _watched_pid != os.getpid() and processes and processes.parent_process():
        from multiprocessing import util

        _watched_pid = os.getpid()
        util.Finalize(None, _end_child, exitpriority=-100)
        with contextlib.suppress(KeyError, RuntimeError):
            vars(threading)["_register_atexit"](_note_exit_code)


def _note_exit_code() -> None:
    """Newer Pythons end a child only once its exception is gone, but run this while they know."""
    global _ended_by_exception
    frame = sys._getframe().f_back
    while frame and frame.f_globals.get("__name__") != "multiprocessing.process":
        frame = frame.f_back
    _ended_by_exception |= bool(frame and frame.f_locals.get("exitcode"))


def _end_child() -> None:
    """A child of multiprocessing that was forked skips the exit's hooks."""
    global _ended_by_exception
    _ended_by_exception |= is_failing()
    if sys.modules["multiprocessing"].get_start_method(allow_none=True) == "spawn":
        return
    if _other_threads():
        threading.Thread(target=_leave_last, name="tutti-exit", daemon=False).start()
    else:
        _leave_child()


def _other_threads() -> list[threading.Thread]:
    """Those that the exit waits for."""
    others = set(threading.enumerate()) - {threading.current_thread()}
    return [thread for thread in others if not thread.daemon and thread.is_alive()]


def _leave_last() -> None:
    while others := _other_threads():
        others[0].join()
    _leave_child()


def _leave_child() -> None:
    """It ends with `os._exit`, which skips the library's own hook too."""
    try:
        _leave()
    finally:
        library().tutti_before_exit()


# Registered early, it runs late: after the program's own hooks, which may communicate.
@atexit.register
def _leave() -> None:
    uncaught = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    for hook in reversed(list(_hooks)):
        hook(_ended_by_exception or is_failure(uncaught))
