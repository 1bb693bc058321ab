"""Data-parallel training. Paddle's own DataParallel takes no process group written in Python."""

import array
import contextlib
import weakref
from collections.abc import Iterator
from typing import Any, cast

import paddle
from paddle.base import core

from ._group import ProcessGroup
from ._world import resolve_ours


def is_shared(tensor: Any) -> bool:
    """Paddle marks what each rank has its own of, such as an expert."""
    return not getattr(tensor, "no_sync", False)


class DataParallel(paddle.nn.Layer):
    """Starts every rank from the first one's state, and averages gradients as backward ends."""

    def __init__(self, layers: paddle.nn.Layer, group: ProcessGroup | None = None) -> None:
        super().__init__()
        self._layers = layers
        self._group = resolve_ours(group)
        self._syncing, self._due = True, False
        for tensor in filter(is_shared, [*layers.parameters(), *layers.buffers()]):
            self._group.broadcast(tensor, 0)
        self._watched: set[int] = set()
        self._watch_parameters()

    def _trained(self) -> list[Any]:
        return [p for p in self._layers.parameters() if is_shared(p) and not p.stop_gradient]

    def _watch_parameters(self) -> None:
        """A frozen parameter takes no hook, and may be unfrozen later."""
        # Python's collector cannot see a cycle that runs through Paddle's hooks.
        notice = weakref.WeakMethod(self._notice_gradient)

        def hook() -> None:
            if method := notice():
                method()

        for parameter in self._trained():
            if id(parameter) not in self._watched:
                self._watched.add(id(parameter))
                parameter._register_backward_hook(hook)

    def _notice_gradient(self) -> None:
        if self._syncing and not self._due:
            self._due = True
            cast(Any, core).eager._add_backward_final_hook(self._average_gradients)

    def _average_gradients(self) -> None:
        """A parameter that only some ranks used counts as zero on the others."""
        self._due = False
        parameters = self._trained()
        used = array.array("B", [parameter.grad is not None for parameter in parameters])
        self._group.team.allreduce(used, op="max")
        tasks = []
        for parameter, anywhere in zip(parameters, used, strict=True):
            if anywhere:
                if parameter.grad is None:
                    parameter.grad = paddle.zeros_like(parameter)
                average = paddle.distributed.ReduceOp.AVG
                tasks.append(self._group.all_reduce(parameter.grad, average, sync_op=False))
        for task in tasks:
            task.wait()

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients add up locally, until the first backward pass after the block."""
        before, self._syncing = self._syncing, False
        try:
            yield
        finally:
            self._syncing = before

    def forward(self, *inputs: Any, **options: Any) -> Any:
        self._watch_parameters()
        return self._layers(*inputs, **options)

    def state_dict(self, *arguments: Any, **options: Any) -> Any:
        """The wrapped layer's, so a checkpoint loads without the wrapper."""
        return self._layers.state_dict(*arguments, **options)

    def set_state_dict(self, *arguments: Any, **options: Any) -> Any:
        return self._layers.set_state_dict(*arguments, **options)

    set_dict = load_dict = set_state_dict
