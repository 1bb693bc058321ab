"""One exception for each of tutti.h's errors."""


class Error(RuntimeError):
    """Its text says what happened, to which ranks, and what to do."""


class InvalidError(Error, ValueError):
    """A bad argument. Nothing was sent, and the team is as it was."""


class UnsupportedError(Error):
    """No component can do it."""


class StateError(Error):
    """Not now: the team is gone, or the request still runs."""


class NoMemoryError(Error, MemoryError):
    """The library ran out of memory."""


class ConfigError(Error):
    """A bad setting, or ranks whose settings disagree."""


class MismatchError(Error):
    """Ranks made unlike calls, or a message outgrew its receive."""


class PeerLostError(Error):
    """A rank died or left."""


class TimedOutError(Error, TimeoutError):
    """A call outlasted its timeout."""


class AbortedError(Error):
    """A rank aborted the team."""


class SystemCallError(Error):
    """The operating system or a network library refused."""


BY_STATUS: dict[int, type[Error]] = {
    -1: InvalidError,
    -2: UnsupportedError,
    -3: StateError,
    -4: NoMemoryError,
    -5: ConfigError,
    -6: MismatchError,
    -7: PeerLostError,
    -8: TimedOutError,
    -9: AbortedError,
    -10: SystemCallError,
}
