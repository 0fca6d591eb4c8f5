"""The node's online CPUs, and where each sits."""

import os
from pathlib import Path

from cotenant.api.lending_annotations import HIGHEST_CPU
from cotenant.api.node.id_list import parse_id_list
from cotenant.api.node.topology import Cpu
from cotenant.linux.cgroups import read


def cpu_ids(text: str | None) -> frozenset[int]:
    """Read a kernel's list of CPUs. One that is missing or unreadable is empty."""
    try:
        return frozenset(parse_id_list(text or "", highest=HIGHEST_CPU))
    except ValueError:
        return frozenset()


class Topology:
    def __init__(self, folder: Path) -> None:
        """`folder` is the node's /sys/devices/system/cpu."""
        self._folder = folder
        self._online: str | None = None
        self._cpus: tuple[Cpu, ...] = ()

    def cpus(self) -> tuple[Cpu, ...]:
        online = read(f"{self._folder}/online")
        if online != self._online:
            try:
                self._online, self._cpus = online, tuple(map(self._describe, sorted(cpu_ids(online))))
            except (OSError, ValueError):  # A CPU has just gone offline.
                self._online, self._cpus = None, ()
        return self._cpus

    def _describe(self, cpu: int) -> Cpu:
        folder = f"{self._folder}/cpu{cpu}"
        nodes = (name[4:] for name in os.listdir(folder) if name.startswith("node") and name[4:].isdigit())
        return Cpu(
            id=cpu,
            core=int(read(f"{folder}/topology/core_id") or ""),
            socket=int(read(f"{folder}/topology/physical_package_id") or ""),
            node=int(next(nodes, 0)),
        )
