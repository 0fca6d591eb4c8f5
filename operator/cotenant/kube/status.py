"""What the readers of JSON and of protobuf share."""

import msgspec

from cotenant.api.objects import Object

MIB = 1 << 20
PROTOBUF_MAGIC = b"k8s\0"


class _Details(msgspec.Struct):
    causes: list[Object] = []


class Status(msgspec.Struct):
    """The body of a refusal, and of a watch's ERROR event."""

    code: int = 0
    reason: str = ""
    message: str = ""
    details: _Details = msgspec.field(default_factory=_Details)
