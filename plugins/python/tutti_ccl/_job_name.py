"""Tells a framework's job from the user's others, which have its key and may meet at its store."""

import ctypes
import hashlib

from ._binding import JOB_NAME_BYTES, check, library

UNKNOWN = b""


def read(world_size: int) -> bytes:
    name = ctypes.create_string_buffer(JOB_NAME_BYTES)
    check(library().tutti_job_name_read(None, world_size, name))
    return name.raw


def compare(mine: bytes, roots: bytes) -> None:
    """Raises if rank 0 is of another job."""
    if UNKNOWN not in (mine, roots):
        check(library().tutti_job_name_compare(mine, roots.ljust(JOB_NAME_BYTES, b"\0")))


def setting(group: str, roots: bytes) -> str:
    """For the key. Whoever copies another job's id into the store must thus copy its name too."""
    return f"{group}:{hashlib.sha256(roots).hexdigest()}"
