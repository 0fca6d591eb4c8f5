"""A network namespace that holds the control plane and the guest's tap, and has no way out."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

from e2e.lab.host import run

HOST_ADDRESS = "10.77.0.1"
GUEST_ADDRESS = "10.77.0.2"
POD_RANGE = "10.78.0.0/24"
# The API server listens on the `kubernetes` Service's own address, so that pods need no kube-proxy.
API_ADDRESS = "10.96.0.1"
TAP = "tap0"

_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), f"network namespace: {os.strerror(ctypes.get_errno())}")


def join(pid: int) -> None:
    """Move this thread, and what it starts from now on, to the network of a running lab."""
    with open(f"/proc/{pid}/ns/net") as namespace:
        _check(_libc.setns(namespace.fileno(), _CLONE_NEWNET))


@contextmanager
def private_network() -> Iterator[None]:
    """The namespace has no name, so it goes with its last process and leaves nothing to clean up."""
    with open("/proc/thread-self/ns/net") as original:
        _check(_libc.unshare(_CLONE_NEWNET))
        try:
            commands = f"""
                link set lo up
                address add {API_ADDRESS}/32 dev lo
                tuntap add {TAP} mode tap
                address add {HOST_ADDRESS}/24 dev {TAP}
                link set {TAP} up
                route add {POD_RANGE} via {GUEST_ADDRESS}
            """
            run("ip", "-batch", "-", stdin=commands.strip().encode())
            yield
        finally:
            _check(_libc.setns(original.fileno(), _CLONE_NEWNET))
