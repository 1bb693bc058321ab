"""tutti.h for ctypes, which releases the GIL in its calls. The library loads at its first use."""

import ctypes
import functools
import itertools
import operator
import os
from collections.abc import Mapping
from ctypes import POINTER, c_char_p, c_double, c_int, c_size_t, c_ulong, c_void_p
from typing import Any, TypeAlias

from . import _errors, _library

IN_PROGRESS = 1
ID_BYTES = 128
JOB_NAME_BYTES = 320
MEMORY_AUTO, MEMORY_HOST, MEMORY_CUDA = 0, 1, 2
EXPECT_SHARED_MEMORY, STREAM_ORDERED = 0x2, 0x8

Path: TypeAlias = str | os.PathLike[str]
Settings: TypeAlias = Mapping[str, object]


class Config(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("name", c_char_p),
        ("file", c_char_p),
        ("settings", POINTER(c_char_p)),
        ("constraints", c_ulong),
        ("memory", c_int),
        ("device", c_int),
        ("device_context", c_void_p),
    ]


class Call(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("collective", c_int),
        ("dtype", c_int),
        ("op", c_int),
        ("root", c_int),
        ("tag", c_int),
        ("memory", c_int),
        ("src", c_void_p),
        ("dst", c_void_p),
        ("count", c_size_t),
        ("src_counts", POINTER(c_size_t)),
        ("src_offsets", POINTER(c_size_t)),
        ("dst_counts", POINTER(c_size_t)),
        ("dst_offsets", POINTER(c_size_t)),
        ("stream", c_void_p),
        ("timeout", c_double),
        ("callback", c_void_p),
        ("context", c_void_p),
    ]


FallibleFunction = ctypes.CFUNCTYPE(
    None, c_void_p, c_void_p, c_size_t, ctypes.py_object, POINTER(c_int)
)


class UserOpDescriptor(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("name", c_char_p),
        ("function", c_void_p),
        ("context", c_void_p),
        ("element_bytes", c_size_t),
        ("commutes", c_int),
        ("fallible_function", FallibleFunction),
    ]


class Description(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("terms", c_void_p),
        ("title", c_char_p),
        ("global_ranks", POINTER(c_int)),
        ("announces", c_int),
    ]


# What this package calls the names in the library's texts. _terms.py has more.
WORDS = {
    "NULL": "None",
    "tutti_config_t": "the settings argument",
    "tutti_finalize": "finalize",
    "tutti_id_create": "create_id",
    "tutti_init": "init",
    "tutti_mem_alloc": "allocating shared memory",
    "tutti_team_destroy": "team.destroy()",
    "tutti_team_join": "join",
    "tutti_team_shrink": "team.shrink()",
    "tutti_trace_write": "write_trace",
}

# Each function's result, and then its arguments.
PROTOTYPES: dict[str, list[Any]] = {
    "tutti_last_error": [c_char_p],
    "tutti_version": [c_char_p],
    "tutti_name_matches": [ctypes.c_bool, c_char_p, c_size_t, c_char_p],
    "tutti_dtype_size": [c_size_t, c_int],
    "tutti_dtype_name": [c_char_p, c_int],
    "tutti_op_name": [c_char_p, c_int],
    "tutti_op_create": [c_int, POINTER(UserOpDescriptor), POINTER(c_int)],
    "tutti_op_destroy": [c_int, c_int],
    "tutti_collective_name": [c_char_p, c_int],
    "tutti_loopback_key": [ctypes.c_uint64],
    "tutti_job_name_read": [c_int, POINTER(Config), c_int, c_char_p],
    "tutti_job_name_compare": [c_int, c_char_p, c_char_p],
    "tutti_set_terms": [None, c_void_p],
    "tutti_team_describe": [c_int, c_void_p, POINTER(Description)],
    "tutti_announce_exit": [None],
    "tutti_site": [c_void_p, c_char_p, c_char_p, c_int],
    "tutti_init": [c_int, POINTER(Config)],
    "tutti_world": [c_void_p],
    "tutti_finalize": [c_int],
    "tutti_id_create": [c_int, c_char_p],
    "tutti_id_create_public": [c_int, POINTER(Config), c_char_p, c_char_p],
    "tutti_id_is_public": [c_int, c_char_p],
    "tutti_id_destroy": [c_int, c_char_p],
    "tutti_team_create": [c_int, POINTER(Config), c_char_p, c_int, c_int, POINTER(c_void_p)],
    "tutti_team_split": [c_int, c_void_p, c_int, c_int, POINTER(c_void_p)],
    "tutti_team_set_next_site": [c_int, c_void_p, c_void_p],
    "tutti_team_grow": [c_int, c_void_p, c_char_p, c_int, POINTER(c_void_p)],
    "tutti_team_join": [c_int, POINTER(Config), c_char_p, POINTER(c_void_p)],
    "tutti_team_waiting": [c_int, c_void_p, c_char_p, POINTER(c_int)],
    "tutti_team_shrink": [c_int, c_void_p, POINTER(c_void_p)],
    "tutti_team_abandon": [c_int, c_void_p],
    "tutti_team_abort": [c_int, c_void_p],
    "tutti_team_destroy": [c_int, c_void_p],
    "tutti_team_synchronize": [c_int, c_void_p],
    "tutti_team_rank": [c_int, c_void_p],
    "tutti_team_size": [c_int, c_void_p],
    "tutti_mem_alloc": [c_int, c_void_p, c_size_t, POINTER(c_void_p)],
    "tutti_mem_free": [c_int, c_void_p, c_void_p],
    "tutti_trace_write": [c_int, c_char_p],
    "tutti_stats_ignore": [c_int, c_int],
    "tutti_before_exit": [None],
    "tutti_request_create": [c_int, c_void_p, POINTER(Call), POINTER(c_void_p)],
    "tutti_request_start": [c_int, c_void_p],
    "tutti_request_test": [c_int, c_void_p],
    "tutti_request_wait_for": [c_int, c_void_p, c_double],
    "tutti_request_extend": [c_int, c_void_p, c_double],
    "tutti_request_diagnose": [c_int, c_void_p],
    "tutti_request_received": [c_int, c_void_p, POINTER(c_int), POINTER(c_size_t)],
    "tutti_request_free": [c_int, c_void_p],
}


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(_library.shared_object()))
    for name, (result, *arguments) in PROTOTYPES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    # A thread that gives up the GIL may wait long for it, which these few stores are not worth.
    keeping_gil = ctypes.PYFUNCTYPE(c_int, c_void_p, c_void_p)
    vars(loaded)["tutti_request_set_site"] = keeping_gil(("tutti_request_set_site", loaded))
    loaded.tutti_set_terms(term_table({}))
    return loaded


