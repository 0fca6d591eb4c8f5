"""Kubernetes objects as plain data."""

from collections.abc import Mapping
from typing import Any

Object = dict[str, Any]


def labels_of(obj: Mapping[str, Any]) -> Mapping[str, str]:
    return (obj.get("metadata") or {}).get("labels") or {}


def annotations_of(obj: Mapping[str, Any]) -> Mapping[str, str]:
    return (obj.get("metadata") or {}).get("annotations") or {}


def overlay(base: Mapping[str, Any], top: Mapping[str, Any]) -> Object:
    """Return `base` with `top` laid over it: maps merge key by key, anything else replaces."""
    merged = dict(base)
    for key, value in top.items():
        below = merged.get(key)
        merged[key] = overlay(below, value) if isinstance(below, dict) and isinstance(value, dict) else value
    return merged
