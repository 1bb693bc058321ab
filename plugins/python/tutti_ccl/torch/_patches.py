"""Where PyTorch knows only its own backends and offers no hook, its functions are wrapped. What
they do for any other backend stays as it was."""

import functools
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d

from . import _is_ours, _unwrap

c10d: Any = distributed_c10d


def backends_of(group: Any) -> list[Any]:
    return [_unwrap(group._get_backend(device)) for device in group._device_types]


class _Plugins(dict[str, Any]):
    """A table with one more plugin than it lists."""

    def __init__(self, listed: dict[str, Any], name: str) -> None:
        super().__init__(listed)
        self._unlisted = {name: self.pop(name)}

    def __contains__(self, name: object) -> bool:
        return name in self._unlisted or super().__contains__(name)

    def __missing__(self, name: str) -> Any:
        return self._unlisted[name]


def register_quietly(name: str, create: Callable[..., Any], devices: list[str]) -> None:
    """Registers a backend, and leaves the groups of the others as they would be without it."""
    defaults = dict(c10d.Backend.default_device_backend_map)
    c10d.Backend.register_backend(name, create, extended_api=True, devices=devices)
    # Older releases make a plugin the default of XPU.
    c10d.Backend.default_device_backend_map.update(defaults)
    if not hasattr(c10d, "set_timeout"):
        # Before 2.14, any listed plugin leaves a "cpu:gloo" group with no name or default backend.
        c10d.Backend._plugins = _Plugins(c10d.Backend._plugins, name.upper())
        c10d._set_pg_timeout = _with_our_timeouts(c10d._set_pg_timeout)


def _with_our_timeouts(set_theirs: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(set_theirs)
    def set_timeout(timeout: timedelta, group: Any = None) -> None:
        found = c10d._get_default_group() if group is None else group
        backends = backends_of(found) if isinstance(found, dist.ProcessGroup) else []
        ours = [backend for backend in backends if _is_ours(backend)]
        for backend in ours:
            backend._set_default_timeout(timeout)
        if not ours or len(ours) < len(backends):
            set_theirs(timeout, group)

    return set_timeout


@functools.cache
def prepare_for_groups() -> None:
    """Once the process has a group of Tutti's."""
    find_source = c10d._get_split_source

    def find_nccl_source(*arguments: Any) -> Any:
        """`new_group` takes any backend that can split for NCCL's, whose calls it then makes."""
        source = find_source(*arguments)
        return None if _is_ours(source) else source

    c10d._get_split_source = find_nccl_source
    if hasattr(c10d, "_finalize_shrunk_group"):
        c10d._finalize_shrunk_group = _with_our_shrinks(c10d._finalize_shrunk_group)


def _with_our_shrinks(finalize: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch files any shrunk backend under Gloo's or NCCL's type, and DDP then casts it to that
    class. It also takes the excluded ranks of a subgroup for global ones, and keeps the world's old
    numbers."""

    def finalize_ours(info: dict[str, Any], excluded: set[int], backend: Any, *more: Any) -> Any:
        if not _is_ours(backend):
            return finalize(info, excluded, backend, *more)
        old = info["process_group"]
        devices = [each for each in old._device_types if _is_ours(_unwrap(old._get_backend(each)))]
        members = dist.get_process_group_ranks(old)
        left = [member for rank, member in enumerate(members) if rank not in excluded]
        group = finalize(info, excluded, backend, *more)
        for device in devices:
            group._register_backend(device, dist.ProcessGroup.BackendType.CUSTOM, backend)
        group._set_default_backend(dist.ProcessGroup.BackendType.CUSTOM)
        numbers = range(len(left)) if info["is_default_group"] else left
        c10d._world.pg_group_ranks[group] = {number: rank for rank, number in enumerate(numbers)}
        return group

    return finalize_ours
