"""The reductions. For AVG on a CPU, Paddle's own scale a tensor first, and not always the input."""

from typing import Any

from paddle import Tensor
from paddle.distributed import ReduceOp

from ._group import ProcessGroup
from ._task import Task
from ._world import resolve_ours


def all_reduce(
    tensor: Tensor, op: Any = ReduceOp.SUM, group: ProcessGroup | None = None, sync_op: bool = True
) -> Task | None:
    """In place. Like Paddle's collectives, it does nothing outside the group."""
    group = resolve_ours(group)
    return group.all_reduce(tensor, op, sync_op) if group.is_member() else None


def reduce(
    tensor: Tensor,
    dst: int,
    op: Any = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    sync_op: bool = True,
) -> Task | None:
    """Writes only the tensor of `dst`, which is a rank of the world."""
    group = resolve_ours(group)
    if dst not in group.ranks:
        raise ValueError(f"rank {dst} is not in the group of ranks {group.ranks}")
    return group.reduce(tensor, group.ranks.index(dst), op, sync_op) if group.is_member() else None


def reduce_scatter(
    tensor: Tensor,
    tensor_list: list[Tensor],
    op: Any = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    sync_op: bool = True,
) -> Task | None:
    """Rank r's tensor becomes the reduction of every rank's tensor_list[r]."""
    group = resolve_ours(group)
    return group.reduce_scatter(tensor, tensor_list, op, sync_op) if group.is_member() else None
