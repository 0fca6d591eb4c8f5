"""What a node used over one round."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cotenant.api.amount import Amount
from cotenant.api.node import cgroup_files as files
from cotenant.policy.qos import QoS


@dataclass(frozen=True, slots=True, kw_only=True)
class Application:
    """A program that runs on the node outside any pod."""

    name: str
    priority: str | None
    qos: str | None
    tier: str | None
    """Where `path` starts. None is the root of the hierarchy."""
    path: str | None
    """None if it names no cgroup of its own under that start."""

    @property
    def best_effort(self) -> bool:
        return self.qos == QoS.BE and self.tier == files.BESTEFFORT


@dataclass(frozen=True, slots=True, kw_only=True)
class Sample:
    """A pod or application that could not be measured has no entry, and its use counts as the system's."""

    node: Amount
    pods: Mapping[str, Amount] = field(default_factory=dict)
    """By UID."""
    applications: Mapping[str, Amount] = field(default_factory=dict)
    tier_millicores: int | None = None
    """The use of the whole besteffort tier."""
    exclusive_millicores: int = 0
    """The CPUs that the kubelet has taken out of its shared pool."""
    exclusive_use: int = 0
    overhead_millicores: Mapping[str, int] = field(default_factory=dict)
    """By UID: the part of a Kata pod's use that is outside its cgroup, where no limit reaches it."""
    unmeasured: frozenset[str] = frozenset()
    """The UIDs of pods that run, and whose cgroup does not show what they use."""

    @property
    def system(self) -> Amount:
        cpu, memory = map(sum, zip(Amount(), *self.pods.values(), *self.applications.values(), strict=True))
        return Amount(max(self.node.cpu - cpu, 0), max(self.node.memory - memory, 0))
