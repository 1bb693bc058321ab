"""Where Paddle's own Python code must be told of a world that is not Paddle's."""

import importlib
import os
from collections.abc import Callable
from typing import Any, cast

from paddle.base import core
from paddle.distributed import collective, parallel

# The first NCCL that averages.
AVERAGING_NCCL = 21000


def declare_averaging(is_ours: Callable[[], bool]) -> None:
    """Has Paddle pass ReduceOp.AVG on to the group, while `is_ours`.

    Otherwise it scales a tensor and asks for a sum. That is the output in a reduce_scatter, it
    spoils the senders' tensors in a reduce, and it truncates integers. Its functions may have been
    imported already, so what changes is the two questions that they ask.
    """
    natives = cast(Any, core)
    reducing: Any = importlib.import_module("paddle.distributed.communication.reduce")
    version, supported = getattr(natives, "nccl_version", None), reducing.is_avg_reduce_op_supported

    def nccl_version() -> Any:
        if is_ours():
            return AVERAGING_NCCL
        if version is None:
            raise AttributeError("this Paddle was built without NCCL, and has no nccl_version")
        return version()

    if not core.is_compiled_with_nccl():
        natives.nccl_version = nccl_version
    reducing.is_avg_reduce_op_supported = lambda: is_ours() or supported()


def show_variables(variables: dict[str, str | None]) -> None:
    """Sets or removes them in os.environ, where Paddle's samplers and get_rank look.

    The process's own environment stays as it is: a thread that reads it during a change may crash.
    """
    shown = cast(Any, os.environ)._data
    for name, value in variables.items():
        if value is None:
            shown.pop(os.fsencode(name), None)
        else:
            shown[os.fsencode(name)] = os.fsencode(value)
    if variables:
        cast(Any, parallel)._global_parallel_env = cast(Any, collective)._global_env = None
