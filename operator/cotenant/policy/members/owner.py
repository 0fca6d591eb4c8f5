"""Which fleet replica watches which member. Replicas that see the same Leases reach the same answer."""

import hashlib
from collections.abc import Iterable, Mapping

# The most that one look adds to a Lease's silence. While we could not reach the hub, the others may not
# have either, and they must not all count as dead when it returns.
LONGEST_STEP_SECONDS = 4.0


def owner(member: str, replicas: Iterable[str]) -> str:
    """Rendezvous hashing: a replica that comes or goes moves no member between two others."""
    return max(replicas, key=lambda replica: hashlib.sha256(f"{replica}/{member}".encode()).digest())


class Roster:
    """Tells dead replicas by how long their Leases have not changed, so clocks need not agree."""

    def __init__(self, lease_seconds: float) -> None:
        self._lease_seconds = lease_seconds
        self._silence: dict[tuple[str, str], float] = {}
        self._looked_at = 0.0

    def living(self, versions: Mapping[str, str], now: float) -> set[str]:
        """`versions` holds the resourceVersion of each replica's Lease, as just read."""
        step, self._looked_at = min(now - self._looked_at, LONGEST_STEP_SECONDS), now
        self._silence = {
            lease: self._silence[lease] + step if lease in self._silence else 0.0
            for lease in versions.items()
        }
        return {name for (name, _), seconds in self._silence.items() if seconds < self._lease_seconds}
