"""The words in which the library speaks to each kind of program, and where that makes its calls."""

import atexit
import ctypes
import functools
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from types import CodeType, FrameType

from ._binding import Description, check, library, term_table

PACKAGE = os.path.dirname(__file__) + os.sep
DEFAULT_GROUP = "the default group"
LONGEST_DESCRIPTION = 32
MOST_RUNS = 6
MOST_SITES = 4096

# For every framework that speaks of process groups.
GROUP_WORDS = {
    "team": "group",
    "finalizing": "destroy_process_group",
    "destroyed or finalized": "destroyed",
    "finalized or destroyed the team": "exited or destroyed the group",
    "finalized, destroyed the team or ended": "exited or destroyed the group",
    "tutti_config_t": "the group's arguments",
    "allreduce": "all_reduce",
    "allgather": "all_gather",
    "bcast": "broadcast",
}


class Terms:
    """`words` replace tutti_ccl's own. A call's site is the first line outside the files that begin
    with one of `libraries`, and its name the outermost public function on the way in `entries`.
    """

    def __init__(
        self, words: Mapping[str, str], libraries: Iterable[str] = (), entries: Iterable[str] = ()
    ) -> None:
        self._table = term_table(words)
        self.libraries, self.entries = (PACKAGE, *libraries), tuple(entries)
        # An entry holds its code, whose id is thus no other's.
        self._sites: dict[tuple[int, int, str], tuple[int | None, CodeType | None]] = {}

    def adopt(self) -> None:
        """Before a team is made: errors that are about no team yet take these words."""
        library().tutti_set_terms(self._table)

    def describe(
        self, team: int, title: str | None = None, global_ranks: Sequence[int] | None = None
    ) -> None:
        """torchrun ends the other ranks as soon as one has failed, so there they announce it."""
        announces = "TORCHELASTIC_RUN_ID" in os.environ
        description = Description(ctypes.sizeof(Description), self._table, announces=announces)
        description.title = title and title.encode()
        if global_ranks and list(global_ranks) != list(range(len(global_ranks))):
            if len(global_ranks) == library().tutti_team_size(team):
                description.global_ranks = (ctypes.c_int * len(global_ranks))(*global_ranks)
        check(library().tutti_team_describe(team, description))
        if announces:
            _announce_exit()

    def locate(self, name: str) -> tuple[str, int | None]:
        """The call's name and site, for a function that the program's method has called."""
        frame: FrameType | None
        try:
            frame = sys._getframe(3)
        except ValueError:
            return name, None
        while frame is not None:
            code = frame.f_code
            key = id(code), frame.f_lasti, name
            if known := self._sites.get(key):
                return name, known[0]
            if not code.co_filename.startswith(self.libraries):
                if len(self._sites) >= MOST_SITES:
                    self._sites.clear()
                site = _site(name, code.co_filename, frame.f_lineno or 0)
                self._sites[key] = site, code
                return name, site
            if code.co_filename.startswith(self.entries) and code.co_name[0].isalpha():
                name = code.co_name
            frame = frame.f_back
        return name, None


def _site(name: str, file: str, line: int) -> int | None:
    site: int | None = library().tutti_site(name.encode(), file.encode(errors="replace"), line)
    return site


@functools.cache
def _announce_exit() -> None:
    """Registered after the hook that ends the teams, it runs before that."""
    atexit.register(library().tutti_announce_exit)


def group_title(global_ranks: Sequence[int], description: str = "") -> str:
    """For any group but the default one. It fits the library's limit."""
    runs: list[list[int]] = []
    for rank in global_ranks:
        if runs and runs[-1][-1] == rank - 1:
            runs[-1][1:] = [rank]
        else:
            runs.append([rank])
    listed = ",".join("-".join(map(str, run)) for run in runs[:MOST_RUNS])
    ranks = f"global rank{'s' * (len(global_ranks) > 1)} {listed}{',...' * (len(runs) > MOST_RUNS)}"
    return f"{quoted_group(description)} ({ranks})" if description else f"the group of {ranks}"


def quoted_group(name: str) -> str:
    shown = "".join(char if char.isprintable() else "?" for char in name[:LONGEST_DESCRIPTION])
    return f'group "{shown}{"..." * (len(name) > LONGEST_DESCRIPTION)}"'


OWN = Terms({})
