"""Where a CPU sits in its machine."""

from typing import NamedTuple


class Cpu(NamedTuple):
    id: int
    core: int  # Unique only within its socket.
    socket: int
    node: int  # NUMA.
