"""How ranks reach a framework's store, which is the best way for them to reach rank 0."""

import contextlib
import functools
import ipaddress
import socket

from ._binding import library

THIS_HOST = b"127.0.0.1"


def describe(store_host: str | None) -> bytes:
    """This rank's network namespace, and the store's address as seen from there."""
    return b"%x %s" % (library().tutti_loopback_key(), _address_of(store_host))


@functools.cache
def _address_of(host: str | None) -> bytes:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM) if host else []
    except (OSError, UnicodeError):
        return b""
    return str(found[0][4][0]).encode() if found else b""


def choose(routes: list[bytes]) -> bytes | None:
    """The address for rank 0's id. Other hosts count first: rank 0's may say localhost."""
    seen = [route.partition(b" ") for route in routes]
    remote = [address for network, _, address in seen if network != seen[0][0]]
    if not remote:
        return THIS_HOST
    return next(filter(None, map(_source_toward, dict.fromkeys([*remote, seen[0][2]]))), None)


def _source_toward(text: bytes) -> bytes | None:
    """Connecting a datagram socket sends nothing."""
    with contextlib.suppress(ValueError, OSError):
        address = ipaddress.ip_address(text.decode())
        family = socket.AF_INET if address.version == 4 else socket.AF_INET6
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((str(address), 1))
            source = ipaddress.ip_address(probe.getsockname()[0])
        return None if source.is_loopback else str(source).encode()
    return None
