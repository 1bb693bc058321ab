"""Tutti as the process group of Paddle's CPU tensors.

After init_process_group the collectives of paddle.distributed run on Tutti. They are here under
the same names, so that `import tutti_ccl.paddle as dist` serves a whole program.
"""

from paddle.distributed import (
    ReduceOp,
    all_gather,
    all_gather_object,
    all_reduce,
    alltoall,
    alltoall_single,
    barrier,
    broadcast,
    broadcast_object_list,
    gather,
    irecv,
    isend,
    recv,
    reduce,
    reduce_scatter,
    scatter,
    scatter_object_list,
    send,
)
from paddle.distributed.communication.batch_isend_irecv import P2POp, batch_isend_irecv

from ._data_parallel import DataParallel
from ._group import ProcessGroup
from ._world import (
    destroy_process_group,
    get_rank,
    get_world_size,
    group,
    init_process_group,
    is_initialized,
    new_group,
)

__all__ = [
    "DataParallel",
    "P2POp",
    "ProcessGroup",
    "ReduceOp",
    "all_gather",
    "all_gather_object",
    "all_reduce",
    "alltoall",
    "alltoall_single",
    "barrier",
    "batch_isend_irecv",
    "broadcast",
    "broadcast_object_list",
    "destroy_process_group",
    "gather",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "irecv",
    "is_initialized",
    "isend",
    "new_group",
    "recv",
    "reduce",
    "reduce_scatter",
    "scatter",
    "scatter_object_list",
    "send",
]
