"""The stored form of the agent's journal: what it has changed on its node, and what was there before.

The first line is a Record, and each further one a Handover that came after it. A new field with a default keeps
the version. Any other change needs a new one, and the agent must go on reading the old.
"""

import msgspec

from cotenant.api.objects import Object

VERSION = 1


class FileChange(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    original: str
    """The file's text, as the kernel gave it."""
    value: str
    previous: str | None = None
    """Our value before this one, which the file still holds if the agent died between journal and write."""
    original_weight: str | None = None
    """With cpu.idle: the kernel forgets a group's weight when it turns idle."""


class RuntimeChange(msgspec.Struct, frozen=True):
    original: str
    value: str | None
    """None where an update was cut short, and the runtime may hold either."""


class ContainerChanges(msgspec.Struct):
    cgroup: str
    files: dict[str, RuntimeChange] = {}


class Handover(msgspec.Struct, rename="camel"):
    """Values that the runtime is about to write for us."""

    container_id: str
    cgroup: str
    files: dict[str, FileChange]
    runtime: dict[str, RuntimeChange]


class Record(msgspec.Struct, rename="camel"):
    version: int
    boot_id: str
    """A reboot undoes everything here, so a record of another boot is void."""
    files: dict[str, dict[str, FileChange]] = {}
    """By cgroup and file."""
    runtime: dict[str, ContainerChanges] = {}
    """By container id: what the runtime, and systemd behind it, would write again."""
    slices: dict[str, dict[str, FileChange]] = {}
    """By cgroup and file: what systemd may hold for a tier."""
    cookies: dict[str, str] = {}
    """The core-scheduling group, by pod cgroup."""
    released: set[str] = set()
    """The cgroups of containers that stalled at memory.high."""
    adjusted: dict[str, dict[str, FileChange]] = {}
    """By cgroup and file: the values of suppression and burst, as the kernel spells them. They lie over `files`."""
    system: dict[str, FileChange] = {}
    """By node-wide kernel setting."""
    static_pods: dict[str, str] = {}
    """The `NAMESPACE/NAME` of each static pod that the runtime has shown, by UID."""
    stopping: list[str] = []
    """The cgroups of containers that were last seen stopping, for whoever has no API server to ask."""
    settings: Object = {}
    """The NodeSLO spec last seen, for a start while the API server or the NodeSLO is away."""

    def underlying(self, cgroup: str, name: str, text: str) -> str:
        """Return what a file that holds `text` would hold without suppression and burst."""
        changes = self.adjusted.get(cgroup)
        change = changes.get(name) if changes else None
        return change.original if change and text in (change.value, change.previous) else text
