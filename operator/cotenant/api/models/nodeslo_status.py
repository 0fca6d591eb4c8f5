"""The status of a NodeSLO. The manager writes overrides and its condition, and the agent the features."""

from typing import Literal

from pydantic import Field

from cotenant.api.models.schema import Condition, Model, list_keyed_by

State = Literal["Enforced", "Emulated", "Unsupported", "Conflict"]
Verdict = tuple[State, str, str | None]  # A feature's state, reason and message.


class Override(Model):
    field: str
    """The field's path under spec."""
    manager: str
    """The field manager that set it, such as kubectl-edit."""


class FeatureStatus(Model):
    name: str
    """The feature."""
    state: State
    """What the node makes of it."""
    reason: str
    """Why, as one CamelCase word for programs."""
    message: str | None = None
    """Why, for people."""


class KernelStatus(Model):
    version: str = Field(pattern=r"^[0-9]{1,9}\.[0-9]{1,9}$")
    """The version of Linux, such as 6.12."""
    cgroup_version: int
    """1 or 2."""
    files: list[str]
    """Which of the cgroup files that the agent sets exist, by their names in cgroup v2."""
    can_reclaim: bool
    """Whether it has memory.reclaim and PSI, with which watermarks are emulated."""
    core_scheduling: str
    """Available, or the reason why not."""


class NodeSLOStatus(Model):
    overrides: list[Override] | None = None
    """The spec fields that a user has set on this node. Remove one from the spec to inherit it again."""
    override_count: int | None = None
    """How many overrides there are."""
    conditions: list[Condition] | None = list_keyed_by("type")
    """SpecRefused is present while the API server refuses or drops a field of the configuration."""
    features: list[FeatureStatus] | None = list_keyed_by("name")
    """What the node's agent does with each configured feature."""
    observed_generation: int | None = None
    """The generation of the spec that `features` describe."""
    kernel: KernelStatus | None = None
    """What the node's kernel offers, also for features that are off."""
