"""What `cotenant explain` tells of one setting, and how it asks an agent."""

from enum import StrEnum
from typing import Literal

import msgspec

PORT_FLAG = "--explain-port"
MAX_QUESTION_BYTES = 4096
MAX_ANSWER_BYTES = 4 << 20


class Source(StrEnum):
    DEFAULT = "default"
    CLUSTER = "cluster"
    NODE_STRATEGY = "node strategy"
    OVERRIDE = "override"
    ANNOTATION = "annotation"
    LABEL = "label"
    POD_SPEC = "pod spec"
    NODE_SLO = "NodeSLO"
    """It stands in the NodeSLO, and nothing at hand says how it got there."""


class State(StrEnum):
    IN_EFFECT = "InEffect"
    DIFFERS = "Differs"
    CEDED = "Ceded"
    EMULATED = "Emulated"
    UNSUPPORTED = "Unsupported"
    IN_GUEST = "InGuest"
    NOT_RUNNING = "NotRunning"


def compared(same: bool) -> State:
    return State.IN_EFFECT if same else State.DIFFERS


class Setting(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    owner: str
    """`node`, a tier, `NAMESPACE/POD` or `NAMESPACE/POD/CONTAINER`."""
    name: str
    wanted: str
    rule: str
    source: Source
    field: str | None = None
    """The path in the NodeSLO's spec, or the key of the annotation or label."""
    strategy: str | None = None
    """Which node strategy, if that is the source."""
    state: State | None = None
    """None where no agent was asked."""
    actual: str | None = None
    file: str | None = None
    """Where `actual` was read: cgroup v1 has other names, and v2 holds shares as a weight."""


class Question(msgspec.Struct, kw_only=True):
    """With no pod, it is about the node."""

    version: Literal[1]
    pod: str | None = None
    """`NAMESPACE/NAME`."""
    uid: str | None = None


class Answer(msgspec.Struct, omit_defaults=True):
    settings: list[Setting] = []
    problem: str | None = None
    """Why there are no settings."""
    note: str | None = None
    """Why the agent does not enforce them."""
