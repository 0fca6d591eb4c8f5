"""The cfsQuota policy: one quota over all BE pods."""

from cotenant.agent.writing.writer import JournaledWriter
from cotenant.api.node import cgroup_files as files
from cotenant.linux.cgroups import Cgroups, Change
from cotenant.linux.quotas import quota_us, with_quota
from cotenant.policy.features import cpu_suppression


class TierQuota:
    """The kubelet gives the tier no quota, so that is the original, whatever a koordlet has left there."""

    def __init__(self, cgroups: Cgroups, writer: JournaledWriter) -> None:
        self._cgroups, self._writer = cgroups, writer
        self._tier = cgroups.layout.tier(files.BESTEFFORT)

    def limit(self, allowed: int, *, capacity: int, floor_us: int) -> int | None:
        """Return the millicores that BE pods now have, or None if the kernel has no quotas."""
        current = self._cgroups.read(self._tier, files.CPU_MAX)
        if current is None:
            return None
        # systemd may have written an older quota of ours, and growth must not start again from there.
        entry = self._writer.entry(self._tier, files.CPU_MAX)
        last = entry.value if entry and quota_us(current) and current != entry.previous else current
        wanted = cpu_suppression.next_quota_us(
            allowed=allowed, current_us=quota_us(last), capacity=capacity, floor_us=floor_us
        )
        self._set(current, with_quota(current, wanted))
        refused = (self._tier, files.CPU_MAX) in self._writer.refused
        return capacity if refused else cpu_suppression.millicores_of(wanted)

    def hold(self) -> None:
        """With nothing measured, keep the last value in place."""
        entry = self._writer.entry(self._tier, files.CPU_MAX)
        current = self._cgroups.read(self._tier, files.CPU_MAX)
        if entry and current is not None:
            self._set(current, entry.value)

    def lift(self) -> None:
        """Take off any quota, also one that is not ours, as the other policy needs."""
        current = self._cgroups.read(self._tier, files.CPU_MAX)
        if current is not None and quota_us(current):
            self._set(current, with_quota(current, None))
        self.undo()

    def undo(self) -> None:
        if self._writer.entry(self._tier, files.CPU_MAX):
            self._writer.undo([self._tier], files.CPU_MAX)

    def _set(self, current: str, wanted: str) -> None:
        self._writer.note_drift(self._tier, files.CPU_MAX, current)
        if current != wanted or not self._writer.entry(self._tier, files.CPU_MAX):
            self._writer.apply(
                [Change(self._tier, files.CPU_MAX, current, wanted, with_quota(current, None))]
            )
