"""Kubernetes' protobuf, written byte by byte. It shares no schema with the decoders under test."""

MAGIC = b"k8s\0"


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number, *parts):
    content = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varint(number << 3 | 2) + varint(len(content)) + content


def envelope(kind, content):
    return MAGIC + field(1, field(1, "v1"), field(2, kind)) + field(2, content) + field(3) + field(4)


def page(objects, version, token=""):
    items = b"".join(field(2, encode(obj)) for obj in objects)
    return envelope("List", field(1, field(2, str(version)), field(3, token)) + items)


def event(kind, obj):
    return _frame(kind, envelope(obj["kind"], encode(obj)))


def error_event(code, message):
    return _frame(
        "ERROR", envelope("Status", field(2, "Failure") + field(3, message) + b"\x30" + varint(code))
    )


def encode(obj):
    metadata, spec, status = obj["metadata"], obj.get("spec", {}), obj.get("status", {})
    head = field(1, *_texts(metadata, name=1, namespace=3, uid=5, resourceVersion=6))
    conditions = [_texts(each, type=1, status=2, reason=5) for each in status.get("conditions", ())]
    if obj["kind"] == "Node":
        cordon = field(2, b"\x20\x01") if spec.get("unschedulable") else b""
        return (
            head
            + cordon
            + field(3, _amounts(2, status.get("allocatable")), *(field(4, *each) for each in conditions))
        )
    spec_bytes = field(
        2,
        *(field(2, _container(each)) for each in spec.get("containers", ())),
        *_texts(spec, nodeName=10),
        *(field(20, _container(each)) for each in spec.get("initContainers", ())),
        _amounts(32, spec.get("overhead")),
        _resources(40, spec),
    )
    status_bytes = field(
        3,
        *_texts(status, phase=1),
        *(field(2, *each) for each in conditions),
        *(field(8, _container_status(each)) for each in status.get("containerStatuses", ())),
        *(field(10, _container_status(each)) for each in status.get("initContainerStatuses", ())),
        _amounts(19, status.get("allocatedResources")),
        _resources(20, status),
    )
    return head + spec_bytes + status_bytes


def _frame(kind, body):
    content = field(1, kind) + field(2, field(1, body))
    return len(content).to_bytes(4, "big") + content


def _texts(obj, **numbers):
    return [field(number, obj[name]) for name, number in numbers.items() if name in obj]


def _amounts(number, amounts):
    return b"".join(
        field(number, field(1, name), field(2, field(1, text))) for name, text in (amounts or {}).items()
    )


def _resources(number, holder):
    if "resources" not in holder:
        return b""
    resources = holder["resources"]
    return field(number, _amounts(1, resources.get("limits")), _amounts(2, resources.get("requests")))


def _container(container):
    return b"".join(_texts(container, name=1, image=2, restartPolicy=24)) + _resources(8, container)


def _container_status(status):
    return field(1, status["name"]) + _amounts(10, status.get("allocatedResources")) + _resources(11, status)
