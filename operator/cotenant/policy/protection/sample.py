"""What a node used over one round."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cotenant.api.amount import Amount


@dataclass(frozen=True, slots=True, kw_only=True)
class Sample:
    """A pod or application that could not be measured has no entry, and its use counts as the system's."""

    node: Amount
    pods: Mapping[str, Amount] = field(default_factory=dict)
    """By UID."""
    applications: Mapping[str, Amount] = field(default_factory=dict)
    tier_millicores: int | None = None
    """The use of the whole besteffort tier."""

    @property
    def system(self) -> Amount:
        cpu, memory = map(sum, zip(Amount(), *self.pods.values(), *self.applications.values(), strict=True))
        return Amount(max(self.node.cpu - cpu, 0), max(self.node.memory - memory, 0))
