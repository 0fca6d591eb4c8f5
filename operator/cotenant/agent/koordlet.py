"""Whether Koordinator's agent runs on this node. Two agents would fight over the same files."""

import math

from cotenant.linux.procfs import Procfs

GRACE_SECONDS = 30.0  # One that is restarting has not left.
FULL_SCAN_SECONDS = 60.0


class KoordletWatch:
    """A node has thousands of processes, so most looks read only the new ones."""

    def __init__(self, proc: Procfs) -> None:
        self.pid: int | None = None
        self._proc = proc
        self._seen_at = self._full_scan_due = -math.inf
        self._read_once: set[int] = set()
        self._read_twice: set[int] = set()

    def runs(self, now: float) -> bool:
        if now >= self._full_scan_due:
            self._read_twice, self._full_scan_due = set(), now + FULL_SCAN_SECONDS
        pids = self._proc.pids()
        # At the first look, a container's process may still be runc.
        self.pid = self._proc.find_privileged("koordlet", pids - self._read_twice)
        if self.pid is None:
            self._read_twice, self._read_once = pids & self._read_once, pids
        else:
            self._seen_at = now
        return now - self._seen_at < GRACE_SECONDS
