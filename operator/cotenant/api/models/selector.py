"""Kubernetes label selectors."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from cotenant.api.errors import quoted
from cotenant.api.models.schema import Model
from cotenant.api.objects import Object

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_NAME}")
_VALUE = re.compile(f"({_NAME})?")
_TAKES_VALUES = {"In": True, "NotIn": True, "Exists": False, "DoesNotExist": False}


class LabelSelectorRequirement(Model):
    key: str | None = None
    """The label's name."""
    operator: str | None = None
    """In, NotIn, Exists or DoesNotExist."""
    values: list[str] | None = None
    """The values, for In and NotIn."""


class LabelSelector(Model):
    match_labels: dict[str, str] | None = None
    """Labels that must all have these values."""
    match_expressions: list[LabelSelectorRequirement] | None = None
    """Requirements that must all hold."""


class InvalidSelector(ValueError):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}; {remedy}")
        self.cause = cause
        self.remedy = remedy


@dataclass(frozen=True, slots=True)
class Requirement:
    key: str
    values: frozenset[str] | None  # None stands for any value.
    wanted: bool


@dataclass(frozen=True, slots=True)
class Selector:
    requirements: tuple[Requirement, ...]

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:
            value = labels.get(requirement.key)
            found = value is not None and (requirement.values is None or value in requirement.values)
            if found != requirement.wanted:
                return False
        return True

    def example(self) -> dict[str, str]:
        """Return the fewest labels that this selector asks for."""
        return {each.key: min(each.values or [""]) for each in self.requirements if each.wanted}


def parse_selector(selector: Object) -> Selector:
    """Compile a LabelSelector, or raise InvalidSelector. An empty one matches everything."""
    requirements = [
        _requirement(key, "In", [value]) for key, value in (selector.get("matchLabels") or {}).items()
    ]
    requirements += [
        _requirement(each.get("key", ""), each.get("operator", ""), each.get("values") or [])
        for each in selector.get("matchExpressions") or ()
    ]
    return Selector(tuple(requirements))


def _requirement(key: str, operator: str, values: list[str]) -> Requirement:
    if not _KEY.fullmatch(key):
        raise InvalidSelector(f"{quoted(key)} is not a label name", 'use a name such as "example.com/pool"')
    if operator not in _TAKES_VALUES:
        raise InvalidSelector(
            f"{quoted(operator)} is not an operator", f"use one of {', '.join(_TAKES_VALUES)}"
        )
    if _TAKES_VALUES[operator] and not values:
        raise InvalidSelector(f"{operator} on {quoted(key)} has no values", "list at least one")
    if values and not _TAKES_VALUES[operator]:
        raise InvalidSelector(f"{operator} on {quoted(key)} has values", "remove them, or use In or NotIn")
    for value in values:
        if not _VALUE.fullmatch(value):
            raise InvalidSelector(
                f"{quoted(value)} is not a label value", "use at most 63 letters, digits, '-', '_' and '.'"
            )
    return Requirement(key, frozenset(values) or None, wanted=operator in ("In", "Exists"))
