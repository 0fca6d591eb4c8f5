"""The node's CPUs, and which of them the kubelet keeps from BE pods."""

from typing import NamedTuple

from cotenant.agent.host import Host
from cotenant.api.topology import Cpu
from cotenant.linux.cpu_manager import Checkpoint, CpuManager
from cotenant.linux.topology import Topology, cpu_ids


class NodeCpus(NamedTuple):
    online: tuple[Cpu, ...] = ()
    kubelet: Checkpoint | None = None
    exclusive: frozenset[int] | None = None
    """Those outside the kubelet's shared pool. None if it keeps no such pool."""


class CpuWatch:
    def __init__(self, host: Host) -> None:
        self._topology, self._kubelet = Topology(host.root / "sys/devices/system/cpu"), CpuManager(host.proc)

    def look(self, now: float) -> NodeCpus:
        online, kubelet = self._topology.cpus(), self._kubelet.checkpoint(now)
        shared = cpu_ids(kubelet.default_cpu_set if kubelet else None)
        return NodeCpus(online, kubelet, frozenset(cpu.id for cpu in online) - shared if shared else None)
