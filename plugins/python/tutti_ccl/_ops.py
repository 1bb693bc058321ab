"""A program's own ops: Python functions that the library calls as it folds.

It calls them under a team's lock, on whichever thread drives that team. So no thread may wait for
such a lock while it holds the GIL, and the thread that folds may not enter the library at all.
"""

import contextlib
import ctypes
import functools
import gc
import math
import operator
import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ._binding import FallibleFunction, UserOpDescriptor, check, library, to_text
from ._buffers import Region, numpy_dtype
from ._errors import InvalidError, StateError

Function: TypeAlias = Callable[[Any, Any], Any]
# What the ops of one team's calls have raised, until a caller hears of it.
Failures: TypeAlias = list[BaseException]

KEPT_FOLDS = 16

# The threads that are inside an op.
_folding: set[int] = set()
# A threshold of 0 pauses collection, and leaves gc.enable and gc.disable to the program.
_paused_thresholds: list[int] = []


class UserOp:
    """An associative op: function(left, right) returns the fold of two NumPy arrays of elements.

    `left` is from the lower ranks. Unless the op `commutes`, ranks are folded in their order. An
    element has `shape`, so that UserOp(numpy.matmul, shape=(2, 2)) multiplies matrices. Ranks must
    agree on all but the function, whose name is the op's by default.

    The function may run on any thread, and cannot call Tutti. If it raises, the team fails.
    """

    def __init__(
        self,
        function: Function,
        *,
        commutes: bool = False,
        shape: int | Sequence[int] = (),
        name: str | None = None,
    ) -> None:
        if not callable(function):
            raise TypeError(f"an op's function must be callable, not {type(function).__name__}")
        self.function, self.commutes = function, bool(commutes)
        self.shape = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
        self.name = name or str(getattr(function, "__name__", type(function).__name__))
        self._folds: dict[object, Fold] = {}
        if any(not 0 < extent < 2**31 for extent in self.shape) or math.prod(self.shape) >= 2**31:
            raise InvalidError(f"the shape {shape} has an extent that is below 1 or too large")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_folds": {}}

    def __repr__(self) -> str:
        return f"<tutti_ccl.UserOp {self.name!r}>"


class Fold:
    """An op on one team and datatype. It must live for as long as its requests run."""

    def __init__(self, op: UserOp, numpy: Any, dtype: Any, failures: Failures) -> None:
        self._numpy, self._op, self._dtype, self.failures = numpy, op, dtype, failures
        self._element_bytes: int = self._dtype.itemsize * math.prod(op.shape)
        _watch_unraisable()
        handle = ctypes.c_int()
        descriptor = UserOpDescriptor(
            size=ctypes.sizeof(UserOpDescriptor),
            name=to_text(op.name.encode(errors="replace")),
            context=id(self),
            element_bytes=self._element_bytes if op.shape else 0,
            commutes=op.commutes,
            fallible_function=_fold,
        )
        check(library().tutti_op_create(descriptor, handle))
        self.handle = handle.value
        weakref.finalize(self, library().tutti_op_destroy, self.handle).atexit = False

    def _copy_of(self, address: int, count: int) -> Any:
        array = self._numpy.empty((count, *self._op.shape), self._dtype)
        ctypes.memmove(array.ctypes.data, address, array.nbytes)
        return array

    def run(self, left: int, right: int, count: int) -> None:
        """The function gets copies, since it or a traceback may keep them."""
        folded = self._copy_of(right, count)
        result = self._op.function(self._copy_of(left, count), folded)
        if result is None or self._numpy.shape(result) != folded.shape:
            given = None if result is None else f"the shape {self._numpy.shape(result)}"
            raise ValueError(
                f"the op {self._op.name!r} returned {given}, not an array of shape {folded.shape}"
            )
        self._numpy.copyto(folded, result, casting="same_kind")
        ctypes.memmove(right, folded.ctypes.data, count * self._element_bytes)


def fold_for(op: UserOp, region: Region, failures: Failures) -> Fold:
    """The op keeps its latest few, since a team caches its calls by the library's handle."""
    try:
        import numpy
    except ImportError as error:
        raise InvalidError(f"an op in Python needs NumPy: {error}") from None
    dtype = numpy_dtype(region)
    key = id(failures), dtype, op.name, op.shape, op.commutes
    if (fold := op._folds.get(key)) is None:
        if len(op._folds) >= KEPT_FOLDS:
            op._folds.clear()
        fold = op._folds[key] = Fold(op, numpy, dtype, failures)
    return fold


def _call_back(left: int, right: int, count: int, fold: Fold, done: Any) -> None:
    """Collection is paused while any op runs, since its finalizers may call the library."""
    thread = threading.get_ident()
    try:
        _folding.add(thread)
        if threshold := gc.get_threshold()[0]:
            _paused_thresholds.append(threshold)
            gc.set_threshold(0)
        fold.run(left, right, count)
    except BaseException as failure:
        fold.failures.append(failure)
        return
    finally:
        _folding.discard(thread)
        _resume_collection()
    done[0] = True


def _resume_collection() -> None:
    with contextlib.suppress(IndexError):
        while not _folding:
            gc.set_threshold(_paused_thresholds.pop())


def _forget_other_threads() -> None:
    _folding.intersection_update({threading.get_ident()})
    _resume_collection()


os.register_at_fork(after_in_child=_forget_other_threads)
_fold = FallibleFunction(_call_back)


@functools.cache
def _watch_unraisable() -> None:
    """A signal's handler may raise before the callback's `try`, and ctypes would only print it."""
    previous = sys.unraisablehook

    def hook(unraisable: "sys.UnraisableHookArgs") -> None:
        trace, failure = unraisable.exc_traceback, unraisable.exc_value
        if failure and trace and trace.tb_frame.f_code is _call_back.__code__:
            trace.tb_frame.f_locals["fold"].failures.append(failure)
        else:
            previous(unraisable)

    sys.unraisablehook = hook


def is_folding() -> bool:
    return bool(_folding) and threading.get_ident() in _folding


def refuse_inside_op() -> None:
    if _folding and is_folding():
        raise StateError("an op's function cannot call Tutti, which is waiting for it to return")


def check_call(status: int, failures: Failures) -> None:
    """The first caller to hear that the team has failed gets the op's own exception."""
    if status < 0:
        try:
            failure = failures.pop()
        except IndexError:
            pass
        else:
            raise failure
        check(status)
