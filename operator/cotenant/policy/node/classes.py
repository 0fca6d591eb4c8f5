"""The part of a NodeSLO's spec that has one block for each QoS class."""

from cotenant.api.objects import Object
from cotenant.policy.qos import QoS

CLASS_FIELDS = {QoS.LSR: "lsrClass", QoS.LS: "lsClass", QoS.BE: "beClass", QoS.SYSTEM: "systemClass"}


def settings_class(qos: QoS) -> QoS:
    return QoS.LSR if qos == QoS.LSE else qos


def enabled_blocks(spec: Object, name: str) -> dict[str, Object]:
    """Return a block, such as cpuQOS, of each class that enables it."""
    strategy = spec.get("resourceQOSStrategy", {})
    blocks = {field: each.get(name, {}) for field, each in strategy.items() if field != "policies"}
    return {field: block for field, block in blocks.items() if block.get("enable")}


def class_field(qos: QoS, field: str) -> str:
    return f"resourceQOSStrategy.{CLASS_FIELDS[qos]}.{field}"
