"""A Paddle group that is its own process group, with the methods that paddle.distributed calls."""

import functools
import math
from collections.abc import Sequence
from typing import Any, cast

from paddle import Tensor
from paddle.distributed.communication.group import Group

from .. import InvalidError, Op, Request, Team
from .._team import Requests
from .._terms import DEFAULT_GROUP, group_title
from ._packing import Packer
from ._task import Backlog, Task
from ._terms import TERMS

# By the value of paddle.distributed.ReduceOp, and by the name of the enumeration behind it.
OPS: dict[object, Op] = {
    0: "sum", 1: "max", 2: "min", 3: "prod", 4: "avg",
    "SUM": "sum", "MAX": "max", "MIN": "min", "PRODUCT": "prod", "AVG": "avg",
}  # fmt: skip


def op_of(op: object) -> Op:
    if (key := getattr(op, "name", op)) not in OPS:
        raise InvalidError(f"{op!r} is no ReduceOp")
    return OPS[key]


def sizes_of(tensors: Sequence[Tensor]) -> list[int]:
    return [int(tensor.size) for tensor in tensors]


def require_alike(tensors: Sequence[Tensor], tensor: Tensor) -> None:
    if set(sizes_of(tensors)) != {int(tensor.size)}:
        raise InvalidError(f"each tensor needs {int(tensor.size)} elements: {sizes_of(tensors)}")