def term_table(words: Mapping[str, str]) -> int:
    """Its address. It is never freed: the library's threads read it even after Python has ended."""
    texts = [text.encode() for pair in {**WORDS, **words}.items() for text in pair]
    table = (c_char_p * (len(texts) + 2))(*texts)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(table))
    return ctypes.addressof(table)


def check(status: int) -> None:
    """On the thread that got the status, since the text is that thread's."""
    if status < 0:
        text = library().tutti_last_error().decode(errors="replace")
        raise _errors.BY_STATUS.get(status, _errors.Error)(text)


@functools.cache
def enumeration(kind: str) -> dict[str, int]:
    """The library's own names for each "dtype", "op" or "collective", with their values."""
    names = map(getattr(library(), f"tutti_{kind}_name"), itertools.count())
    return {name.decode(): value for value, name in enumerate(itertools.takewhile(bool, names))}


def value_of(kind: str, name: str) -> int:
    values = enumeration(kind)
    if isinstance(name, str):
        if name in values:
            return values[name]
        typed = name.encode(errors="replace")
        for own, value in values.items():
            if library().tutti_name_matches(typed, len(typed), own.encode()):
                return value
    raise _errors.InvalidError(f"{name!r} is no {kind}; use {', '.join(values)}")


def to_int(what: str, number: int) -> int:
    """ctypes would wrap it in silence."""
    if not -(2**31) <= operator.index(number) < 2**31:
        raise _errors.InvalidError(f"the {what} {number} is out of range")
    return operator.index(number)


def to_text(text: bytes) -> bytes:
    """ctypes would cut it short in silence."""
    if b"\0" in text:
        raise _errors.InvalidError(f"{text!r} has a null byte")
    return text


def make_config(name: str | None, file: Path | None, settings: Settings | None) -> Config:
    lines = [to_text(os.fsencode(f"{key}={value}")) for key, value in (settings or {}).items()]
    return Config(
        ctypes.sizeof(Config),
        None if name is None else to_text(name.encode()),
        None if file is None else to_text(os.fsencode(file)),
        (c_char_p * (len(lines) + 1))(*lines),
    )


def make_public_id(config: Config | None, address: bytes | None) -> bytes:
    made = ctypes.create_string_buffer(ID_BYTES)
    check(library().tutti_id_create_public(config, address, made))
    return made.raw


def is_public_id(identity: bytes) -> bool:
    """Whoever wrote any other id knows its secret, and could pass for rank 0."""
    return len(identity) == ID_BYTES and bool(library().tutti_id_is_public(identity))


def discard_team(team: int | None) -> None:
    """Ends a team that the program never got. Its peers hear of an abort."""
    if team:
        library().tutti_team_abort(team)
        if team == library().tutti_world():
            library().tutti_finalize()
        else:
            library().tutti_team_destroy(team)
