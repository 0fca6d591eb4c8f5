"""Keeps systemd's record of the tiers' memory protection in step with their files.

Under the systemd driver the kubelet updates the tiers every minute, and systemd then writes all that it holds
for them. A value that only the file has is lost until the next round, and for as long as the agent is away.
"""

import logging
import math
from pathlib import Path

from cotenant.api import cgroup_files as files
from cotenant.api.journal import FileChange
from cotenant.linux import systemd
from cotenant.linux.cgroups import Cgroups
from cotenant.linux.journal import Journal

log = logging.getLogger(__name__)

RETRY_SECONDS = 30.0

_PROPERTIES = {files.MEMORY_MIN: "MemoryMin", files.MEMORY_LOW: "MemoryLow"}


class Slices:
    """For the thread that runs the rounds."""

    def __init__(self, socket: Path, cgroups: Cgroups, journal: Journal) -> None:
        self.problem: str | None = None
        self._socket, self._cgroups, self._journal = socket, cgroups, journal
        layout = cgroups.layout
        managed = layout.systemd and layout.version == 2
        self._slices = [*layout.ancestors, *map(layout.tier, files.TIERS)] if managed else []
        self._told: dict[str, dict[str, str]] = {}
        self._retry_at = -math.inf

    def follow(self, now: float) -> None:
        """Give systemd the values that the journal lists, and take back those that it lists no more."""
        if now < self._retry_at:
            return
        record = self._journal.record
        try:
            for cgroup in self._slices:
                changes = record.files.get(cgroup, {})
                ours = {name: changes[name] for name in _PROPERTIES if name in changes}
                values = {name: change.value for name, change in ours.items()}
                if cgroup in record.slices:
                    if not values or values != self._told.get(cgroup):
                        self._tell(cgroup, ours)
                elif ours and self._socket.exists():
                    self._tell(cgroup, ours)
        except OSError as error:
            if str(error) != self.problem:
                log.warning("cannot tell systemd of the tiers' protection", extra={"cause": str(error)})
            self.problem, self._retry_at = str(error), now + RETRY_SECONDS
        else:
            self.problem = None

    def _tell(self, cgroup: str, ours: dict[str, FileChange]) -> None:
        earlier = self._journal.record.slices.get(cgroup, {})
        values = {name: change.value for name, change in ours.items()}
        given_up = {name: self._successor(cgroup, name, earlier[name]) for name in earlier.keys() - ours}
        with self._journal.edit() as record:
            record.slices[cgroup] = earlier | ours
        self._told.pop(cgroup, None)
        properties = {
            _PROPERTIES[name]: int(text) if text.isdigit() else systemd.INFINITY
            for name, text in (values | given_up).items()
        }
        systemd.set_properties(self._socket, cgroup.rpartition("/")[2], properties)
        self._told[cgroup] = values
        with self._journal.edit() as record:
            record.slices[cgroup] = ours
            if not ours:
                del record.slices[cgroup]

    def _successor(self, cgroup: str, name: str, change: FileChange) -> str:
        """The file holds its original by now, or another writer's value, unless systemd has written ours again."""
        current = self._cgroups.read(cgroup, name)
        return change.original if current is None or current in (change.value, change.previous) else current
