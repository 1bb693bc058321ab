"""Teams: the ways into one and out of it."""

import atexit
import contextlib
import ctypes
import os
import threading
from collections.abc import Callable, Mapping
from ctypes import c_char_p, c_void_p
from typing import Any, TypeAlias

from . import _shared
from ._binding import ID_BYTES, MEMORY_AUTO, MEMORY_HOST, Config, check, library, to_int, to_text
from ._calls import Calls, Draft
from ._errors import Error, InvalidError, StateError
from ._request import Received, Request, reap_dropped

Path: TypeAlias = str | os.PathLike[str]
Settings: TypeAlias = Mapping[str, object]

# In the order of their making. A team lasts until it is destroyed, since its peers count on it.
_teams: dict["Team", int] = {}


class Requests(Calls[Request, Request]):
    """A team's calls, each returning a request."""

    def __init__(self, team: "Team", persistent: bool) -> None:
        self.rank, self.size = team.rank, team.size
        self._team, self._persistent = team, persistent

    def _submit(self, draft: Draft) -> Request:
        request = self._team._request(draft, self._persistent)
        if not self._persistent:
            request.start()
        return request


class Team(Calls[None, Received]):
    """Ranks that call collectives together. It comes from init, create_team, split or shrink.

    Its calls block. Those of `post` return a running request, and those of `persistent` a request
    to start any number of times. Leaving a `with` block destroys it.
    """

    def __init__(self, handle: c_void_p) -> None:
        if not isinstance(handle, c_void_p) or not handle.value:
            raise TypeError("a team comes from init, create_team, split or shrink")
        self.rank = library().tutti_team_rank(handle)
        self.size = library().tutti_team_size(handle)
        # Ranks must declare their collectives' memory alike, and a peer in C may declare none.
        self._peers_declare_host = False
        self.post = Requests(self, persistent=False)
        self.persistent = Requests(self, persistent=True)
        _teams[self] = handle.value

    def __repr__(self) -> str:
        return f"<tutti_ccl.Team: rank {self.rank} of {self.size}>"

    def __enter__(self) -> "Team":
        return self

    def __exit__(self, *exception: object) -> None:
        self.destroy()

    def _handle(self) -> int:
        if (handle := _teams.get(self)) is None:
            raise StateError("the team has been destroyed or finalized")
        return handle

    def _request(self, draft: Draft, persistent: bool) -> Request:
        declared = self._peers_declare_host or draft.collective in ("send", "recv")
        draft.call.memory = MEMORY_HOST if declared else MEMORY_AUTO
        return Request(self._handle(), draft, persistent)

    def _submit(self, draft: Draft) -> Received | None:  # type: ignore[override]
        request = self._request(draft, persistent=False)
        try:
            request.start()
            request.wait()
        except Error:
            raise
        except BaseException:
            # The caller has no request to wait for, and takes its buffers to be its own again.
            self._abort_quietly()
            raise
        return request.received() if draft.collective == "recv" else None

    def allocate(self, nbytes: int) -> memoryview:
        """Collective. Zeroed bytes that the ranks of a host share, freed with their last view."""
        return _shared.allocate(self._handle(), nbytes)

    def zeros(self, shape: _shared.Shape, dtype: Any = "float32") -> Any:
        """Collective. A NumPy array in such bytes, or a tensor if the dtype is PyTorch's."""
        return _shared.zeros(self.allocate, shape, dtype)

    def split(self, color: int | None, key: int = 0) -> "Team | None":
        """Collective. Ranks of one color form a team, ordered by key; a color of None gets None."""
        place = -1 if color is None else to_int("color", color), to_int("key", key)
        handle = self._handle()
        return _form(lambda part: library().tutti_team_split(handle, *place, part), self)

    def shrink(self) -> "Team":
        """Collective over the ranks that are left. The old team must still be destroyed."""
        handle = self._handle()
        return _formed(lambda survivors: library().tutti_team_shrink(handle, survivors))

    def synchronize(self) -> None:
        """Local: waits until none of the team's requests runs. After Ctrl-C they still do."""
        handle = self._handle()
        _form(lambda _: library().tutti_team_synchronize(handle))
        reap_dropped()

    def abort(self) -> None:
        """From any thread: every rank's calls on the team end with AbortedError."""
        check(library().tutti_team_abort(self._handle()))

    def _abort_quietly(self) -> None:
        with contextlib.suppress(Error):
            self.abort()

    def destroy(self) -> None:
        """Local, and harmless when repeated. Requests that still run end with AbortedError."""
        if (handle := _teams.pop(self, None)) is None:
            return
        if handle == library().tutti_world():
            check(library().tutti_finalize())
        else:
            check(library().tutti_team_destroy(handle))
        reap_dropped()


