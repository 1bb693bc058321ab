"""Gives the memory of a call's Paddle tensors to Tutti, packing it where the layout demands."""

import ctypes
import itertools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, cast

import numpy
from paddle import Tensor
from paddle.base import core

from .. import Dtype, InvalidError
from .._buffers import Blocks, Buffer

SPELLINGS = {"float8_e4m3fn": "float8_e4m3"}
# Tutti's limit on a buffer, gaps included.
LONGEST_SPAN = 1 << 44


def alias_of(tensor: Any) -> Any:
    """Holds the storage whatever becomes of the tensor, which a detached one would not."""
    alias = cast(Any, core).eager.Tensor()
    alias.get_tensor()._share_data_with(tensor.get_tensor())
    return alias


def span_of(tensor: Any) -> range:
    """The addresses of a contiguous tensor."""
    size = int(tensor.size) * tensor.element_size()
    return range(tensor.data_ptr(), tensor.data_ptr() + size) if size else range(0)


def memory_of(tensor: Any) -> Buffer:
    """Of a contiguous tensor."""
    if not (span := span_of(tensor)):
        return bytearray()
    memory: Any = (ctypes.c_char * len(span)).from_address(span.start)
    memory.owner = alias_of(tensor)
    return memory


def view_of(tensor: Any) -> Any:
    """Its elements where they lie, as NumPy's raw items, which any thread may copy."""
    width = tensor.element_size()
    interface = {
        "version": 3,
        "data": (tensor.data_ptr(), False),
        "shape": tuple(tensor.shape),
        "strides": tuple(stride * width for stride in tensor.strides),
        "typestr": f"|V{width}",
    }
    return numpy.asarray(SimpleNamespace(__array_interface__=interface, owner=alias_of(tensor)))


def bounds_of(view: Any) -> range:
    """The addresses of a view that has elements, gaps included."""
    reaches = [(size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True)]
    start = view.__array_interface__["data"][0] + sum(reach for reach in reaches if reach < 0)
    return range(start, start + sum(map(abs, reaches)) + view.itemsize)


class Packer:
    """It notes the copies that a call needs, and makes them when the call's turn has come."""

    def __init__(self) -> None:
        self._dtype: Any = None
        self._lent: list[range] = []
        self.outputs: list[range] = []
        # Each is to, from.
        self.copies_in: list[tuple[Any, Any]] = []
        self.copies_back: list[tuple[Any, Any]] = []

    @property
    def dtype(self) -> Dtype:
        name = str(self._dtype).removeprefix("paddle.")
        return cast(Dtype, SPELLINGS.get(name, name))

    def _admit(self, tensor: Any) -> None:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"expected a Paddle tensor, not {type(tensor).__name__}")
        if not cast(Any, tensor).is_dense():
            raise InvalidError("the tensor is sparse; Tutti takes dense Paddle tensors")
        if tensor.size > 0 and not cast(Any, tensor)._is_initialized():
            raise InvalidError("the tensor has no memory yet")
        if tensor.size > 0 and not cast(Any, tensor).place.is_cpu_place():
            raise InvalidError(f"the tensor is on {tensor.place}; Tutti takes Paddle's CPU tensors")
        if self._dtype not in (None, tensor.dtype):
            raise InvalidError(f"one tensor holds {self._dtype}, another {tensor.dtype}")
        self._dtype = tensor.dtype

    def buffer_of(self, tensor: Tensor, written: bool = False) -> Buffer:
        self._admit(tensor)
        if not tensor.is_contiguous():
            return self._pack([tensor], written, read=True)
        self._lent.append(span := span_of(tensor))
        if written:
            self.outputs.append(span)
        return memory_of(tensor)

    def _pack(self, tensors: Sequence[Any], written: bool, read: bool) -> Buffer:
        views = [view_of(tensor) for tensor in tensors if tensor.size > 0]
        packed, start = numpy.empty(sum(view.nbytes for view in views), numpy.uint8), 0
        for view in views:
            part = packed[start : start + view.nbytes].view(view.dtype).reshape(view.shape)
            start += view.nbytes
            if read:
                self.copies_in.append((part, view))
            if written:
                self.copies_back.append((view, part))
                self.outputs.append(bounds_of(view))
        return packed

    def _lie_apart(self, tensors: Sequence[Any]) -> bool:
        """Whether offsets can describe them, and they overlap nothing in the call."""
        if not all(tensor.is_contiguous() for tensor in tensors):
            return False
        spans = filter(None, [*self._lent, *map(span_of, tensors)])
        ordered = sorted(spans, key=lambda span: span.start)
        return all(
            earlier.stop <= later.start
            and later.stop - ordered[0].start < LONGEST_SPAN
            and (later.start - earlier.start) % tensors[0].element_size() == 0
            for earlier, later in itertools.pairwise(ordered)
        )

    def buffer_of_all(self, tensors: Sequence[Tensor], size: int, written: bool = False) -> Buffer:
        """One tensor for each rank. The call's lone tensor, if any, must have been lent."""
        if len(tensors) != size:
            raise InvalidError(f"the list has {len(tensors)} tensors, for a group of {size}")
        for tensor in tensors:
            self._admit(tensor)
        if self._lie_apart(tensors):
            return Blocks([self.buffer_of(tensor, written) for tensor in tensors])
        return self._pack(tensors, written, read=not written)

    def copy_in_early(self, is_pending: Callable[[range], bool]) -> None:
        """Reads the tensors that no earlier call has yet to write."""
        later = []
        for target, source in self.copies_in:
            if is_pending(bounds_of(source)):
                later.append((target, source))
            else:
                target[...] = source
        self.copies_in = later

    def copy_in(self) -> None:
        for target, source in self.copies_in:
            target[...] = source

    def copy_back(self) -> None:
        for target, source in self.copies_back:
            target[...] = source