class ProcessGroup(Group):
    """Its methods take ranks within the group, and return a task."""

    def __init__(self, team: Team | None, id: int, ranks: list[int]) -> None:
        super().__init__(team.rank if team else -1, id, ranks, cast(Any, self), f"tutti_{id}")
        self._team = team
        if team:
            team._describe(TERMS, group_title(ranks) if id else DEFAULT_GROUP, ranks)
            self._backlog = Backlog(team)
            team._peers_declare_host, team._await_turn = True, self._backlog.await_turn

    @property
    def backend(self) -> str:
        return "tutti"

    @property
    def team(self) -> Team:
        """For what Paddle has no words for, such as abort."""
        if self._team is None:
            raise InvalidError(f"this rank is not in the group of ranks {self.ranks}")
        return self._team

    @property
    def _calls(self) -> Requests:
        """Each checks its arguments, and starts nothing."""
        return self.team.persistent

    def _submit(self, request: Request, packer: Packer, sync_op: bool) -> Task:
        return self._backlog.submit(request, packer, sync_op)

    def __getattr__(self, name: str) -> Any:
        """For use_calc_stream: a CPU has no other stream, so each such call is the blocking one."""
        if not name.endswith("_on_calc_stream"):
            raise AttributeError(f"Tutti's ProcessGroup has no attribute {name!r}")
        return functools.partial(getattr(self, name.removesuffix("_on_calc_stream")), sync_op=True)

    def is_member(self) -> bool:
        """Paddle's own denies it in a group of one, and then leaves the outputs unwritten."""
        return self._team is not None

    def _start_coalescing(self) -> None:
        """For batch_isend_irecv. Messages start as they are called, which cannot deadlock."""

    def _end_coalescing(self, tasks: Sequence[Task] = ()) -> None:
        """The caller waits for each task."""

    def barrier(self, device_id: int = -1) -> Task:
        return self._submit(self._calls.barrier(), Packer(), sync_op=True)

    def all_reduce(self, tensor: Tensor, op: object = 0, sync_op: bool = True) -> Task:
        packer = Packer()
        data = packer.buffer_of(tensor, written=True)
        return self._submit(
            self._calls.allreduce(data, op=op_of(op), dtype=packer.dtype), packer, sync_op
        )

    def broadcast(self, tensor: Tensor, src: int, sync_op: bool = True) -> Task:
        packer = Packer()
        data = packer.buffer_of(tensor, written=src != self.rank)
        return self._submit(self._calls.bcast(data, src, dtype=packer.dtype), packer, sync_op)

    def reduce(self, tensor: Tensor, dst: int, op: object = 0, sync_op: bool = True) -> Task:
        packer = Packer()
        data = packer.buffer_of(tensor, written=dst == self.rank)
        request = self._calls.reduce(data, op=op_of(op), root=dst, dtype=packer.dtype)
        return self._submit(request, packer, sync_op)

    def all_gather(self, outputs: list[Tensor], tensor: Tensor, sync_op: bool = True) -> Task:
        packer = Packer()
        src, dst = (
            packer.buffer_of(tensor),
            packer.buffer_of_all(outputs, self.nranks, written=True),
        )
        request = self._calls.allgatherv(src, dst, sizes_of(outputs), dtype=packer.dtype)
        return self._submit(request, packer, sync_op)

    def all_gather_into_tensor(self, output: Tensor, tensor: Tensor, sync_op: bool = True) -> Task:
        packer = Packer()
        src, dst = packer.buffer_of(tensor), packer.buffer_of(output, written=True)
        return self._submit(self._calls.allgather(src, dst, dtype=packer.dtype), packer, sync_op)

    def reduce_scatter(
        self, output: Tensor, inputs: list[Tensor], op: object = 0, sync_op: bool = True
    ) -> Task:
        packer = Packer()
        dst, src = packer.buffer_of(output, written=True), packer.buffer_of_all(inputs, self.nranks)
        counts = sizes_of(inputs)
        request = self._calls.reduce_scatterv(src, dst, counts, op_of(op), dtype=packer.dtype)
        return self._submit(request, packer, sync_op)

    def reduce_scatter_tensor(
        self, output: Tensor, tensor: Tensor, op: object = 0, sync_op: bool = True
    ) -> Task:
        packer = Packer()
        src, dst = packer.buffer_of(tensor), packer.buffer_of(output, written=True)
        request = self._calls.reduce_scatter(src, dst, op_of(op), dtype=packer.dtype)
        return self._submit(request, packer, sync_op)

    def all_to_all(self, outputs: list[Tensor], inputs: list[Tensor], sync_op: bool = True) -> Task:
        packer = Packer()
        src = packer.buffer_of_all(inputs, self.nranks)
        dst = packer.buffer_of_all(outputs, self.nranks, written=True)
        counts = sizes_of(inputs), sizes_of(outputs)
        return self._submit(
            self._calls.alltoallv(src, dst, *counts, dtype=packer.dtype), packer, sync_op
        )

    def all_to_all_tensor(self, output: Tensor, tensor: Tensor, sync_op: bool = True) -> Task:
        packer = Packer()
        src, dst = packer.buffer_of(tensor), packer.buffer_of(output, written=True)
        return self._submit(self._calls.alltoall(src, dst, dtype=packer.dtype), packer, sync_op)

    def _counts(self, tensor: Tensor, rows: Sequence[int] | None) -> list[int]:
        if not tensor.shape or (not rows and tensor.shape[0] % self.nranks):
            raise InvalidError(f"{self.nranks} ranks cannot share the rows of {list(tensor.shape)}")
        shares = rows or [tensor.shape[0] // self.nranks] * self.nranks
        return [share * math.prod(tensor.shape[1:]) for share in shares]

    def all_to_all_single(
        self,
        output: Tensor,
        tensor: Tensor,
        output_rows: Sequence[int] | None = None,
        input_rows: Sequence[int] | None = None,
        sync_op: bool = True,
    ) -> Task:
        packer = Packer()
        src, dst = packer.buffer_of(tensor), packer.buffer_of(output, written=True)
        counts = self._counts(tensor, input_rows), self._counts(output, output_rows)
        return self._submit(
            self._calls.alltoallv(src, dst, *counts, dtype=packer.dtype), packer, sync_op
        )

    def gather(
        self,
        tensor: Tensor,
        outputs: list[Tensor],
        dst: int,
        sync_op: bool = True,
        use_calc_stream: bool = False,
    ) -> Task:
        packer = Packer()
        mine, everyone = packer.buffer_of(tensor), None
        if dst == self.rank:
            everyone = packer.buffer_of_all(outputs, self.nranks, written=True)
            require_alike(outputs, tensor)
        return self._submit(
            self._calls.gather(mine, everyone, dst, dtype=packer.dtype), packer, sync_op
        )

    def scatter(self, output: Tensor, inputs: list[Tensor], src: int, sync_op: bool = True) -> Task:
        packer = Packer()
        mine, everyone = packer.buffer_of(output, written=True), None
        if src == self.rank:
            everyone = packer.buffer_of_all(inputs, self.nranks)
            require_alike(inputs, output)
        return self._submit(
            self._calls.scatter(everyone, mine, src, dtype=packer.dtype), packer, sync_op
        )

    def scatter_tensor(
        self, output: Tensor, tensor: Tensor, src: int, sync_op: bool = True
    ) -> Task:
        packer = Packer()
        mine = packer.buffer_of(output, written=True)
        everyone = packer.buffer_of(tensor) if src == self.rank else None
        return self._submit(
            self._calls.scatter(everyone, mine, src, dtype=packer.dtype), packer, sync_op
        )

    def send(self, tensor: Tensor, dst: int, sync_op: bool = True) -> Task:
        packer = Packer()
        data = packer.buffer_of(tensor)
        return self._submit(self._calls.send(data, dst, dtype=packer.dtype), packer, sync_op)

    def recv(self, tensor: Tensor, src: int, sync_op: bool = True) -> Task:
        packer = Packer()
        data = packer.buffer_of(tensor, written=True)
        return self._submit(self._calls.recv(data, src, dtype=packer.dtype), packer, sync_op)
