"""One call on Paddle tensors: lends their memory to Tutti, packing it where the layout demands."""

import ctypes
from collections.abc import Sequence
from typing import Any, cast

import paddle
from paddle import Tensor

from .. import Dtype, InvalidError, Request
from .._buffers import Buffer

SPELLINGS = {"float8_e4m3fn": "float8_e4m3"}


def memory_of(tensor: Any) -> Buffer:
    """Of a contiguous tensor. The detached one holds the storage, whatever becomes of the first."""
    size = int(tensor.size) * tensor.element_size()
    if size == 0:
        return bytearray()
    memory: Any = (ctypes.c_char * size).from_address(tensor.data_ptr())
    memory.owner = tensor.detach()
    return memory


class Task:
    """What a collective returns."""

    def __init__(self) -> None:
        self._dtype: Any = None
        self._request: Request | None = None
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
            return memory_of(tensor)
        # Not contiguous(), which would cut the caller's view loose from the tensor that it shows.
        packed = tensor.detach().clone()
        if written:
            self._unpack.append((tensor.detach(), packed))
        return memory_of(packed)

    def lend_all(self, tensors: Sequence[Tensor], size: int, written: bool = False) -> Buffer:
        """One tensor for each rank, end to end."""
        if len(tensors) != size:
            raise InvalidError(f"the list has {len(tensors)} tensors, for a group of {size}")
        for tensor in tensors:
            self._admit(tensor)
        packed = paddle.empty([sum(int(tensor.size) for tensor in tensors)], self._dtype)
        start = 0
        for tensor in tensors:
            end = start + int(tensor.size)
            if end > start and written:
                self._unpack.append((tensor.detach(), packed[start:end].reshape(tensor.shape)))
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
