"""The backend "tutti" of torch.distributed. Importing this loads neither PyTorch nor Tutti."""

from __future__ import annotations

import importlib.util
import os
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path
    from types import FrameType, ModuleType

__all__ = ["build", "register", "zeros"]

_extension: ModuleType | None = None


def register() -> None:
    """Makes the name known to PyTorch, whose entry points call this. Nothing is built yet."""
    import torch.distributed as dist

    if dist.is_available() and "TUTTI" not in dist.Backend._plugins:
        dist.Backend.register_backend("tutti", _create, extended_api=True, devices=_devices())


def _devices() -> list[str]:
    """Those that this PyTorch was built for. Asking for GPUs would start a driver at import."""
    import torch

    return ["cpu", *(kind for kind in ("cuda", "xpu") if getattr(torch.version, kind, None))]


def build() -> Path:
    """Compiles the backend for the installed PyTorch, unless that is done, and returns its path."""
    from . import _build

    return _build.build()


def zeros(shape: int | Sequence[int], dtype: Any = None, group: Any = None) -> Any:
    """Collective over the group. A tensor in memory that the ranks of a host share."""
    import torch
    import torch.distributed as dist

    from .. import _shared

    group = group or dist.distributed_c10d._get_default_group()
    backend = group._get_backend(torch.device("cpu"))
    backend = getattr(backend, "wrapped_pg", backend)
    if backend.name() != "tutti":
        raise ValueError(f'the group has the backend "{backend.name()}", not "tutti"')

    def take(nbytes: int) -> memoryview:
        # The group may be holding back collectives that must reach the team first.
        backend.barrier().wait()
        return _shared.allocate(_load().team_of(backend), nbytes)

    return _shared.zeros(take, shape, dtype or torch.get_default_dtype())


def _load() -> ModuleType:
    global _extension
    if _extension is None:
        import ctypes

        from .. import _library

        # The extension names the library without a path, so that any installation can use it.
        ctypes.CDLL(os.fspath(_library.shared_object()))
        spec = importlib.util.spec_from_file_location("tutti_backend", build())
        assert spec is not None and spec.loader is not None
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        _extension = module
    return _extension


def _create(group: Any, options: object) -> Any:
    from . import _groups

    place = group.store, group.group_rank, group.group_size
    backend = _groups.join(*place, group.timeout.total_seconds(), group.group_id, options)
    alone = _stands_alone(sys._getframe(1))
    return _load().wrap(group.store, backend, _devices()) if alone else backend


def _stands_alone(caller: FrameType) -> bool:
    """Whether a whole group may replace PyTorch's, which then adds no other backend or wrapper.

    Only a whole group can give its own name, and PyTorch passes a backend no word of the others.
    So this takes the proof from the very map that the caller is working through, found by its
    type. Without that proof the group is PyTorch's own, and merely calls itself "custom". So it
    is with a `device_id`, which PyTorch has put on its own group by now.
    """
    from torch._C._distributed_c10d import DebugLevel, ProcessGroup, get_debug_level
    from torch.distributed.distributed_c10d import BackendConfig

    maps = [
        value.get_device_backend_map()
        for value in caller.f_locals.values()
        if isinstance(value, BackendConfig)
    ]
    bound = any(
        isinstance(value, ProcessGroup) and value.bound_device_id is not None
        for value in caller.f_locals.values()
    )
    ours = dict.fromkeys(_devices(), "tutti")
    return maps == [ours] and not bound and get_debug_level() != DebugLevel.DETAIL
