"""Teams: the ways into one and out of it."""

import contextlib
import ctypes
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_void_p
from typing import Any

from . import _ending, _shared, _terms
from ._binding import (
    ID_BYTES,
    MEMORY_AUTO,
    MEMORY_HOST,
    Path,
    Settings,
    check,
    discard_team,
    is_public_id,
    library,
    make_config,
    make_public_id,
    to_int,
    to_text,
)
from ._blocking import Blocking
from ._calls import Calls, Draft
from ._errors import Error, InvalidError, MismatchError, StateError
from ._ops import Failures, check_call, refuse_inside_op
from ._request import Received, Request, Runs

# By handle, in the order of their making. A team lasts until it is destroyed, since its peers count
# on it.
_teams: dict[int, "Team"] = {}
# tutti_finalize takes no handle, so no other world may come between the check and the call.
_finalizing = threading.RLock()
# The latest init or join, by its arguments. It cannot be stopped, so the next may take it up.
_resumable: dict[str, Blocking[int | None]] = {}


def _forget_parent() -> None:
    global _finalizing
    _finalizing = threading.RLock()
    _resumable.clear()


os.register_at_fork(after_in_child=_forget_parent)


class Requests(Calls[Request, Request]):
    """A team's calls, each returning a request."""

    def __init__(self, team: "Team", persistent: bool) -> None:
        self.rank, self.size, self._terms = team.rank, team.size, team._terms
        self._team, self._persistent = team, persistent

    def _submit(self, draft: Draft) -> Request:
        request = self._team._request(draft, self._persistent)
        if not self._persistent:
            request.start()
        return request


