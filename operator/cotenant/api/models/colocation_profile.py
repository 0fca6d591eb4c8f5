"""ClusterColocationProfile: changes to new pods that match its selectors, in Koordinator's schema."""

from typing import Annotated, Literal

from pydantic import Field, WithJsonSchema

from cotenant.api.models.schema import Column, FreeForm, Model, custom_resource_definition
from cotenant.api.models.selector import LabelSelector
from cotenant.api.objects import Object

GROUP = "config.koordinator.sh"

Probability = Annotated[
    int | str,
    WithJsonSchema({"x-kubernetes-int-or-string": True, "anyOf": [{"type": "integer"}, {"type": "string"}]}),
]


class ProfileSpec(Model):
    namespace_selector: LabelSelector | None = Field(
        None, json_schema_extra={"x-kubernetes-map-type": "atomic"}
    )
    """The namespaces whose pods it applies to. Missing or empty means all."""
    selector: LabelSelector | None = Field(None, json_schema_extra={"x-kubernetes-map-type": "atomic"})
    """The pods that it applies to, by the labels that they arrive with. Missing or empty means all."""
    probability: Probability | None = None
    """The chance in 100 that it applies to a matching pod, such as 30 or "30%". Default 100."""
    labels: dict[str, str] | None = None
    """Labels to set."""
    annotations: dict[str, str] | None = None
    """Annotations to set."""
    label_keys_mapping: dict[str, str] | None = None
    """Labels to copy, as from: to. A missing source gives an empty value."""
    annotation_keys_mapping: dict[str, str] | None = None
    """Annotations to copy, as from: to. A missing source gives an empty value."""
    label_suffixes: dict[str, str] | None = None
    """Text to append to labels that the pod has."""
    scheduler_name: str | None = None
    """The scheduler to set."""
    qos_class: Literal["LSE", "LSR", "LS", "BE", "SYSTEM"] | None = None
    """The value for the label koordinator.sh/qosClass."""
    priority_class_name: str | None = None
    """The PriorityClass to set. With a batch or mid priority, cpu and memory become that tier's resources."""
    koordinator_priority: int | None = Field(None, json_schema_extra={"format": "int32"})
    """The value for the label koordinator.sh/priority."""
    patch: FreeForm | None = None
    """A strategic merge patch of the Pod, applied last."""


class ProfileStatus(Model):
    pass


class ClusterColocationProfile(Model):
    """Changes that new pods get when they match. Profiles apply in the order of their names."""

    spec: ProfileSpec | None = None
    """Which pods, and what changes."""
    status: ProfileStatus | None = None
    """Reserved: it has no fields."""


def crd() -> Object:
    return custom_resource_definition(
        ClusterColocationProfile,
        group=GROUP,
        plural="clustercolocationprofiles",
        columns=[
            Column(name="QoS", path=".spec.qosClass"),
            Column(name="Priority-Class", path=".spec.priorityClassName"),
        ],
    )
