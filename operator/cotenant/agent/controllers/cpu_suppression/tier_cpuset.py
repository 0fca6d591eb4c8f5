"""The cpuset policy: BE pods run on a few of the node's CPUs."""

import errno
from collections.abc import Collection, Sequence
from functools import lru_cache

from cotenant.agent.controller import NodeCpus
from cotenant.agent.writing.writer import JournaledWriter
from cotenant.api.node import cgroup_files as files
from cotenant.api.node.id_list import format_id_list
from cotenant.linux.cgroups import Cgroups, Change
from cotenant.linux.cpu_manager import Checkpoint
from cotenant.linux.topology import cpu_ids
from cotenant.policy.features.cpu_suppression.cpusets import choose_cpus, choose_shared_cpus, cpu_count

MAX_CGROUPS_IN_TIER = 16384

_choose = lru_cache(maxsize=8)(choose_cpus)
_choose_shared = lru_cache(maxsize=8)(choose_shared_cpus)


class TierCpuset:
    """Narrows the tier. Where the kubelet gives containers cpusets, it narrows each container instead.

    There, a narrow tier would make cgroup v1 refuse every new BE container, which asks for all shared CPUs.
    """

    def __init__(self, cgroups: Cgroups, writer: JournaledWriter) -> None:
        self._cgroups, self._writer = cgroups, writer
        self._tier = cgroups.layout.tier(files.BESTEFFORT)
        self._v1 = cgroups.layout.version == 1
        self._reaches_down = True
        self._settled: str | None = None
        self._count: int | None = None

    @property
    def available(self) -> bool:
        return self._cgroups.read(self._tier, files.CPUSET) is not None

    def by_container(self, kubelet: Checkpoint | None) -> bool:
        """Where the kubelet's policy is unknown, choose the way that can refuse no container."""
        return kubelet.policy_name == "static" if kubelet else self._v1

    def limit(
        self, allowed: int, *, cpus: NodeCpus, barred: Collection[int], lsr_cpus: frozenset[int]
    ) -> int:
        """Return how many CPUs BE pods now have, or 0 if none is eligible."""
        online, kubelet, exclusive = cpus
        by_container = self.by_container(kubelet)
        pool = cpu_ids(kubelet.default_cpu_set if kubelet else None) or cpu_ids(self._all_cpus())
        eligible = tuple(cpu for cpu in online if cpu.id in pool and cpu.id not in barred)
        if not eligible:
            self.undo()
            return 0
        current = self._cgroups.read(self._tier, files.CPUSET) or ""
        had = self._count if by_container else len(cpu_ids(current))
        count = cpu_count(allowed=allowed, current=had or len(online), all_cpus=len(online))
        if exclusive is None:
            chosen = _choose(count, eligible, lsr_cpus)
        else:
            chosen = _choose_shared(count, eligible, tuple(cpu for cpu in online if cpu.id in exclusive))
        self._count = len(chosen)
        if by_container:
            self._narrow_containers(format_id_list(chosen))
        else:
            self._undo([each for each in self._writer.cgroups_with(files.CPUSET) if each != self._tier])
            # Cpusets below may be the kubelet's, unless its policy is known.
            self._set_tier(current, format_id_list(chosen), reach_down=kubelet is not None)
        return len(online) if (self._tier, files.CPUSET) in self._writer.refused else len(chosen)

    def lift(self, kubelet: Checkpoint | None) -> None:
        """Widen the tier, also if it was not we who narrowed it, as the other policy needs."""
        self.undo()
        current = self._cgroups.read(self._tier, files.CPUSET)
        if current and not cpu_ids(self._all_cpus()) <= cpu_ids(current):
            self._set_tier(current, self._open_text(), reach_down=self._v1 or not self.by_container(kubelet))

    def undo(self) -> None:
        self._count = self._settled = None
        self._undo(self._writer.cgroups_with(files.CPUSET)[::-1])

    def _undo(self, cgroups: Sequence[str]) -> None:
        if cgroups:
            self._writer.undo(cgroups, files.CPUSET, self._write)

    def _set_tier(self, current: str, wanted: str, *, reach_down: bool) -> None:
        self._writer.note_drift(self._tier, files.CPUSET, current)
        # The write is repeated once, for a pod that copied the old value while the new one was on its way.
        if current != wanted or self._settled != wanted:
            self._reaches_down = reach_down
            self._writer.apply(
                [Change(self._tier, files.CPUSET, current, wanted, self._open_text())], self._write
            )
            self._settled = wanted if current == wanted and self._writer.enforcing else None

    def _narrow_containers(self, wanted: str) -> None:
        pods = self._cgroups.children(self._tier, files.CPUSET)
        containers = {
            self._innermost(each) for pod in pods for each in self._cgroups.children(pod, files.CPUSET)
        }
        self._undo([each for each in self._writer.cgroups_with(files.CPUSET) if each not in containers])
        changes = []
        for cgroup in containers:
            current = self._cgroups.read(cgroup, files.CPUSET)
            # On v1, an empty one is a cgroup that its runtime has not set up yet.
            if current is not None and current != wanted and (current or not self._v1):
                original = self._writer.underlying(cgroup, files.CPUSET, current)
                changes.append(Change(cgroup, files.CPUSET, current, wanted, original))
        self._writer.apply(changes, self._write)

    def _innermost(self, container: str) -> str:
        """The runtime writes the kubelet's cpuset there, and cgroup v1 would refuse that under a narrow parent."""
        inner = self._cgroups.levels(container)[-1]
        return (
            inner if inner == container or self._cgroups.read(inner, files.CPUSET) is not None else container
        )

    def _write(self, change: Change) -> None:
        """cgroup v1 needs each parent to cover its children at every moment."""
        reaches_down = self._v1 or (self._reaches_down and change.cgroup == self._tier)
        tree = {change.cgroup: change.current}
        for cgroup in (
            self._cgroups.descendants(change.cgroup, files.CPUSET, limit=MAX_CGROUPS_IN_TIER)
            if reaches_down
            else ()
        ):
            # On v2, an empty one follows its parent by itself.
            if text := self._cgroups.read(cgroup, files.CPUSET):
                tree[cgroup] = text
        if self._v1:
            both = format_id_list(cpu_ids(change.wanted).union(*map(cpu_ids, set(tree.values()))))
            for cgroup, text in tree.items():
                if text != both and not cpu_ids(change.wanted) <= cpu_ids(text):
                    self._put(cgroup, both)
                    tree[cgroup] = both
        for cgroup, text in reversed(tree.items()):
            if text != change.wanted:
                self._put(cgroup, change.wanted)

    def _put(self, cgroup: str, text: str) -> None:
        try:
            self._cgroups.write(cgroup, files.CPUSET, f"{text}\n")
        except OSError as error:
            if text or error.errno != errno.ENOSPC:
                raise
            # The kernel lets no cpuset with tasks in it become empty again. All CPUs come to the same.
            self._cgroups.write(cgroup, files.CPUSET, self._all_cpus())

    def _all_cpus(self) -> str:
        name = files.CPUSET if self._v1 else f"{files.CPUSET}.effective"
        return self._cgroups.read(self._cgroups.layout.root, name) or ""

    def _open_text(self) -> str:
        """The kubelet never narrows the tier, so this is the original, whatever a koordlet has left there."""
        return self._all_cpus() if self._v1 else ""
