"""The life cycle of the world group, which is kept where paddle.distributed looks for it."""

import datetime
import functools
import itertools
import operator
import os
import urllib.parse
import warnings
from collections.abc import Sequence
from typing import cast

from paddle.distributed.communication.group import Group, _GroupManager

from .. import MismatchError, Team, _ending
from .._team import _teams
from ._adaptation import declare_averaging, show_variables
from ._group import ProcessGroup
from ._joining import join

_groups = cast(dict[int, Group], _GroupManager.group_map_by_id)
_made: dict[Team, None] = {}
_filled: dict[str, str] = {}
_ids = itertools.count(1)

# A program may also make a ProcessGroup of a team of its own.
declare_averaging(
    lambda: bool(_made) or any(team._peers_declare_host for team in _teams.copy().values())
)


class _Groups:
    __slots__ = ()

    @property
    def WORLD(self) -> Group | None:
        """None before init_process_group and after destroy_process_group."""
        return _groups.get(0)

    @WORLD.setter
    def WORLD(self, world: Group | None) -> None:
        if world is None:
            _groups.pop(0, None)
        elif not isinstance(world, Group):
            raise TypeError(f"group.WORLD must be a group or None, not {type(world).__name__}")
        elif world.id != 0:
            raise ValueError(f"group.WORLD must be a group whose id is 0, not {world.id}")
        else:
            _groups[0] = world


group = _Groups()


def is_initialized() -> bool:
    return 0 in _groups


def resolve(given: Group | None) -> Group:
    if given is None and (given := _groups.get(0)) is None:
        raise RuntimeError("there is no world group; call init_process_group first")
    return given


def resolve_ours(given: Group | None) -> ProcessGroup:
    if not isinstance(found := resolve(given), ProcessGroup):
        raise TypeError(f"the group is not one of Tutti's: {found!r}")
    return found


def get_rank(group: Group | None = None) -> int:
    """-1 outside the group."""
    return resolve(group).rank


def get_world_size(group: Group | None = None) -> int:
    """-1 outside the group."""
    return resolve(group).world_size


def _choose(variable: str, argument: str, given: object, fill: dict[str, str]) -> str:
    """The environment wins, since Paddle reads it too."""
    found = os.environ.get(variable, "").strip()
    if given is not None and not found:
        found = fill[variable] = str(given)
    elif given is not None and found != str(given):
        warnings.warn(
            f"init_process_group was given {argument}={given}, but {variable}={found}, which holds",
            stacklevel=4,
        )
    return found


def _place(init_method: str | None, size: int, rank: int) -> tuple[int, int, str, dict[str, str]]:
    """The rank, the size, the store's address, and the variables to fill in."""
    fill: dict[str, str] = {}
    method = urllib.parse.urlsplit(init_method or "env://")
    if method.scheme != "env" and not (method.scheme == "tcp" and method.hostname and method.port):
        raise ValueError(f'init_method must be "env://" or "tcp://host:port", not {init_method!r}')
    given_rank, given_size = (None if n == -1 else operator.index(n) for n in (rank, size))
    rank_text = _choose("PADDLE_TRAINER_ID", "rank", given_rank, fill)
    size_text = _choose("PADDLE_TRAINERS_NUM", "world_size", given_size, fill) or "1"
    master = _choose("PADDLE_MASTER", "init_method", method.netloc or None, fill)
    rank_text = rank_text or ("0" if size_text == "1" else "unset")
    if not (rank_text.isdecimal() and size_text.isdecimal() and int(rank_text) < int(size_text)):
        raise ValueError(
            f"the rank (PADDLE_TRAINER_ID) is {rank_text} and the world_size (PADDLE_TRAINERS_NUM) "
            f"{size_text}, but they must be whole numbers with 0 <= rank < world_size"
        )
    master = master or os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")[0]
    # Paddle's store crashes on an address without a port.
    if int(size_text) > 1 and not master.partition(":")[2].isdecimal():
        raise ValueError(
            f"a world of {size_text} ranks needs rank 0's host:port, but PADDLE_MASTER is "
            f"{master!r}; use paddle.distributed.launch, or pass init_method='tcp://host:port'"
        )
    return int(rank_text), int(size_text), master, fill


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: datetime.timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
) -> None:
    """Makes group.WORLD from the PADDLE_* variables; the arguments fill in those that are unset."""
    if is_initialized():
        raise RuntimeError(
            "the world group has already been initialized; call destroy_process_group first"
        )
    if backend is not None and str(backend).strip().lower() != "tutti":
        raise ValueError(f'the backend must be "tutti" or None, not {backend!r}')
    if timeout is not None and not isinstance(timeout, datetime.timedelta):
        raise TypeError(f"the timeout must be a datetime.timedelta, not {type(timeout).__name__}")
    rank, size, master, fill = _place(init_method, world_size, rank)
    team = join(rank, size, master, timeout)
    _made[team] = None
    _filled.update(fill)
    show_variables(dict(fill))
    _groups[0] = ProcessGroup(team, 0, list(range(size)))


def new_group(ranks: Sequence[int] | None = None) -> ProcessGroup:
    """Every rank of the world calls it with the same ranks, those outside them too."""
    world = resolve_ours(None)
    members = sorted(map(operator.index, world.ranks if ranks is None else ranks))
    if not members or len(set(members) & set(world.ranks)) != len(members):
        raise ValueError(f"a group needs distinct ranks from 0 to {world.nranks - 1}, not {ranks}")
    if team := world.team.split(0 if world.rank in members else None):
        _made[team] = None
    made = ProcessGroup(team, next(_ids), members)
    _groups[made.id] = made
    return made


def destroy_process_group(group: Group | None = None) -> None:
    """Destroys one group, or with the world every group, after which init may follow again."""
    if group is not None or not _made:
        group = resolve(group)
        if _groups.get(getattr(group, "id", -1)) is not group:
            raise ValueError(f"the group is not one of this world's: {group!r}")
    if group is not None and group.id != 0:
        _groups.pop(group.id, None)
        if isinstance(group, ProcessGroup) and group.is_member():
            _destroy(group.team)
        return
    _groups.clear()
    show_variables(
        {name: None for name, value in _filled.copy().items() if os.environ.get(name) == value}
    )
    _filled.clear()
    _ending.end_each([functools.partial(_destroy, team) for team in reversed(_made.copy())])


def _destroy(team: Team) -> None:
    """It is forgotten last, so that a destroy can be repeated after an interrupt."""
    try:
        team.destroy()
    except MismatchError:
        _made.pop(team, None)
        raise
    _made.pop(team, None)