class Team(Calls[None, Received]):
    """Ranks that call collectives together. It comes from init, create_team, join or another team.

    Its calls block. Those of `post` return a running request, and those of `persistent` a request
    to start any number of times. Leaving a `with` block destroys it.
    """

    def __init__(self, handle: c_void_p) -> None:
        if not isinstance(handle, c_void_p) or not handle.value:
            raise TypeError("a team comes from init, create_team, join or another team")
        self.rank = library().tutti_team_rank(handle)
        self.size = library().tutti_team_size(handle)
        self._own_handle, self._pid = handle.value, os.getpid()
        self._runs: Runs = {}
        self._failures: Failures = []
        # Ranks must declare their collectives' memory alike, and a peer in C may declare none.
        self._peers_declare_host = False
        # A framework's group may hold back collectives that must reach the team first.
        self._await_turn: Callable[[], None] = lambda: None
        self._describe(_terms.OWN)
        _ending.note_team(_leave)
        _teams[handle.value] = self

    def _describe(
        self, terms: _terms.Terms, title: str | None = None, ranks: Sequence[int] | None = None
    ) -> None:
        """A framework does this again, in its own words."""
        terms.describe(self._own_handle, title, ranks)
        self._terms = terms
        self.post = Requests(self, persistent=False)
        self.persistent = Requests(self, persistent=True)

    def __repr__(self) -> str:
        return f"<tutti_ccl.Team: rank {self.rank} of {self.size}>"

    def __enter__(self) -> "Team":
        return self

    def __exit__(self, *exception: object) -> None:
        self.destroy()

    def _handle(self) -> int:
        refuse_inside_op()
        if _teams.get(self._own_handle) is not self:
            raise StateError("the team has been destroyed or finalized")
        return self._own_handle

    def _request(self, draft: Draft, persistent: bool) -> Request:
        declared = self._peers_declare_host or draft.is_message
        draft.call.memory = MEMORY_HOST if declared else MEMORY_AUTO
        if not (draft.is_message or persistent):
            self._await_turn()
        return Request(self._handle(), self._runs, self._failures, draft, persistent)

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
            with contextlib.suppress(Error):
                request.wait()
            raise
        return request.received() if draft.collective == "recv" else None

    @contextlib.contextmanager
    def _aborted_if_interrupted(self) -> Iterator[int]:
        """The peers cannot finish a call that this rank has left."""
        try:
            yield self._handle()
        except Error:
            raise
        except BaseException:
            self._abort_quietly()
            raise

    def _begin(self, name: str) -> None:
        """For a collective that has no request."""
        self._await_turn()
        check(library().tutti_team_set_next_site(self._handle(), self._terms.locate(name)[1]))

    def allocate(self, nbytes: int) -> memoryview:
        """Collective. Zeroed bytes that the ranks of a host share, freed with their last view."""
        self._begin("allocate")
        return _shared.allocate(self._handle(), nbytes)

    def zeros(self, shape: _shared.Shape, dtype: Any = "float32") -> Any:
        """Collective. A NumPy array in such bytes, or a tensor if the dtype is PyTorch's."""
        return _shared.zeros(self.allocate, shape, dtype)

    def split(self, color: int | None, key: int = 0) -> "Team | None":
        """Collective. Ranks of one color form a team, ordered by key; a color of None gets None."""
        place = -1 if color is None else to_int("color", color), to_int("key", key)
        self._begin("split")
        with self._aborted_if_interrupted() as handle:
            return _form(lambda part: library().tutti_team_split(handle, *place, part))

    def shrink(self) -> "Team":
        """Collective over the ranks that are left. The old team must still be destroyed."""
        with self._aborted_if_interrupted() as handle:
            return _formed(lambda survivors: library().tutti_team_shrink(handle, survivors))

    def grow(self, id: bytes | None, newcomers: int) -> "Team":
        """Collective. A new team with that many of those that `join` at rank 0's id, which the
        other ranks need not have. Whatever becomes of a newcomer, this team stays usable.
        """
        arguments = self._own_id(id), to_int("number of newcomers", newcomers)
        self._begin("grow")
        with self._aborted_if_interrupted() as handle:
            return _formed(lambda larger: library().tutti_team_grow(handle, *arguments, larger))

    def waiting(self, id: bytes | None) -> int:
        """Collective, and cheap. How many newcomers wait at rank 0's id."""
        plain, count = self._own_id(id), ctypes.c_int()
        self._begin("waiting")
        with self._aborted_if_interrupted() as handle:
            Blocking(lambda: check(library().tutti_team_waiting(handle, plain, count))).result()
        return count.value

    def _own_id(self, id: bytes | None) -> bytes | None:
        """Rank 0 passes a bad one on as a damaged one, so that all hear of it."""
        plain = bytes(memoryview(id)) if id is not None and self.rank == 0 else b""
        return plain if len(plain) == ID_BYTES else None

    def synchronize(self) -> None:
        """Local: waits until none of the team's requests runs. After Ctrl-C they still do."""
        self._await_turn()
        handle, runs = self._handle(), [run for run in self._runs.copy() if run and run.started]
        wait = library().tutti_team_synchronize
        Blocking(lambda: check_call(wait(handle), self._failures)).result()
        for run in runs:
            self._runs.pop(run, None)

    def abort(self) -> None:
        """From any thread: every rank's calls on the team end with AbortedError."""
        check(library().tutti_team_abort(self._handle()))

    def _abort_quietly(self) -> None:
        with contextlib.suppress(Error):
            self.abort()

    def destroy(self) -> None:
        """Local, and harmless when repeated. Requests that still run end with AbortedError.

        MismatchError, once the team has ended, says that its ranks made unequal numbers of calls.
        While another exception is on its way, the peers hear of a lost rank instead.
        """
        if mismatch := self._end(_ending.is_failing()):
            _ending.raise_unless_failing(mismatch)

    def _end(self, failing: bool) -> MismatchError | None:
        """The team is forgotten last, so that this can be repeated after an interrupt."""
        if _teams.get(self._own_handle) is not self:
            return None
        refuse_inside_op()
        if failing:
            library().tutti_team_abandon(self._own_handle)
        mismatch = None
        try:
            check(_close(self._own_handle))
            self._runs.clear()
        except MismatchError as error:
            mismatch = error
            self._runs.clear()
        except StateError:
            # Otherwise another thread was first.
            if self._pid != os.getpid():
                _teams.pop(self._own_handle, None)
                raise
        _teams.pop(self._own_handle, None)
        while self._failures:
            _ending.report(Error(f"no call was left to hear of an op's {self._failures.pop()!r}"))
        return mismatch


def _close(handle: int) -> int:
    if handle == library().tutti_world():
        with _finalizing:
            if handle == library().tutti_world():
                return int(library().tutti_finalize())
    return int(library().tutti_team_destroy(handle))


def adopt(handle: int) -> Team:
    return Team(c_void_p(handle))


def _making(
    make: Callable[[c_void_p], int], discard: Callable[[int | None], None] = discard_team
) -> Blocking[int | None]:
    def call() -> int | None:
        handle = c_void_p()
        check(make(handle))
        return handle.value

    refuse_inside_op()
    _terms.OWN.adopt()
    return Blocking(call, discard)


