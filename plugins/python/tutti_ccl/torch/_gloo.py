"""Puts Tutti in Gloo's place, for `tutti exec`.

Every release makes Gloo's groups by calling the class ProcessGroupGloo, as torchft and vLLM do by
themselves. So the class is replaced, and that one change serves every way of asking for Gloo.
"""

import functools
import os
import weakref
from collections import deque
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch._C import _distributed_c10d as native
from torch.distributed import distributed_c10d

from . import _is_ours, _load, _making, _patches, _unwrap

Gloo: Any = native.ProcessGroupGloo
Group: Any = native.ProcessGroup
GLOO, CUSTOM = Group.BackendType.GLOO, Group.BackendType.CUSTOM
UNDEFINED = Group.BackendType.UNDEFINED

# Of the devices that the program has made for its options. Gloo's own object does not tell.
_interfaces: dict[object, str] = {}


def _stands_in(backend: Any) -> bool:
    return _is_ours(backend) and bool(backend.name() == "gloo")


class _Substitute(type(Gloo)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        if cls is ProcessGroupGloo:
            return _stands_in(instance) or isinstance(instance, Gloo)
        return bool(super().__instancecheck__(instance))

    def __getattr__(cls, name: str) -> Any:
        """Gloo's class has its calls from the one that all backends share."""
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(native.Backend, name)

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        """The backend's class exists only once it is compiled, so a subclass gets it here."""
        if cls is ProcessGroupGloo:
            return _construct(None, *arguments, **keywords)
        return super(_Substitute, _with_backend(cls)).__call__(*arguments, **keywords)


@functools.cache
def _with_backend(subclass: type) -> Any:
    backend = _load().Backend
    bases = (subclass, backend)
    return subclass if issubclass(subclass, backend) else _Substitute(subclass.__name__, bases, {})


class ProcessGroupGloo(metaclass=_Substitute):
    """Takes the arguments of Gloo's class, and gives a backend of Tutti's."""

    Device, Options, _Options = Gloo.Device, Gloo.Options, Gloo._Options
    create_default_device = Gloo.create_default_device

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        _construct(self, *arguments, **keywords)

    @staticmethod
    @functools.cache
    def create_device(
        hostname: str = "", interface: str = "", lazy_init: bool | None = None
    ) -> Any:
        device = Gloo.create_device(hostname, interface)
        _interfaces[device] = interface
        return device


def _construct(
    instance: Any,
    store: Any,
    rank: int,
    size: int,
    timeout: Any = dist.default_pg_timeout,
    enable_reconfigure: bool = False,
    *,
    options: Any = None,
) -> Any:
    """The `instance` is one of a subclass, or None."""
    from . import _groups

    options = timeout if isinstance(timeout, Gloo._Options) else options
    if options is None:
        options = Gloo._Options()
        options._timeout = timeout if isinstance(timeout, timedelta) else timedelta(seconds=timeout)

    def make(*arguments: Any) -> Any:
        backend_class = _load().Backend
        if (backend := instance) is None:
            backend = backend_class(*arguments)
        else:
            backend_class.__init__(backend, *arguments)
        backend.options = options
        return backend

    making = _making.find()
    place = store, rank, size, options._timeout.total_seconds(), making.name if making else "gloo"
    membership = _groups.Membership(*place, as_gloo=True, interfaces=_interfaces_of(options))
    # A program makes the class by itself to join the ranks of several jobs, as torchft does.
    membership = membership.known_from(making)._replace(of_any_job=making is None)
    if enable_reconfigure or getattr(options, "enable_reconfigure", False):
        return _groups.await_reconfigure(membership, make=make)
    return _groups.join(membership, make=make)


def _interfaces_of(options: Any) -> str:
    named = [_interfaces.get(device, "") for device in options._devices]
    names = named or os.environ.get("GLOO_SOCKET_IFNAME", "").split(",")
    return ",".join(filter(None, map(str.strip, names)))


# ---- The group around a backend ----


def _claim_no_gloo_type() -> None:
    """DDP casts the backend of a group whose default type is Gloo's to Gloo's class, and crashes.

    So such a group gets the custom type. A group holds one backend of each type, though, and where
    another backend may be the custom one, this takes the undefined type.
    """
    set_default, register = Group._set_default_backend, Group._register_backend
    # Not a weak dictionary, whose callback would swallow a Ctrl-C that came as a group was ending.
    # A group's backends are registered as it is made, so only the latest groups matter.
    types: deque[tuple[weakref.ref[Any], Any]] = deque(maxlen=1024)

    def set_default_backend(group: Any, backend_type: Any) -> None:
        if backend_type == GLOO:
            making = _making.find()
            backend_type = UNDEFINED if making and making.has_others() else CUSTOM
            types.append((weakref.ref(group), backend_type))
            for device in group._device_types:
                if isinstance(_unwrap(backend := group._get_backend(device)), ProcessGroupGloo):
                    register(group, device, backend_type, backend)
        set_default(group, backend_type)

    def register_backend(group: Any, device: Any, backend_type: Any, backend: Any = None) -> None:
        if backend_type == GLOO:
            backend_type = next((taken for each, taken in list(types) if each() is group), GLOO)
        register(group, device, backend_type, backend)

    Group._set_default_backend, Group._register_backend = set_default_backend, register_backend


def _answer_as_gloo(method: str) -> None:
    """A group of the custom type gives no backend's name, and before 2.14 no sequence number."""
    original, name_of = getattr(Group, method), Group.name

    @functools.wraps(original)
    def answer(group: Any) -> Any:
        backends = _patches.backends_of(group) if name_of(group) == "custom" else []
        if backends and all(isinstance(backend, ProcessGroupGloo) for backend in backends):
            return getattr(backends[0], method)()
        return original(group)

    setattr(Group, method, answer)


@functools.cache
def take_its_place() -> None:
    _claim_no_gloo_type()
    for method in "_get_sequence_number_for_group", "_get_backend_name", "name":
        _answer_as_gloo(method)
    ProcessGroupGloo.__module__ = Gloo.__module__
    for module in native, distributed_c10d, dist:
        vars(module)["ProcessGroupGloo"] = ProcessGroupGloo
