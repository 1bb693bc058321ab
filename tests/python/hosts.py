"""Two test hosts: network namespaces that a veth joins, with eth0 at 10.0.0.1 and 10.0.0.2."""

import contextlib
import ctypes
import subprocess
from pathlib import Path

import pytest
from ranks import eventually, run_command

# A host has its own /sys and /etc/hosts, and asks no name server. Its holder ends with its input.
HOLD = """
    mount -t tmpfs -o strictatime none /sys
    echo 'hosts: files' >/sys/nsswitch.conf
    echo '127.0.0.1 localhost' >/sys/hosts
    for file in hosts nsswitch.conf; do mount --bind /sys/$file /etc/$file; done
    umount /sys
    mount -t sysfs sysfs /sys
    ip link set lo up
    echo
    exec cat
"""


def inside(pid):
    """The start of a command that runs there."""
    return "nsenter", "--target", str(pid), "--user", "--net", "--mount", "--preserve-credentials"


def run_on(pid, script):
    return run_command(*inside(pid), "sh", "-ec", script)


@contextlib.contextmanager
def _host(*start):
    command = *start, "--net", "--mount", "sh", "-ec", HOLD
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("test hosts are network namespaces, which this user cannot make")
        yield holder.pid


def connect(hosts, interface, subnet):
    """Gives them another link, on which they are .1 and .2."""
    run_on(hosts[0], f"ip link add {interface} type veth peer name {interface} netns {hosts[1]}")
    for number, pid in enumerate(hosts, 1):
        run_on(pid, f"ip addr add {subnet}.{number}/24 dev {interface}; ip link set {interface} up")
    # Asking for one link spares the second that the kernel may take to call it up.
    eventually(lambda: all("state UP" in run_on(pid, f"ip link show {interface}") for pid in hosts))


@contextlib.contextmanager
def two_hosts():
    with _host("unshare", "--map-root-user") as first, _host(*inside(first), "unshare") as second:
        connect((first, second), "eth0", "10.0.0")
        yield first, second


def enter(pid):
    for kind in ("user", "net", "mnt"):
        with open(f"/proc/{pid}/ns/{kind}") as space:
            assert ctypes.CDLL(None).setns(space.fileno(), 0) == 0


def received(interface="eth0"):
    """Bytes so far, on the host that this process has entered."""
    return int(Path("/sys/class/net", interface, "statistics/rx_bytes").read_text())
