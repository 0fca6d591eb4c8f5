"""The stored form of the agent's journal: what it has changed on its node, and what was there before.

The first line is a Record, and each further one a Handover that came after it. A new field with a default keeps
the version, and an agent that does not know it carries it along. Any other change needs a new one, and the agent
must go on reading the old.
"""

from collections.abc import Mapping

import msgspec

from cotenant.api.objects import Object

VERSION = 1
# Agents that read only version 1 would drop `backends`, and call the node restored.
VERSION_WITH_BACKENDS = 2

# The backends that have a section of their own.
FILES, OVERLAY, SYSTEM = "files", "adjusted", "system"
WHOLE_NODE = "node"
"""Stands in place of a cgroup."""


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
    backends: dict[str, dict[str, dict[str, FileChange]]] = {}
    """By any other backend, cgroup and name. It is left out of the file while it is empty."""

    def section(self, backend: str) -> Mapping[str, Mapping[str, FileChange]]:
        """By cgroup and name."""
        return {WHOLE_NODE: self.system} if backend == SYSTEM else self._by_cgroup(backend)

    def note(self, backend: str, cgroup: str, name: str, change: FileChange | None) -> None:
        """None takes the entry out."""
        section = {cgroup: self.system} if backend == SYSTEM else self._by_cgroup(backend)
        if change:
            section.setdefault(cgroup, {})[name] = change
        else:
            section.get(cgroup, {}).pop(name, None)
            if not section.get(cgroup):
                section.pop(cgroup, None)
        if not section:
            self.backends.pop(backend, None)
        elif backend not in (FILES, OVERLAY, SYSTEM):
            self.backends[backend] = section

    def _by_cgroup(self, backend: str) -> dict[str, dict[str, FileChange]]:
        if backend == FILES:
            return self.files
        return self.adjusted if backend == OVERLAY else self.backends.get(backend, {})

    def underlying(self, cgroup: str, name: str, text: str) -> str:
        """Return what a file that holds `text` would hold without suppression and burst."""
        changes = self.adjusted.get(cgroup)
        change = changes.get(name) if changes else None
        return change.original if change and text in (change.value, change.previous) else text
