"""Protobuf message classes from a schema written in code, so that no generated file is needed.

A schema names only the fields that are read or written; the parser skips the rest.

    types = message_classes("example", {
        "Pod": {"name": (1, "string"), "labels": (2, "map<string, string>"), "ports": (3, "repeated Port")},
        "Port": {"number": (1, "optional int32")},
    })
    pod = types["Pod"].FromString(data)

The rules are proto3's. Declare an enum as `int32`, which is the same on the wire.
"""

import re
from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Schema = Mapping[str, Mapping[str, tuple[int, str]]]

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"bool", "bytes", "double", "float", "int32", "int64", "string", "uint32", "uint64"}
_MAP = re.compile(r"map<(\w+), ?(\w+)>")


def message_classes(package: str, schema: Schema) -> dict[str, Any]:
    """Return a class for each message of `schema`, which maps field names to (number, type)."""
    file = descriptor_pb2.FileDescriptorProto(name=f"{package}.proto", package=package, syntax="proto3")
    for message_name, fields in schema.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            _add_field(message, name, number, declared)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{package}.{name}"))
        for name in schema
    }


def _add_field(message: descriptor_pb2.DescriptorProto, name: str, number: int, declared: str) -> None:
    if pair := _MAP.fullmatch(declared):
        entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
        entry.options.map_entry = True
        _add_field(entry, "key", 1, pair[1])
        _add_field(entry, "value", 2, pair[2])
        declared = f"repeated {entry.name}"
    label, _, kind = declared.rpartition(" ")
    if label not in ("", "optional", "repeated"):
        raise ValueError(f"{message.name}.{name}: {declared!r} is not a protobuf type")
    field = message.field.add(name=name, number=number)
    field.label = _Field.LABEL_REPEATED if label == "repeated" else _Field.LABEL_OPTIONAL
    if kind in _SCALARS:
        field.type = getattr(_Field, f"TYPE_{kind.upper()}")
    else:
        field.type, field.type_name = _Field.TYPE_MESSAGE, kind
    if label == "optional":
        field.proto3_optional, field.oneof_index = True, len(message.oneof_decl)
        message.oneof_decl.add(name=f"_{name}")
