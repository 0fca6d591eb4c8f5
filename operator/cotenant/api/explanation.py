"""What `cotenant explain` tells of one setting."""

from enum import StrEnum

import msgspec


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


class Setting(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    owner: str
    """A tier, `NAMESPACE/POD` or `NAMESPACE/POD/CONTAINER`."""
    name: str
    wanted: str
    rule: str
    source: Source
    field: str | None = None
    """The path in the NodeSLO's spec, or the key of the annotation or label."""
    strategy: str | None = None
    """Which node strategy, if that is the source."""
