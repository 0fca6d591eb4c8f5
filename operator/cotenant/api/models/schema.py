"""The base of our models, and the OpenAPI schemas and CRDs that follow from them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema
from pydantic.alias_generators import to_camel

from cotenant.api.objects import Object
from cotenant.api.quantity import QUANTITY_PATTERN

# Hints for `api.conform`, which an API server would refuse.
HINT = "x-cotenant-"
KIND = HINT + "kind"
KNOWN_VALUES = HINT + "known-values"
CONFIG_MINIMUM = HINT + "config-minimum"

_INT_OR_STRING = {"x-kubernetes-int-or-string": True, "anyOf": [{"type": "integer"}, {"type": "string"}]}

Quantity = Annotated[
    int | str, WithJsonSchema({**_INT_OR_STRING, "pattern": f"^{QUANTITY_PATTERN}$", KIND: "quantity"})
]
PercentOrQuantity = Annotated[int | str, WithJsonSchema({**_INT_OR_STRING, KIND: "percent-or-quantity"})]
Duration = Annotated[str, WithJsonSchema({"type": "string", KIND: "duration"})]
Timestamp = Annotated[str, WithJsonSchema({"type": "string", "format": "date-time"})]
FreeForm = Annotated[
    dict[str, Any], WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})
]


class Model(BaseModel):
    """Attributes are snake_case and fields camelCase. An attribute's docstring is its description."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        frozen=True,
        defer_build=True,
    )

    def to_object(self) -> Object:
        return self.model_dump(mode="json", exclude_none=True)


def known_values(*values: str, alias: str | None = None) -> Any:
    """Declare an optional string with known values. Koordinator stores any other too, so this is no enum."""
    extra: Object = {KNOWN_VALUES: list(values)}
    return (
        Field(None, alias=alias, json_schema_extra=extra) if alias else Field(None, json_schema_extra=extra)
    )


def list_keyed_by(key: str) -> Any:
    """Declare an optional list whose items different writers can own one by one."""
    return Field(
        None, json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}
    )


class Condition(Model):
    type: str
    """What the condition is about."""
    status: str = Field(json_schema_extra={"enum": ["True", "False", "Unknown"]})
    """Whether it holds."""
    reason: str
    """Why, as one CamelCase word for programs."""
    message: str = Field(max_length=32768)
    """Why, for people."""
    last_transition_time: Timestamp
    """When the status last changed."""
    observed_generation: int | None = Field(None, ge=0)
    """The generation of the spec that was looked at."""


@functools.cache
def schema_of(model: type[Model]) -> Object:
    """Return the model's structural schema: no references and no nulls. Callers must not change it."""
    schema = model.model_json_schema()
    return _structural(schema, schema.get("$defs", {}))


def _structural(schema: Object, definitions: Object) -> Object:
    schema = {key: value for key, value in schema.items() if key not in ("title", "$defs")}
    if schema.get("default", ...) is None:
        del schema["default"]
    if "$ref" in schema:
        target = definitions[schema.pop("$ref").rpartition("/")[2]]
        return _structural(target | schema, definitions)
    if {"type": "null"} in schema.get("anyOf", ()):
        options = [option for option in schema.pop("anyOf") if option != {"type": "null"}]
        return _structural((options[0] if len(options) == 1 else {"anyOf": options}) | schema, definitions)
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "description" in schema:
        schema["description"] = " ".join(schema["description"].split())
    if schema.get("type") == "integer":
        schema.setdefault("format", "int64")
    if "properties" in schema:
        schema["properties"] = {
            name: _structural(child, definitions) for name, child in schema["properties"].items()
        }
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = _structural(schema[key], definitions)
    return schema


def _published(schema: Object) -> Object:
    """Drop our hints, and put what they and the range say where `kubectl explain` shows it."""
    published = {key: value for key, value in schema.items() if not key.startswith(HINT)}
    low, high = schema.get("minimum"), schema.get("maximum")
    notes = [schema["description"]] if "description" in schema else []
    if KNOWN_VALUES in schema:
        notes.append(f"One of: {', '.join(schema[KNOWN_VALUES])}.")
    if low is not None:
        notes.append(f"At least {low}." if high is None else f"From {low} to {high}.")
    if notes:
        published["description"] = " ".join(notes)
    if "properties" in schema:
        published["properties"] = {name: _published(child) for name, child in schema["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            published[key] = _published(schema[key])
    return published


@dataclass(frozen=True, kw_only=True)
class Column:
    """A column of `kubectl get`. A wide one shows only with `-o wide`."""

    name: str
    path: str
    type: str = "string"
    description: str = ""
    wide: bool = False


def custom_resource_definition(
    model: type[Model], *, group: str, plural: str, columns: Sequence[Column]
) -> Object:
    """Return the CRD of a cluster-scoped v1alpha1 kind. The model is named as the kind, with spec and status."""
    kind = model.__name__
    schema = _published(schema_of(model))
    envelope = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"}}
    schema["properties"] = envelope | schema["properties"]
    names: Object = {"kind": kind, "listKind": f"{kind}List", "plural": plural, "singular": kind.lower()}
    printer_columns = [
        {"name": column.name, "type": column.type, "jsonPath": column.path}
        | ({"description": column.description} if column.description else {})
        | ({"priority": 1} if column.wide else {})
        for column in (*columns, Column(name="Age", path=".metadata.creationTimestamp", type="date"))
    ]
    version = {
        "name": "v1alpha1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": printer_columns,
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {"group": group, "names": names, "scope": "Cluster", "versions": [version]},
    }
