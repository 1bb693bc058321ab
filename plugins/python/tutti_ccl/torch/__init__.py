"""The backend "tutti" of torch.distributed. Importing this loads neither PyTorch nor Tutti."""

from __future__ import annotations

import importlib.util
import os
import threading
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Sequence
    from datetime import timedelta
    from pathlib import Path
    from types import ModuleType

__all__ = ["build", "make_group", "order_on_streams", "register", "zeros"]

_extension: ModuleType | None = None
_orders_on_streams = False
# A second thread would get the extension before the first had filled it.
_loading = threading.Lock()


def _forget_loader() -> None:
    global _loading
    _loading = threading.Lock()


os.register_at_fork(after_in_child=_forget_loader)


def register() -> None:
    """Makes the name known to PyTorch, whose entry points call this. Nothing is built yet."""
    import torch.distributed as dist

    if dist.is_available() and "TUTTI" not in dist.Backend._plugins:
        from . import _patches

        _patches.register_quietly("tutti", _create, _devices())


def _devices() -> list[str]:
    """Those that this PyTorch was built for. Asking for GPUs would start a driver at import."""
    import torch

    return ["cpu", *(kind for kind in ("cuda", "xpu") if getattr(torch.version, kind, None))]


def build() -> Path:
    """Compiles the backend for the installed PyTorch, unless that is done, and returns its path."""
    from . import _build

    return _build.build()


def make_group(store: Any, rank: int, size: int, timeout: timedelta) -> Any:
    """A process group of the ranks that share `store`, whatever has launched them.

    It needs no init_process_group, and ends with its last reference.
    """
    from . import _groups

    place = store, rank, size, timeout.total_seconds(), "tutti"
    return _load().wrap(
        store, _groups.join(_groups.Membership(*place, of_any_job=True)), _devices()
    )


def order_on_streams(enabled: bool = True) -> None:
    """In the groups that are made from now on, `wait()` orders CUDA streams and does not block."""
    global _orders_on_streams
    _orders_on_streams = enabled


def zeros(shape: int | Sequence[int], dtype: Any = None, group: Any = None) -> Any:
    """Collective over the group. A tensor in memory that the ranks of a host share."""
    import torch
    import torch.distributed as dist

    from .. import _binding, _shared

    group = group or dist.distributed_c10d._get_default_group()
    backend = _unwrap(group._get_backend(torch.device("cpu")))
    if not _is_ours(backend):
        raise ValueError(f'the group has the backend "{backend.name()}", not "tutti"')

    def take(nbytes: int) -> memoryview:
        # The group may be holding back collectives that must reach the team first.
        ignored = _binding.library().tutti_stats_ignore(1)
        try:
            backend.barrier().wait()
        finally:
            _binding.library().tutti_stats_ignore(ignored)
        return _shared.allocate(_load().team_of(backend), nbytes)

    return _shared.zeros(take, shape, dtype or torch.get_default_dtype())


def _unwrap(backend: Any) -> Any:
    """TORCH_DISTRIBUTED_DEBUG=DETAIL wraps each backend."""
    return getattr(backend, "wrapped_pg", backend)


def _is_ours(backend: object) -> bool:
    return _extension is not None and isinstance(backend, _extension.Backend)


def _load() -> ModuleType:
    global _extension
    if _extension is None:
        import ctypes

        from .. import _library
        from ._terms import TERMS

        # The extension names the library without a path, so that any installation can use it.
        ctypes.CDLL(os.fspath(_library.shared_object()))
        spec = importlib.util.spec_from_file_location("tutti_backend", build())
        assert spec is not None and spec.loader is not None
        with _loading:
            if _extension is None:
                module = importlib.util.module_from_spec(spec)
                spec.loader.exec_module(module)
                module.set_library_files(TERMS.libraries, TERMS.entries)
                _extension = module
    return _extension


def _create(group: Any, options: object) -> Any:
    from . import _groups, _making

    making = _making.find()
    place = group.store, group.group_rank, group.group_size, group.timeout.total_seconds()
    device = making.cuda_device() if making and _orders_on_streams else -1
    membership = _groups.Membership(*place, group.group_id, ordered_device=device)
    meet = _groups.await_reconfigure if getattr(group, "enable_reconfigure", 0) else _groups.join
    backend = meet(membership.known_from(making), options)
    if making and making.stands_alone(dict.fromkeys(_devices(), "tutti")):
        return _load().wrap(group.store, backend, _devices())
    if making:
        making.default_to_custom()
    return backend