def _take(making: Blocking[int | None], started: bool = False) -> Team | None:
    try:
        handle = making.result(started=started)
        return adopt(handle) if handle else None
    except BaseException:
        making.abandon()
        raise


def _form(make: Callable[[c_void_p], int]) -> Team | None:
    return _take(_making(make))


def _formed(make: Callable[[c_void_p], int]) -> Team:
    team = _form(make)
    assert team is not None
    return team


def _resumed(arguments: str, fresh: Blocking[int | None]) -> Team:
    resumed = (making := _resumable.get(arguments)) is not None and making.resume()
    if making is None or not resumed:
        making = _resumable[arguments] = fresh
    team = _take(making, started=resumed)
    assert team is not None
    return team


def init(
    *, name: str | None = None, file: Path | None = None, settings: Settings | None = None
) -> Team:
    """Joins the launcher's job, or makes a job of one rank, and returns its team: the world.

    `settings` is as in {"timeout": "5s"}, and `file` is a libconfig file.
    """
    config, arguments = make_config(name, file, settings), repr((name, file, settings))

    def make(handle: c_void_p) -> int:
        status: int = library().tutti_init(config)
        handle.value = library().tutti_world()
        return status

    return _resumed(arguments, _making(make))


def world() -> Team | None:
    """None before init and after finalize."""
    return _teams.get(library().tutti_world())


def finalize() -> None:
    """Destroys the world; init may follow again."""
    if (team := world()) is None:
        raise StateError("finalize was called with no init before it")
    team.destroy()


def create_id(*, public: bool = False) -> bytes:
    """On rank 0: bytes to hand to others by any means. They serve one team, or its newcomers.

    They hold a secret that admits to it. A `public` id holds none, and its ranks need the same key.
    """
    if public:
        return make_public_id(None, None)
    made = ctypes.create_string_buffer(ID_BYTES)
    check(library().tutti_id_create(made))
    return made.raw


def create_team(
    id: bytes,
    rank: int,
    size: int,
    *,
    public: bool = False,
    name: str | None = None,
    file: Path | None = None,
    settings: Settings | None = None,
) -> Team:
    """Joins the team of an id. It needs no init.

    `public` refuses any other kind of id: ask for it where strangers could have written the id.
    """
    plain = _checked_id(id, public)
    arguments = make_config(name, file, settings), plain, to_int("rank", rank), to_int("size", size)
    return _formed(lambda team: library().tutti_team_create(*arguments, team))


def join(
    id: bytes,
    *,
    public: bool = False,
    name: str | None = None,
    file: Path | None = None,
    settings: Settings | None = None,
) -> Team:
    """Waits at the id until a team grows by this process. The keywords are those of create_team."""
    arguments = make_config(name, file, settings), _checked_id(id, public)
    making = _making(lambda team: library().tutti_team_join(*arguments, team), _abandon)
    key = repr((arguments[1], name, file, settings))
    team = _resumed(key, making)
    _resumable.pop(key, None)
    return team


def _abandon(team: int | None) -> None:
    """The members lose a newcomer that has stopped waiting, as they would one that died."""
    library().tutti_team_abandon(team)
    library().tutti_team_destroy(team)


def destroy_id(id: bytes) -> None:
    """Closes an id that this process has made. Those that wait at it get AbortedError."""
    check(library().tutti_id_destroy(_checked_id(id, public=False)))


def _checked_id(id: bytes, public: bool) -> bytes:
    plain = bytes(memoryview(id))
    if len(plain) != ID_BYTES:
        raise InvalidError(f"an id has {ID_BYTES} bytes, not {len(plain)}")
    if public and not is_public_id(plain):
        raise InvalidError("the id is damaged, or did not come from create_id(public=True)")
    return plain


def write_trace(folder: Path | None = None) -> None:
    """Writes this process's flight recorders for `tutti trace`, by default to TUTTI_TRACE_DIR."""
    refuse_inside_op()
    check(library().tutti_trace_write(None if folder is None else to_text(os.fsencode(folder))))


def version() -> str:
    """The library's."""
    return str(library().tutti_version().decode())


def _leave(failing: bool) -> None:
    """The interpreter is about to free buffers that running requests point into."""
    for team in reversed(_teams.copy().values()):
        if team._pid == os.getpid() and (mismatch := team._end(failing)):
            _ending.report(mismatch)
