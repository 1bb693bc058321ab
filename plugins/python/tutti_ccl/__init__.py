"""Tutti's collectives on NumPy arrays and any other buffer.

world = tutti_ccl.init()
world.allreduce(array)
"""

from typing import TYPE_CHECKING

from ._buffers import Dtype
from ._calls import ANY_PEER, Op
from ._errors import (
    AbortedError,
    ConfigError,
    Error,
    InvalidError,
    MismatchError,
    NoMemoryError,
    PeerLostError,
    StateError,
    SystemCallError,
    TimedOutError,
    UnsupportedError,
)
from ._ops import UserOp
from ._request import Received, Request
from ._team import (
    Team,
    create_id,
    create_team,
    destroy_id,
    finalize,
    init,
    join,
    version,
    world,
    write_trace,
)

__all__ = [
    "ANY_PEER",
    "AbortedError",
    "ConfigError",
    "Dtype",
    "Error",
    "InvalidError",
    "MismatchError",
    "NoMemoryError",
    "Op",
    "PeerLostError",
    "Received",
    "Request",
    "StateError",
    "SystemCallError",
    "Team",
    "TimedOutError",
    "UnsupportedError",
    "UserOp",
    "create_id",
    "create_team",
    "destroy_id",
    "finalize",
    "init",
    "join",
    "version",
    "world",
    "write_trace",
]

__version__: str

# A type checker would take any name for an attribute.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> str:
        """The version is the library's, which loads only at its first use."""
        if name != "__version__":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return version()