def _form(make: Callable[[c_void_p], int], parent: Team | None = None) -> Team | None:
    """`make` waits for the other ranks, so it gets a thread, and the caller hears Ctrl-C."""
    outcome: list[Team | Error | None] = []
    ended, abandoned = threading.Event(), threading.Event()

    def discard() -> None:
        if ended.is_set() and abandoned.is_set() and isinstance(outcome[0], Team):
            outcome[0].destroy()

    def join() -> None:
        handle = c_void_p()
        try:
            check(make(handle))
            outcome.append(Team(handle) if handle else None)
        except Error as error:
            outcome.append(error)
        ended.set()
        discard()

    library()
    thread = threading.Thread(target=join, name="tutti-join", daemon=True)
    try:
        thread.start()
        ended.wait()
    except BaseException:
        abandoned.set()
        discard()
        if parent:
            parent._abort_quietly()
        raise
    thread.join()
    if isinstance(outcome[0], Error):
        raise outcome[0]
    return outcome[0]


def _formed(make: Callable[[c_void_p], int]) -> Team:
    team = _form(make)
    assert team is not None
    return team


def _config(name: str | None, file: Path | None, settings: Settings | None) -> Config:
    lines = [to_text(os.fsencode(f"{key}={value}")) for key, value in (settings or {}).items()]
    return Config(
        ctypes.sizeof(Config),
        None if name is None else to_text(name.encode()),
        None if file is None else to_text(os.fsencode(file)),
        (c_char_p * (len(lines) + 1))(*lines),
    )


def init(
    *, name: str | None = None, file: Path | None = None, settings: Settings | None = None
) -> Team:
    """Joins the launcher's job, or makes a job of one rank, and returns its team: the world.

    `settings` is as in {"timeout": "5s"}, and `file` is a libconfig file.
    """
    config = _config(name, file, settings)

    def make(handle: c_void_p) -> int:
        status: int = library().tutti_init(config)
        handle.value = library().tutti_world()
        return status

    return _formed(make)


def world() -> Team | None:
    """None before init and after finalize."""
    handle = library().tutti_world()
    return next((team for team, own in _teams.copy().items() if own == handle), None)


def finalize() -> None:
    """Destroys the world; init may follow again."""
    if (team := world()) is None:
        raise StateError("finalize was called with no init before it")
    team.destroy()


def create_id() -> bytes:
    """On rank 0: bytes to hand to the other ranks by any means. They serve one team."""
    made = ctypes.create_string_buffer(ID_BYTES)
    check(library().tutti_id_create(made))
    return made.raw


def create_team(
    id: bytes,
    rank: int,
    size: int,
    *,
    name: str | None = None,
    file: Path | None = None,
    settings: Settings | None = None,
) -> Team:
    """Joins the team of an id. It needs no init."""
    plain = bytes(memoryview(id))
    if len(plain) != ID_BYTES:
        raise InvalidError(f"an id has {ID_BYTES} bytes, not {len(plain)}")
    arguments = _config(name, file, settings), plain, to_int("rank", rank), to_int("size", size)
    return _formed(lambda team: library().tutti_team_create(*arguments, team))


def write_trace(folder: Path | None = None) -> None:
    """Writes this process's flight recorders for `tutti trace`, by default to TUTTI_TRACE_DIR."""
    check(library().tutti_trace_write(None if folder is None else to_text(os.fsencode(folder))))


def version() -> str:
    """The library's."""
    return str(library().tutti_version().decode())


@atexit.register
def _leave() -> None:
    """The interpreter is about to free buffers that running requests point into."""
    for team in reversed(_teams.copy()):
        # A forked child's teams are its parent's.
        with contextlib.suppress(Error):
            team.destroy()
