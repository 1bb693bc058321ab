"""One call on Paddle tensors: lends their memory to Tutti, packing it where the layout demands."""

import ctypes
import itertools
from collections.abc import Sequence
from typing import Any, cast

import paddle
from paddle import Tensor
from paddle.base import core

from .. import Dtype, InvalidError, Request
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


class Task:
    """What a collective returns."""

    def __init__(self) -> None:
        self._dtype: Any = None
        self._request: Request | None = None
        self._lent: list[range] = []
        self._unpack: list[tuple[Tensor, Tensor]] = []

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

    def lend(self, tensor: Tensor, written: bool = False) -> Buffer:
        self._admit(tensor)
        if tensor.is_contiguous():
            self._lent.append(span_of(tensor))
            return memory_of(tensor)
        # Not contiguous(), which would cut the caller's view loose from the tensor that it shows.
        packed = tensor.detach().clone()
        if written:
            self._unpack.append((alias_of(tensor), packed))
        return memory_of(packed)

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

    def lend_all(self, tensors: Sequence[Tensor], size: int, written: bool = False) -> Buffer:
        """One tensor for each rank. The call's lone tensor, if any, must have been lent."""
        if len(tensors) != size:
            raise InvalidError(f"the list has {len(tensors)} tensors, for a group of {size}")
        for tensor in tensors:
            self._admit(tensor)
        if self._lie_apart(tensors):
            return Blocks([self.lend(tensor) for tensor in tensors])
        packed = paddle.empty([sum(int(tensor.size) for tensor in tensors)], self._dtype)
        start = 0
        for tensor in tensors:
            end = start + int(tensor.size)
            if end > start and written:
                self._unpack.append((alias_of(tensor), packed[start:end].reshape(tensor.shape)))
            elif end > start:
                source = self.lend(tensor)
                address = packed.data_ptr() + start * packed.element_size()
                ctypes.memmove(address, source, len(source))
            start = end
        return memory_of(packed)

    def follow(self, request: Request, sync_op: bool) -> "Task":
        self._request = request
        if sync_op:
            self.wait()
        return self

    def is_completed(self) -> bool:
        """Advances the call, and raises if it has failed."""
        return self._request is not None and self._request.test() and self.wait()

    def wait(self) -> bool:
        """Once it returns, the results are in the tensors."""
        if self._request is not None:
            self._request.wait()
        while self._unpack:
            target, packed = self._unpack.pop()
            if target.is_contiguous():
                ctypes.memmove(target.data_ptr(), memory := memory_of(packed), len(memory))
            else:
                target[...] = packed
        return True

    synchronize = wait
